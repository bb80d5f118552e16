"""What the tasks need of torch and `transformers`: running a model, scoring it, and small configs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from hf_textcorpora.core.sequences import IGNORED
from hf_textcorpora.tokenization.specials import Specials

LAYERS, HEADS = 2, 4


def classes_in(table: str) -> Mapping[str, str]:
    """From a model's type to the name of its class."""
    return dict(getattr(modeling_auto, table))


def cross_entropy_by_row(logits: Any, labels: Any, *, shift: bool) -> Any:
    """For each row, its summed loss and its number of targets. A row has one label, or one for each token."""
    labels = labels.to(logits.device).view(len(labels), -1)
    if shift:
        labels = torch.nn.functional.pad(labels[:, 1:], (0, 1), value=IGNORED)
    losses = torch.nn.functional.cross_entropy(logits.flatten(0, -2).float(), labels.flatten(), reduction="none")
    return torch.stack([losses.view(labels.shape).sum(1), (labels != IGNORED).sum(1)], dim=1)


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    training = model.training
    try:
        model.eval()
        with torch.no_grad():
            yield
    finally:
        model.train(training)


def logits_of(model: Any, batch: dict[str, Any]) -> Any:
    device = next((parameter.device for parameter in model.parameters()), "cpu")
    inputs = {name: value.to(device) if torch.is_tensor(value) else value for name, value in batch.items()}
    # Only an encoder-decoder needs the labels, to shift them into its decoder's input.
    if "decoder_input_ids" in inputs or not getattr(getattr(model, "config", None), "is_encoder_decoder", False):
        del inputs["labels"]
    output = model(**inputs)
    return output["logits"] if isinstance(output, dict) else getattr(output, "logits", output)


def generated(model: Any, ids: Any, do_sample: bool = False) -> Any:
    prompt = ids[None].to(model.device)
    return model.generate(prompt, attention_mask=torch.ones_like(prompt), do_sample=do_sample)[0]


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
