"""What a shape asks of a file, and what happens to the records that cannot give it."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.strings import printable
from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.files import InputFile

# The extra column that says where each record stands in its file.
LINE = "__line__"
UNITS = {"parquet": "row", "xlsx": "row", "tmx": "unit"}


class BrokenRecord(Exception):
    """Its text is the cause."""


class OtherFields(BrokenRecord):
    """The record has none of the wanted fields, which a name in `columns=` mends and skipping does not."""


@dataclass(frozen=True)
class Fields:
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    # A record may keep the required fields under this key.
    parent: str | None = None
    # A record may hold a list under this key instead, which `unfold` turns into rows of the required fields.
    sequence: str | None = None
    unfold: Callable[[Any, "Request"], Iterable[tuple[str, ...]]] | None = None
    # Further names: those that also tell a record, and those that `columns=` may merely give.
    signs: Sequence[str] = ()
    also: Sequence[str] = ()
    # For a table with no header: the place of each required field, told from the file's name and first rows.
    headerless: Callable[[InputFile, list[list[str]]], dict[str, int] | None] | None = None
    # Whether a cell after the last field of such a table is a remark, which some rows may have.
    is_remark: Callable[[str], bool] = lambda cell: False


def folded(name: object) -> str:
    """A name as it is compared."""
    return str(name).strip().casefold()


@dataclass(frozen=True)
class Request:
    file: InputFile
    fields: Fields
    # `Options`, or a subclass with those of the shape.
    options: Any
    counts: Counts
    # If set, the record's other columns are read too. It has the types that they are expected to have.
    others: Mapping[str, pa.DataType] | None = None

    def __post_init__(self) -> None:
        if unknown := [name for name in self.options.columns if name not in self.all_names]:
            raise CorpusError(
                f"columns= has the key {unknown[0]!r}. The possible keys are: {', '.join(self.all_names)}."
            )

    @property
    def all_names(self) -> list[str]:
        fields = self.fields
        return [*dict.fromkeys([*self.names, *filter(None, [fields.sequence]), *fields.signs, *fields.also])]

    @property
    def names(self) -> tuple[str, ...]:
        return self.fields.required + self.fields.optional

    def their_name(self, name: str) -> str | int:
        return self.options.columns.get(name, name)

    def other_name(self, theirs: object) -> str:
        """What another column is called in the result, where it must not take one of our names."""
        name = str(theirs).replace("\0", "?").encode(errors="replace").decode()
        return f"other_{name}" if name in (*self.names, LINE) else name

    def has_fields(self, record: object) -> bool:
        """Whether this is a record of ours, at least in part."""
        names = (*self.fields.required, *filter(None, [self.fields.sequence]), *self.fields.signs)
        return isinstance(record, Mapping) and any(self.find(record, name) for name in names)

    def find(self, record: Mapping[str, Any], name: str) -> tuple[str, ...] | None:
        """The keys that lead to a field, whatever their case and outer spaces."""
        theirs = str(self.their_name(name))
        for path in ([theirs], theirs.split("."), [self.fields.parent, theirs]):
            keys, value = [], record
            for step in path:
                if not isinstance(value, Mapping):
                    break
                key = step if step in value else next((key for key in value if folded(key) == folded(step)), None)
                if key is None:
                    break
                keys.append(key)
                value = value[key]
            else:
                return tuple(keys)
        return None

    def where(self, line: int) -> str:
        sheet = (
            f", sheet {self.file.declared_field!r}" if self.file.format == "xlsx" and self.file.declared_field else ""
        )
        return f"{self.file}{printable(sheet)}, {UNITS.get(self.file.format, 'line')} {line}"

    def broken(self, line: int, cause: str | BrokenRecord) -> None:
        if self.options.on_error == "raise":
            advice = "" if isinstance(cause, OtherFields) else ' Fix it, or pass on_error="skip" to skip such records.'
            raise CorpusError(f"{self.where(line)}: {cause}.{advice}")
        self.counts.add("broken records skipped")

    def lacking(self, found: Iterable[object]) -> str:
        """The cause to give where the required fields are not among those found."""
        found, required = list(found), self.fields.required or (str(self.fields.sequence),)
        wanted = " and ".join(repr(self.their_name(name)) for name in required)
        wanted += ", or a question and its answer," * bool(self.fields.signs)
        shown = printable(", ".join(repr(str(name)[:40]) for name in found[:12]))
        example = json.dumps(dict.fromkeys(required, "..."))
        if not self.fields.signs and {"instruction", "conversations"} & {*map(folded, found)}:
            return f'expected {wanted} but found {shown}, which the config "chat" can read'
        return f"expected {wanted} but found {shown or 'nothing'}; to use other names, pass columns={example}"
