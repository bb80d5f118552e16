"""The models that `train` and `demo` make when none is named. They train in minutes on a CPU."""

from typing import Any

import transformers

from hf_textcorpora.jobs.job import Job
from hf_textcorpora.jobs.plan import TASKS
from hf_textcorpora.tokenization.specials import Specials

LAYERS, HEADS = 2, 4


def small_model(job: Job, width: int = 128) -> Any:
    specials = Specials.of(job.tokenizer)
    common = {
        "vocab_size": len(job.tokenizer),
        "max_position_embeddings": job.plan.max_length,
        # Where padding reuses the end token, an id given this early would freeze that token's embedding.
        "pad_token_id": None if specials.pad == specials.end and job.task == "causal_lm" else specials.padding,
        "bos_token_id": specials.bos,
        "eos_token_id": specials.end,
    }
    sizes = {
        "hidden_size": width,
        "intermediate_size": 3 * width,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
    }
    if job.task == "causal_lm":
        config = transformers.LlamaConfig(**common, **sizes, tie_word_embeddings=True)
    elif job.task == "masked_lm":
        # With rotary positions it finds a character's neighbours far sooner than BERT does.
        config = transformers.ModernBertConfig(**common, **sizes, cls_token_id=specials.bos, sep_token_id=specials.end)
    else:
        stack = {"layers": LAYERS, "attention_heads": HEADS, "ffn_dim": 3 * width}
        # BART with its norms before each block. BART itself learns to ignore the source at our learning rate.
        config = transformers.PegasusConfig(
            **common,
            **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in stack.items()},
            d_model=width,
            scale_embedding=True,
            dropout=0.0,
            decoder_start_token_id=specials.padding if specials.bos is None else specials.bos,
            forced_eos_token_id=specials.end,
        )
    model = getattr(transformers, TASKS[job.task][1]).from_config(config)
    model.config.pad_token_id = specials.padding
    if model.can_generate():
        model.generation_config.pad_token_id = specials.padding
    return model


def pretrained_model(job: Job, name: str) -> Any:
    return getattr(transformers, TASKS[job.task][1]).from_pretrained(name, dtype="float32", trust_remote_code=False)
