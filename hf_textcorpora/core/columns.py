"""`Columns`: which lists have a value for each token of which sequence, and which are one value of their row.

Names and types decide where they can, and the user's declarations overrule them. Any other list must fit one reading
in every row. A reading that some row has ruled out stays ruled out, so that no two batches are read differently.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.arguments import as_names
from hf_textcorpora.core.ragged import FixedSize, Ragged, is_list, one_chunk
from hf_textcorpora.core.sequences import EDGES, IGNORED, TokenSequence, is_ids, is_labels
from hf_textcorpora.core.tables import refuse_nulls

# Names of columns, or a mapping from each to the column of ids that it goes with.
TokenColumns = str | Iterable[str] | Mapping[str, str]
RowColumns = str | Iterable[str]
# The name of the tokens that a column has a value for, or the size of the vector that it holds for each row.
Reading = str | int
Lists = Mapping[str, Ragged]


def has_usual_name(name: str) -> bool:
    return name.endswith(("_ids", "_labels", "_mask")) or name in ("labels", "assistant_masks")


def holds_numbers(kind: pa.DataType) -> bool:
    """Lists of numbers."""
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_null)
    return is_list(kind) and any(test(kind.value_type) for test in tests)


def mask_name_of(ids: str, names: Iterable[str]) -> str:
    usual = f"{ids.removesuffix('input_ids')}attention_mask"
    return usual if ids == "input_ids" or usual in names else f"{ids.removesuffix('_ids')}_mask"


def has_targets_in_padding(labels: Ragged, ids: Ragged, mask: Ragged) -> bool:
    """Labels that were copied from the padded ids do not count."""
    padding = mask.values == 0
    hidden = labels.values[padding]
    return bool(((hidden != IGNORED) & (hidden != ids.values[padding])).any())


@dataclass
class Grouping:
    sequences: list[TokenSequence]
    per_row: list[str]
    # Columns that fit two readings in every row so far. They are among `per_row`, which is right while no row changes.
    undecided: list[str] = field(default_factory=list)

    def inputs(self) -> TokenSequence:
        return next(sequence for sequence in self.sequences if sequence.name == "input_ids")

    def refuse_undecided(self) -> None:
        if self.undecided:
            raise ambiguous(self.undecided[0])


def ambiguous(name: str) -> ValueError:
    return ValueError(
        f"Column {name!r} could hold a value for each token, or a vector for each row. "
        f"Pass token_columns=[{name!r}] or row_columns=[{name!r}]."
    )


class Columns:
    def __init__(self, token_columns: TokenColumns = (), row_columns: RowColumns = ()) -> None:
        self.per_token: dict[str, str | None] = (
            dict(token_columns) if isinstance(token_columns, Mapping) else dict.fromkeys(as_names(token_columns))
        )
        self.per_row = as_names(row_columns)
        if both := [name for name in self.per_row if name in self.per_token]:
            raise ValueError(f"{both[0]!r} is in both token_columns and row_columns.")
        self._readings: dict[str, set[Reading]] = {}
        self._separate_labels: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        # What the rows have shown is left out, since a step's cache key must not change with use.
        return Columns, (self.per_token, self.per_row)

    def group_table(self, table: pa.Table, step: str, first_row: int | None) -> Grouping:
        """For a step that needs `input_ids`."""
        lists = self.lists_of(table, first_row)
        if "input_ids" not in lists:
            raise ValueError(
                f"{step} needs input_ids, but the columns are {table.column_names}. Put Tokenize before it."
            )
        return self.group(lists)

    def lists_of(self, table: pa.Table, first_row: int | None) -> dict[str, Ragged]:
        """The columns of a table that may have a number for each token."""
        self.refuse_missing(table.column_names)
        lists = {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            if holds_numbers(column.type) and name not in self.per_row:
                refuse_nulls(column := one_chunk(column), name, first_row)
                if column.values.null_count and column.flatten().null_count:
                    raise ValueError(
                        f"Column {name!r} has a null inside a list. "
                        f"Replace the null, or list the column in row_columns=."
                    )
                lists[name] = Ragged.from_arrow(column)
            elif name in self.per_token:
                raise ValueError(f"token_columns names {name!r}, which holds {column.type} and not lists of numbers.")
        return lists

    def refuse_missing(self, names: Iterable[str]) -> None:
        if missing := {*self.per_token, *self.per_row}.difference(names):
            raise ValueError(f"token_columns or row_columns names {min(missing)!r}, which is not a column.")

    def group(self, lists: Lists) -> Grouping:
        """Sorts lists of numbers into sequences, whose earlier padding is undone, and values of the row."""
        leads = {name: rows for name, rows in lists.items() if self._leads_a_sequence(name, lists)}
        if not leads:
            return Grouping([], list(lists))
        masks = {name: mask_name_of(name, lists) for name in leads}
        members = {name: {name: rows} for name, rows in leads.items()}
        for name, mask in masks.items():
            if mask in lists and mask not in self.per_row:
                members[name][mask] = _checked(mask, lists[mask], name, leads[name])
        grouping = Grouping([], [])
        others = [name for name in lists if name not in leads and name != EDGES]
        # Labels come first, since those of a decoder are a sequence that other columns may go with.
        for name in sorted(others, key=lambda name: not is_labels(name)):
            rows = lists[name]
            if any(name in columns for columns in members.values()):
                continue
            if self._are_separate_labels(name, lists, masks):
                leads[name], members[name] = rows, {name: rows}
            elif len(readings := self.readings_of(name, rows, leads)) > 1:
                grouping.undecided.append(name)
                grouping.per_row.append(name)
            elif isinstance(owner := readings[0], str):
                members[owner][name] = rows
            else:
                grouping.per_row.append(name)
        for name, columns in members.items():
            if name in masks:
                sequence = TokenSequence.unpadded(name, columns, masks[name])
                if name == "input_ids" and EDGES in lists and "position_ids" not in columns:
                    sequence.take_positions_from(lists[EDGES])
            elif any(mask in lists for mask in masks.values()):
                sequence = TokenSequence.of_labels(name, columns)
            else:
                sequence = TokenSequence(name, columns)
            grouping.sequences.append(sequence)
        return grouping

    def _leads_a_sequence(self, name: str, lists: Lists) -> bool:
        if not is_ids(name) or name in self.per_row or name in self.per_token:
            return False
        rows = lists[name]
        return name == "input_ids" or (rows.values.dtype.kind != "f" and not _is_vector(rows, lists.get("input_ids")))

    def _are_separate_labels(self, name: str, lists: Lists, masks: Mapping[str, str]) -> bool:
        """Whether these are the tokens of a decoder, and not a label for each of some ids."""
        if not is_labels(name) or name in self.per_row or name in self.per_token:
            return False
        labels, owner = lists[name], _candidates(name, masks)[0]
        ids, mask = lists[owner], lists.get(masks[owner])
        if labels.values.dtype.kind == "f" or _is_vector(labels, ids):
            return False
        if not labels.aligned_with(ids) or (mask is not None and not _padded_alike(labels, ids, mask)):
            self._separate_labels.add(name)
        return name in self._separate_labels

    def readings_of(self, name: str, rows: Ragged, sequences: Lists, *, strict: bool = True) -> list[Reading]:
        """What a column may be, given the tokens of each sequence. If `strict`, it is an error that nothing fits."""
        owner = self.per_token.get(name)
        if owner is not None and owner not in sequences:
            raise ValueError(f"token_columns assigns {name!r} to {owner!r}, which is not among {list(sequences)}.")
        candidates = [owner] if owner else _candidates(name, sequences)
        declared, usual, lengths = name in self.per_token, has_usual_name(name), rows.lengths
        if name in self.per_row or (not declared and _is_vector(rows, sequences[candidates[0]])):
            return [0]
        fitting: set[Reading] = {other for other in candidates if rows.aligned_with(sequences[other])}
        if not len(rows):
            return [candidates[0] if declared or (usual and rows.values.dtype.kind != "f") else 0]
        if not declared and (not usual or rows.values.dtype.kind == "f") and (lengths == lengths[0]).all():
            fitting.add(int(lengths[0]))
        left = self._readings.setdefault(name, fitting)
        left &= fitting
        if not left and strict:
            del self._readings[name]
            raise _misfit(name, candidates[0], per_token=declared or (usual and rows.values.dtype.kind != "f"))
        sizes: list[Reading] = [reading for reading in left if isinstance(reading, int)]
        # A name ties a column to its own sequence first, and floats under a usual name are a vector if they can be.
        return sizes if usual and sizes else [*[other for other in candidates if other in left][:1], *sizes]


def _candidates(name: str, sequences: Iterable[str]) -> list[str]:
    """The sequences that a column may go with: the one that its name points to, or else all, `input_ids` first."""
    stems = {other: other.removesuffix("ids").removesuffix("input_") for other in sequences}
    if named := [other for other, stem in stems.items() if stem and name.startswith(stem)]:
        return [max(named, key=lambda other: len(stems[other]))]
    if name == "labels" or name.startswith(("decoder_", "label_")):
        return sorted(stems, key=lambda other: (other != "decoder_input_ids", other != "labels", other != "input_ids"))
    return sorted(stems, key=lambda other: other != "input_ids")


def _is_vector(rows: Ragged, ids: Ragged | None) -> bool:
    """A list of a fixed size is, unless the ids have the same fixed size."""
    return isinstance(rows, FixedSize) and not (ids is None or (isinstance(ids, FixedSize) and rows.aligned_with(ids)))


def _padded_alike(labels: Ragged, ids: Ragged, mask: Ragged) -> bool:
    """Whether the labels have no target under the padding of the ids, or are a copy of them."""
    ignored = labels.values == IGNORED
    return bool(ignored[mask.values == 0].all() or np.all(ignored | (labels.values == ids.values)))


def _checked(name: str, rows: Ragged, owner: str, tokens: Ragged) -> Ragged:
    if not rows.aligned_with(tokens):
        raise _misfit(name, owner, per_token=True)
    return rows


def _misfit(name: str, owner: str, *, per_token: bool) -> ValueError:
    problem = "is not" if per_token else "does not have a fixed size, and is not"
    return ValueError(
        f"Column {name!r} {problem} as long as {owner} in every row. If it holds one value for each row, "
        f"pass row_columns=[{name!r}]. For token_columns=, it needs a value for each token, special tokens included."
    )
