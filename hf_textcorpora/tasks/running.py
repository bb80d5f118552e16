"""Running a model on a batch, wherever its weights lie, and scoring its logits in bounded memory."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from hf_textcorpora.batching.causal import flash_arguments
from hf_textcorpora.batching.collator import Batch
from hf_textcorpora.core.sequences import IGNORED

# The most logits that one forward pass of an evaluation makes, unless a single row has more: 512 MB in fp32.
LOGITS_AT_ONCE = 1 << 27
# The most of them that are copied at once, to compute their loss.
LOGITS_SCORED_AT_ONCE = 1 << 22


def inner_model(model: Any) -> Any:
    """The `transformers` model inside any wrappers, or None."""
    return next((part for part in model.modules() if isinstance(part, transformers.PreTrainedModel)), None)


def position_offset_of(inner: Any) -> int:
    """RoBERTa's positions start after its padding id."""
    embeddings = getattr(inner.base_model, "embeddings", None)
    padding = getattr(embeddings, "padding_idx", None)
    return 0 if padding is None or isinstance(embeddings, torch.nn.Embedding) else int(padding) + 1


def positions_of(model: Any) -> int | None:
    """The most tokens of a row, if the model has a limit."""
    inner = inner_model(model)
    limit = None if inner is None else getattr(inner.config.get_text_config(), "max_position_embeddings", None)
    return limit - position_offset_of(inner) if limit and limit > 0 else None


def is_target(labels: Any) -> Any:
    """Among floats, -100 is a value like any other."""
    return (labels != IGNORED) | labels.is_floating_point()


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    training = model.training
    try:
        model.eval()
        with torch.no_grad():
            yield
    finally:
        model.train(training)


def on_device_of(model: Any, batch: Batch) -> Batch:
    """An offloaded model has its weights on `meta`, and moves its inputs itself."""
    device = next((parameter.device for parameter in model.parameters() if not parameter.is_meta), "cpu")
    return {name: value.to(device) if torch.is_tensor(value) else value for name, value in batch.items()}


def logits_in(output: Any) -> Any:
    return output["logits"] if isinstance(output, Mapping) else getattr(output, "logits", output)


def logits_of(model: Any, batch: Batch) -> Any:
    inputs, config = on_device_of(model, batch), getattr(inner_model(model), "config", None)
    # An encoder-decoder needs the labels, to shift them into its decoder's input.
    if "decoder_input_ids" in inputs or not getattr(config, "is_encoder_decoder", False):
        inputs.pop("labels", None)
    elif hasattr(inner_model(model), "prepare_decoder_input_ids_from_labels"):
        inputs["decoder_input_ids"] = inner_model(model).prepare_decoder_input_ids_from_labels(inputs.pop("labels"))
    return logits_in(model(**inputs))


def with_own_edges(batch: Batch) -> Batch:
    """Packed rows that were cut from a larger batch need flash attention's arguments for themselves alone."""
    if "cu_seq_lens_q" not in batch:
        return batch
    positions = batch["position_ids"]
    found = flash_arguments((positions == positions.min()).cpu().numpy())
    edges = torch.from_numpy(found["cu_seq_lens_q"]).to(positions.device)
    return batch | found | {"cu_seq_lens_q": edges, "cu_seq_lens_k": edges}


def some_rows(batch: Batch, start: int, stop: int) -> Batch:
    rows = {name: value[start:stop] if torch.is_tensor(value) else value for name, value in batch.items()}
    return with_own_edges(rows)


def in_parts(batch: Batch, logits_a_row: int) -> Iterator[Batch]:
    """The batch in as few parts as keep each one's logits within the limit."""
    rows, step = len(batch["labels"]), max(LOGITS_AT_ONCE // max(logits_a_row, 1), 1)
    return iter([batch]) if step >= rows else (some_rows(batch, at, at + step) for at in range(0, rows, step))


def cross_entropy_by_row(logits: Any, labels: Any, *, shift: bool) -> Any:
    """For each row, its summed loss and its number of targets. A row has one label, or one for each token."""
    labels = labels.to(logits.device).view(len(labels), -1)
    if shift:
        labels = torch.nn.functional.pad(labels[:, 1:], (0, 1), value=IGNORED)
    # Prompt tuning puts tokens of its own before the row's.
    logits = logits.reshape(len(labels), -1, logits.shape[-1])[:, -labels.shape[1] :]
    losses = torch.zeros(labels.shape, device=logits.device)
    for places in (labels != IGNORED).nonzero().split(max(LOGITS_SCORED_AT_ONCE // logits.shape[-1], 1)):
        at = tuple(places.T)
        losses[at] = torch.nn.functional.cross_entropy(logits[at].float(), labels[at], reduction="none")
    return torch.stack([losses.sum(1), (labels != IGNORED).sum(1)], dim=1)


def generated(model: Any, ids: Any, do_sample: bool = False) -> Any:
    prompt = {"input_ids": ids[None], "attention_mask": torch.ones_like(ids[None])}
    return model.generate(**on_device_of(model, prompt), do_sample=do_sample)[0]


def longest_output(model: Any, max_length: int | None) -> int:
    """Enough for any sentence, and no more than the model has positions for."""
    wanted = max(max_length or 0, 256)
    return min(wanted, positions_of(model) or wanted)
