"""The tokenizers of current models: trained ones with each published normalizer and split, and some real ones."""

import json
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import GemmaTokenizer, LlamaTokenizer, PreTrainedTokenizerFast
from transformers.convert_slow_tokenizer import TikTokenConverter

from hf_textcorpora.tokenization.splits import O200K, SPLITS

# `make sweep` and `make bench` put the makers' own packages here, for the vocabularies in them.
MAKERS = Path(sys.prefix, "vocabularies")
SPECIALS = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|endoftext|>"]
BYTE_LEVEL, BYTE_FALLBACK = [*SPLITS, "prefix space"], ["Llama 2", "Mistral", "Gemma"]
REAL = ["real prefix space", "real Llama 4", "real Tekken", "real Mistral"]


def split_at(*patterns):
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]
    return pre_tokenizers.Sequence([*splits, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)])


def trained_form(form, lines, size):
    """Its merges are learned across the words of other splits, so that a wrong split shows as other ids."""
    backend = Tokenizer(models.BPE())
    if form in BYTE_LEVEL:
        own = split_at(*SPLITS[form]) if form in SPLITS else pre_tokenizers.ByteLevel(add_prefix_space=True)
        backend.pre_tokenizer, backend.decoder = own if size > 10_000 else split_at("(?m).{1,6}"), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        backend.train_from_iterator(
            lines, trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
        )
        backend.pre_tokenizer = own
        backend.add_special_tokens(SPECIALS)
        return PreTrainedTokenizerFast(tokenizer_object=backend)
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    first = [*SPECIALS[:3], *(f"<0x{byte:02X}>" for byte in range(256))]
    backend.train_from_iterator(
        lines, trainers.BpeTrainer(vocab_size=size, special_tokens=first, limit_alphabet=size // 4, show_progress=False)
    )
    model = json.loads(backend.to_str())["model"]
    # Gemma has tokens that reach across a space.
    merges = [*[("e", "▁")] * (form == "Gemma"), ("▁", "▁"), ("▁▁", "▁▁"), *map(tuple, model["merges"])]
    vocabulary = {token: number for number, token in enumerate(dict.fromkeys([*model["vocab"], *map("".join, merges)]))}
    made = (GemmaTokenizer if form == "Gemma" else LlamaTokenizer)(vocabulary, merges)
    made.add_tokens([AddedToken(token, normalized=False, special=True) for token in SPECIALS[3:]])
    if form == "Gemma":
        made.add_tokens([AddedToken(token, normalized=False) for token in ("\n", "\n\n", "\t", "▁▁", "<b>")])
    if form == "Llama 2":
        made.backend_tokenizer.normalizer = normalizers.Sequence(
            [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        )
        made.backend_tokenizer.pre_tokenizer = None
    return made


@cache
def real_form(form):
    if form == "real prefix space":
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained("FacebookAI/roberta-base", add_prefix_space=True)
    with tempfile.TemporaryDirectory() as folder:
        if form == "real Mistral":
            shutil.copy(MAKERS / "mistral_common/data/tokenizer.model.v1", f"{folder}/tokenizer.model")
            return LlamaTokenizer.from_pretrained(folder)
        ranks, pattern = MAKERS / "llama_models/llama4/tokenizer.model", O200K
        if form == "real Tekken":
            tekken, ranks = (
                json.loads((MAKERS / "mistral_common/data/tekken_240911.json").read_bytes()),
                Path(folder, "a"),
            )
            ranks.write_text("".join(f"{it['token_bytes']} {it['rank']}\n" for it in tekken["vocab"][:130_072]))
            pattern = tekken["config"]["pattern"]
        converter = TikTokenConverter(str(ranks), pattern=pattern, extra_special_tokens=SPECIALS)
        return PreTrainedTokenizerFast(tokenizer_object=converter.converted())
