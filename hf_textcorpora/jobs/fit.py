"""Whether a model fits a job, and the collator that suits it."""

import copy
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
import transformers
from datasets import Dataset

from hf_textcorpora.batching.causal import CausalLMCollator
from hf_textcorpora.batching.collator import Collator
from hf_textcorpora.batching.epochs import at_epoch
from hf_textcorpora.batching.padding import PaddingCollator
from hf_textcorpora.batching.sampler import row_lengths
from hf_textcorpora.tasks.running import inner_model, position_offset_of, positions_of
from hf_textcorpora.tasks.scoring import ROWS_COUNTED_AT_ONCE, evaluation_batches
from hf_textcorpora.tasks.task import Task
from hf_textcorpora.tokenization.loading import load_tokenizer
from hf_textcorpora.tokenization.specials import Specials, vocabulary_of

# Users who resize a model's embeddings round them up by less than this.
SPARE_EMBEDDINGS = 1024


def fitted_collator(model: Any, task: Task, collator: Any, splits: list[Any]) -> Any:
    """A copy of the collator with this model's settings. Raises, with the cause, if the model cannot do the job.

    It never runs the model, whose weights may not be in place yet.
    """
    collator = copy.copy(at_epoch(collator))
    if isinstance(collator, CausalLMCollator):
        # The job checks the model itself, and may give it other rows.
        collator.expects_packed = False
    if (inner := inner_model(model)) is None:
        return collator
    task.check_model(inner)
    size = inner.config.get_text_config().vocab_size
    _check_tokenizer(inner.name_or_path, size, task.tokenizer)
    _check_positions(positions_of(inner), task, splits)
    task.set_up_model(inner)
    if hasattr(collator, "position_offset"):
        collator.position_offset = position_offset_of(inner)
    if task.is_encoder_decoder:
        start = _decoder_start(inner, task)
        if hasattr(collator, "decoder_start_token_id"):
            collator.decoder_start_token_id = start
    if isinstance(collator, PaddingCollator) and (padding := inner.config.get_text_config().pad_token_id) is not None:
        collator.specials = replace(collator.specials, pad=padding)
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
    if saved is None:
        return
    # Special tokens are often added or renamed for a fine-tune.
    added = {*saved.added_tokens_decoder, *tokenizer.added_tokens_decoder}
    ours, theirs = (
        {token: number for token, number in vocabulary_of(side).get_vocab(False).items() if number not in added}
        for side in (tokenizer, saved)
    )
    if theirs and ours != theirs:
        raise ValueError(
            f"The job's tokenizer differs from the one that was saved with {name}, so the model would read its ids "
            f"as other tokens. For a pretrained model, pass its own tokenizer to prepare: tokenizer={name!r}."
        )


def _decoder_start(model: Any, task: Task) -> int:
    if (start := getattr(model.config, "decoder_start_token_id", None)) is not None:
        return int(start)
    specials = Specials.of(task.labels_tokenizer, target=True)
    with suppress(AttributeError, TypeError, ValueError):
        # mBART starts with the last token of the target, which is the end token or the language.
        if model.prepare_decoder_input_ids_from_labels(torch.tensor([[7, 8, 9]]))[0, 0] == 9:
            return specials.suffix[-1] if specials.suffix else specials.required_end("mBART")
    raise ValueError("The model's config needs a decoder_start_token_id, such as the tokenizer's BOS or pad id.")


def _check_positions(limit: int | None, task: Task, splits: list[Any]) -> None:
    length = task.max_length or 0
    if limit is None or limit >= length:
        return
    longest = max(row_lengths(rows).max(initial=0) if isinstance(rows, Dataset) else length for rows in splits)
    if longest > limit:
        raise ValueError(
            f"The model has {limit} positions, and rows have up to {longest} tokens. "
            f"Pass max_length={limit} to prepare."
        )
