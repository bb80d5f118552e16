"""The tokenizers of current models, through `apply` to a cache file, against gigatoken alone in memory."""

import sys
from functools import partial
from pathlib import Path

import awkward
import gigatoken
import numpy as np
from harness import against, heading, on_disk, scratch
from recipes import flat_ids
from texts import label, lines, size_of
from tokenizing import cold, through_apply

import hf_textcorpora as htc

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from tokenizer_forms import real_form, trained_form

texts = lines("English", 30_000_000)
TOKENIZERS = {
    "GPT-2": lambda: htc.load_tokenizer("openai-community/gpt2"),
    "o200k (Llama 4)": lambda: real_form("real Llama 4"),
    "Tekken": lambda: real_form("real Tekken"),
    "prefix space (RoBERTa)": lambda: real_form("real prefix space"),
    "Mistral 7B": lambda: real_form("real Mistral"),
    **{
        f"{form}, a trained stand-in": partial(trained_form, form, texts[::8], 32_000)
        for form in ("DeepSeek V3", "Llama 2", "Gemma")
    },
}


def bare(description, given, _):
    return awkward.flatten(gigatoken.Tokenizer.from_json(description).encode_batch(given)).to_numpy().view(np.int32)


heading("Tokenizers of current models")
with scratch() as folder:
    rows, given = on_disk({"text": texts}, folder), awkward.Array(texts)
    for form, load in TOKENIZERS.items():
        tokenizer = load()
        # gigatoken adds no template.
        tokenizer.backend_tokenizer.post_processor = None
        ours, theirs = partial(through_apply, rows), partial(bare, tokenizer.backend_tokenizer.to_str(), given)
        fresh = partial(cold, rows, tokenizer)
        against(
            f"{form}, {label(size_of(texts))}",
            ours,
            "bare gigatoken",
            theirs,
            0.6,
            size_of(texts),
            prepare=fresh,
            view=flat_ids,
        )
