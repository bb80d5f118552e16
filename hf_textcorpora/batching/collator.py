"""What the collators share: reading rows of any kind as sequences, and fitting those to one width."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

import numpy as np
from datasets import Dataset

from hf_textcorpora.batching.rows import (
    BatchColumns,
    Rows,
    as_numbers,
    as_ragged,
    columns_of_rows,
    row_values,
    tensor_type,
)
from hf_textcorpora.batching.tensors import TensorKind, check_tensor_kind, converter
from hf_textcorpora.batching.token_dataset import TokenDataset
from hf_textcorpora.core.arguments import check_choice, check_count
from hf_textcorpora.core.columns import Columns, RowColumns, TokenColumns, has_targets_in_padding
from hf_textcorpora.core.counts import logger
from hf_textcorpora.core.sequences import EDGES, Layout, Side, TokenSequence, cut_sequences
from hf_textcorpora.tokenization.framing import Frame
from hf_textcorpora.tokenization.specials import FastTokenizer, Specials

Batch = dict[str, Any]


class Shaping(TypedDict, total=False):
    """The settings of every collator.

    Args:
        length: Pad every batch to this length. Longer rows are truncated, and counted in the collator's `rows_cut`.
        pad_to_multiple_of: Round the padded length up to a multiple of this number.
        padding_side: "right" or "left". Left padding adds `position_ids`, except for encoder-decoder models.
        position_offset: The position id of the first token. By default it is 0, or 2 for a RoBERTa tokenizer.
        return_tensors: "pt", "np" or "jax".
        token_columns: Extra columns that have one value per token.
        row_columns: Extra columns that have one value or one vector per row.
    """

    length: int | None
    pad_to_multiple_of: int | None
    padding_side: Side
    position_offset: int
    return_tensors: TensorKind
    token_columns: TokenColumns
    row_columns: RowColumns


class Collator:
    def __init__(self, tokenizer: "FastTokenizer | None", **shaping: Unpack[Shaping]) -> None:
        if unknown := shaping.keys() - Shaping.__annotations__.keys():
            raise TypeError(f"{type(self).__name__} takes no argument {unknown.pop()!r}.")
        # Trainer saves this beside the model.
        self.tokenizer = tokenizer
        self.specials = Specials() if tokenizer is None else Specials.of(tokenizer)
        self.frame = Frame.expected(self.specials)
        self.columns = Columns(shaping.get("token_columns", ()), shaping.get("row_columns", ()))
        self.length, self.pad_to_multiple_of = shaping.get("length"), shaping.get("pad_to_multiple_of")
        self.padding_side = shaping.get("padding_side", "right")
        self.position_offset = shaping.get("position_offset", self.specials.first_position)
        self.return_tensors = shaping.get("return_tensors", "pt")
        check_count("length", self.length, optional=True)
        check_count("pad_to_multiple_of", self.pad_to_multiple_of, optional=True)
        check_choice("padding_side", self.padding_side, ("right", "left"))
        check_tensor_kind(self.return_tensors)
        # In this process. A DataLoader's workers count and log their own.
        self.rows_cut = 0
        # Set by a job whose model has fewer embeddings than the tokenizer has ids.
        self.model_vocab_size: int | None = None

    def __call__(self, rows: Sequence[Any] | Mapping[str, Any]) -> Batch:
        convert, columns = converter(self.return_tensors), columns_of_rows(rows)
        declared = {}
        if self.columns.per_row or self.columns.per_token:
            self.columns.refuse_missing(columns)
            declared = {name: row_values(columns, name) for name in self.columns.per_row}
        batch = self.collate(columns) | declared
        if self.model_vocab_size is not None:
            self._refuse_unknown_ids(batch, self.model_vocab_size)
        return {name: convert(value) if isinstance(value, np.ndarray) else value for name, value in batch.items()}

    def collate(self, columns: BatchColumns) -> Batch:
        raise NotImplementedError

    def _refuse_unknown_ids(self, batch: Batch, size: int) -> None:
        if (highest := max(batch[name].max(initial=0) for name in ("input_ids", "labels") if name in batch)) >= size:
            raise ValueError(
                f"A row has the id {highest}, but the model's vocabulary has {size:,} ids and the tokenizer's has "
                f"{len(self.tokenizer or ()):,}. For a pretrained model, pass its own tokenizer to prepare. Otherwise "
                "set vocab_size=len(job.tokenizer), or call model.resize_token_embeddings."
            )

    def untokenized(self, columns: BatchColumns) -> ValueError:
        return ValueError(
            f"{type(self).__name__} needs input_ids, but the rows have {list(columns)}. "
            "Tokenize them first: apply(dataset, Tokenize(tokenizer)), or TokenizePairs or TokenizeDialog."
        )

    def inputs_of(self, columns: BatchColumns, *members: str) -> TokenSequence:
        """`input_ids`, with their positions, the declared columns and those of `members` that the rows have."""
        if "input_ids" not in columns:
            raise self.untokenized(columns)
        found = {"input_ids": (ids := as_ragged(columns, "input_ids"))}
        if len(columns) == 1:
            return TokenSequence("input_ids", found, "attention_mask")
        found |= {
            name: as_ragged(columns, name) for name in ("attention_mask", "position_ids", *members) if name in columns
        }
        found |= {
            name: as_numbers(columns, name) for name, owner in self.columns.per_token.items() if owner != "labels"
        }
        mask = found.get("attention_mask")
        for name, rows in found.items():
            if not rows.aligned_with(ids) or (name == "labels" and mask and has_targets_in_padding(rows, ids, mask)):
                raise ValueError(
                    f"{type(self).__name__} needs {name} as long as input_ids, without their padding. "
                    "For translation pairs, use Seq2SeqCollator."
                )
        sequence = TokenSequence.unpadded("input_ids", found, "attention_mask")
        if EDGES in columns and "position_ids" not in found:
            sequence.take_positions_from(as_ragged(columns, EDGES))
        return sequence

    def refuse_packed(self, sequence: TokenSequence) -> None:
        if sequence.is_packed:
            raise ValueError(
                f'{type(self).__name__} cannot keep rows from Pack(..., "best_fit") apart. Use "concat", or no Pack.'
            )

    def cut(self, *sequences: TokenSequence, keep_closing: bool = True) -> list[TokenSequence]:
        """To `length`, if there is one."""
        if self.length is None:
            return list(sequences)
        cut, over = cut_sequences(list(sequences), self.length, self.frame.closing_counts if keep_closing else None)
        if over and not self.rows_cut:
            name = type(self).__name__
            logger.warning(
                "%s cut %d rows of a batch to length=%d. This is logged once; the total is in its rows_cut attribute.",
                name,
                over,
                self.length,
            )
        self.rows_cut += over
        return cut

    def layout(self, sequence: TokenSequence, side: Side | None = None) -> Layout:
        """Rows that came padded keep their width and their side."""
        lengths = sequence.tokens.lengths
        width = max(int(lengths.max(initial=0)), self.length or sequence.width)
        if self.pad_to_multiple_of:
            width += -width % self.pad_to_multiple_of
        return Layout(lengths, width, side or sequence.side or self.padding_side)

    def padded(self, sequence: TokenSequence, layout: Layout) -> Batch:
        """Every column of a sequence, and its mask."""
        batch, pad_id = {}, self.specials.padding
        for name, rows in sequence.columns.items():
            batch[name] = layout.pad(rows.values, sequence.fill(name, pad_id), tensor_type(rows.values))
            if name == sequence.name and sequence.mask_name:
                batch[sequence.mask_name] = layout.real.astype(np.int64)
        return batch

    def position_left_padded(self, sequence: TokenSequence, layout: Layout) -> None:
        """Left padding would shift the positions that a model counts for itself, so such rows bring their own."""
        if layout.side == "left":
            ids = sequence.tokens
            sequence.columns["position_ids"] = ids.with_values(ids.positions() + self.position_offset)


def collate_columns(collator: Callable[[Any], Any], columns: BatchColumns) -> Any:
    """Our collators take the columns, and any other gets rows."""
    return collator(columns if reads_columns(collator) else Rows(columns))


def reads_columns(collator: object) -> bool:
    """A subclass with a `__call__` of its own expects rows."""
    return getattr(type(collator), "__call__", None) is Collator.__call__  # noqa: B004


def fastest_for(collator: object, dataset: Dataset) -> Dataset:
    """The dataset in the form whose batches this collator reads fastest."""
    return dataset.as_columns() if isinstance(dataset, TokenDataset) and reads_columns(collator) else dataset
