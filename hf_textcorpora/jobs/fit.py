"""Whether a model fits a job, and the collator that suits it."""

import copy
from contextlib import suppress
from typing import Any

import torch
import transformers
from datasets import Dataset

from hf_textcorpora.batching.collator import Collator
from hf_textcorpora.batching.epochs import at_epoch
from hf_textcorpora.batching.sampler import row_lengths
from hf_textcorpora.jobs.scoring import ROWS_COUNTED_AT_ONCE, evaluation_batches
from hf_textcorpora.tasks.running import inner_model
from hf_textcorpora.tasks.task import Task
from hf_textcorpora.tokenization.loading import load_tokenizer
from hf_textcorpora.tokenization.specials import backend_of

# Users who resize a model's embeddings round them up by less than this.
SPARE_EMBEDDINGS = 1024


def fitted_collator(model: Any, task: Task, collator: Any, splits: list[Any]) -> Any:
    """A copy of the collator with this model's settings. Raises, with the cause, if the model cannot do the job.

    It never runs the model, whose weights may not be in place yet.
    """
    collator = copy.copy(at_epoch(collator))
    if (inner := inner_model(model)) is None:
        return collator
    # RoBERTa's positions start after its padding id.
    padding = getattr(getattr(inner.base_model, "embeddings", None), "padding_idx", None)
    offset = 0 if padding is None or isinstance(inner.base_model.embeddings, torch.nn.Embedding) else padding + 1
    task.check_model(inner)
    size = inner.config.get_text_config().vocab_size
    _check_tokenizer(inner.name_or_path, size, task.tokenizer)
    _check_positions(inner, offset, task, splits)
    if hasattr(collator, "position_offset"):
        collator.position_offset = offset
    if hasattr(collator, "decoder_start_token_id"):
        collator.decoder_start_token_id = inner.config.decoder_start_token_id
    if size < task.vocab_size and isinstance(collator, Collator):
        # Gemma 3's tokenizer has an id that its text models lack, so only the ids that occur can tell.
        collator.model_vocab_size = size
        for rows in splits:
            next(evaluation_batches(rows, collator, ROWS_COUNTED_AT_ONCE), None)
    return collator


def _check_tokenizer(name: str, size: int, tokenizer: Any) -> None:
    """A pretrained model needs the tokenizer that was saved with it, unless it was resized for this one."""
    if not name or name == tokenizer.name_or_path:
        return
    saved = None
    # A model may have been saved without a tokenizer, or be out of reach now.
    with suppress(OSError, ValueError):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        resized = config.get_text_config().vocab_size != size and 0 <= size - len(tokenizer) < SPARE_EMBEDDINGS
        saved = None if resized else load_tokenizer(name)
    if saved is None or not hasattr(saved, "backend_tokenizer"):
        return
    # Special tokens are often added or renamed for a fine-tune.
    added = {*saved.added_tokens_decoder, *tokenizer.added_tokens_decoder}
    ours, theirs = (
        {token: number for token, number in backend_of(side).get_vocab(False).items() if number not in added}
        for side in (tokenizer, saved)
    )
    if theirs and ours != theirs:
        raise ValueError(
            f"The job's tokenizer differs from the one that was saved with {name}, so the model would read its ids "
            f"as other tokens. For a pretrained model, pass its own tokenizer to prepare: tokenizer={name!r}."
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
