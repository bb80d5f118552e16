"""Whether a model fits a job, and the collator that suits it."""

import copy
from typing import Any

import torch
import transformers
from datasets import Dataset

from hf_textcorpora.batching.epochs import at_epoch
from hf_textcorpora.batching.sampler import row_lengths
from hf_textcorpora.tasks.models import evaluating, logits_of
from hf_textcorpora.tasks.task import Task

# Pretrained models round their embeddings up by less than this.
SPARE_EMBEDDINGS = 1024


def fitted_collator(model: Any, task: Task, collator: Any, splits: list[Any]) -> Any:
    """A copy of the collator with this model's settings. Raises, with the cause, if the model cannot do the job."""
    collator = copy.copy(at_epoch(collator))
    inner = next((part for part in model.modules() if isinstance(part, transformers.PreTrainedModel)), None)
    if inner is not None:
        # RoBERTa's positions start after its padding id.
        padding = getattr(getattr(inner.base_model, "embeddings", None), "padding_idx", None)
        offset = 0 if padding is None or isinstance(inner.base_model.embeddings, torch.nn.Embedding) else padding + 1
        task.check_model(inner)
        _check_vocabulary(inner, task.vocab_size)
        _check_positions(inner, offset, task, splits)
        if hasattr(collator, "position_offset"):
            collator.position_offset = offset
        if hasattr(collator, "decoder_start_token_id"):
            collator.decoder_start_token_id = inner.config.decoder_start_token_id
    if task.packs_by_best_fit and not _keeps_rows_apart(model, collator):
        raise ValueError(
            f"{type(model).__name__} lets packed rows see each other, whatever their position_ids. Use pack=False."
        )
    return collator


def _check_vocabulary(model: Any, ids: int) -> None:
    size = model.config.get_text_config().vocab_size
    if size < ids or (model.name_or_path and size > ids + SPARE_EMBEDDINGS):
        raise ValueError(
            f"The model's vocabulary has {size:,} ids and the tokenizer's has {ids:,}. For a pretrained "
            "model, pass its own tokenizer to prepare. Otherwise set vocab_size=len(job.tokenizer), or call "
            "model.resize_token_embeddings."
        )


def _check_positions(model: Any, offset: int, task: Task, splits: list[Any]) -> None:
    limit = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    length = task.max_length or 0
    if not limit or limit < 0 or limit - offset >= length:
        return
    longest = max(row_lengths(rows).max(initial=0) if isinstance(rows, Dataset) else length for rows in splits)
    if longest > limit - offset:
        raise ValueError(
            f"The model has {limit - offset} positions, and rows have up to {longest} tokens. "
            f"Pass max_length={limit - offset} to prepare."
        )


def _keeps_rows_apart(model: Any, collator: Any) -> bool:
    """Whether the logits of a packed row stay the same when the row before it changes."""

    def logits_after(first: list[int]) -> Any:
        # Two rows, since some attention kernels notice packing only in a batch of one.
        batch = collator([{"input_ids": [*first, 5, 6], "position_ids": [0, 1, 0, 1]}] * 2)
        return logits_of(model, batch)[:, 2:4]

    with evaluating(model):
        one, other = logits_after([3, 4]), logits_after([7, 8])
    return bool((one - other).abs().max() <= max(1e-5, 2 * torch.finfo(one.dtype).eps) * one.abs().max())
