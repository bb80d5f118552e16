"""The classes of `transformers` that suit a task, and the configs of small models that train on a CPU."""

from collections.abc import Mapping
from typing import Any

import transformers
from transformers.models.auto import modeling_auto

from hf_textcorpora.tokenization.specials import Specials

LAYERS, HEADS = 2, 4


def classes_in(table: str) -> Mapping[str, str]:
    """From a model's type to the name of its class."""
    return dict(getattr(modeling_auto, table))


def _ids_and_limits(specials: Specials, vocab_size: int, length: int | None) -> dict[str, Any]:
    return {
        "vocab_size": vocab_size,
        "max_position_embeddings": length,
        "pad_token_id": specials.padding,
        "bos_token_id": specials.bos,
        "eos_token_id": specials.end,
    }


def _sizes(width: int) -> dict[str, int]:
    return {
        "hidden_size": width,
        "intermediate_size": 3 * width,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
    }


def small_decoder(specials: Specials, vocab_size: int, length: int | None, width: int) -> Any:
    settings = _ids_and_limits(specials, vocab_size, length)
    if specials.padding == specials.end:
        # Given this early, the id would freeze the end token's embedding.
        settings["pad_token_id"] = None
    return transformers.LlamaConfig(**settings, **_sizes(width), tie_word_embeddings=True)


def small_encoder(specials: Specials, vocab_size: int, length: int | None, width: int) -> Any:
    """With rotary positions it finds a character's neighbours far sooner than BERT does."""
    settings = _ids_and_limits(specials, vocab_size, length) | _sizes(width)
    return transformers.ModernBertConfig(**settings, cls_token_id=specials.bos, sep_token_id=specials.end)


def small_encoder_decoder(specials: Specials, vocab_size: int, length: int | None, width: int) -> Any:
    """BART with its norms before each block. BART itself learns to ignore the source at our learning rate."""
    stack = {"layers": LAYERS, "attention_heads": HEADS, "ffn_dim": 3 * width}
    return transformers.PegasusConfig(
        **_ids_and_limits(specials, vocab_size, length),
        **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in stack.items()},
        d_model=width,
        scale_embedding=True,
        dropout=0.0,
        decoder_start_token_id=specials.padding if specials.bos is None else specials.bos,
        forced_eos_token_id=specials.end,
    )
