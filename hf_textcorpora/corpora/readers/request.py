"""What a shape asks of a file, and what happens to the records that cannot give it."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.strings import printable
from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.options import Options

# The extra column that says where each record stands in its file.
LINE = "__line__"


class BrokenRecord(Exception):
    """Its text is the cause."""


@dataclass(frozen=True)
class Fields:
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    # A record may keep the required fields under this key.
    parent: str | None = None
    # A record may hold a list under this key instead, which `unfold` turns into rows of the required fields.
    sequence: str | None = None
    unfold: Callable[[Any], Iterable[tuple[str, ...]]] | None = None
    # The most cells that a line of a TSV file may have if the file has no header. With 0, a header is required.
    headerless_cells: int = 0


def folded(name: object) -> str:
    """A name as it is compared."""
    return str(name).strip().casefold()


@dataclass(frozen=True)
class Request:
    file: InputFile
    fields: Fields
    options: Options
    counts: Counts

    def __post_init__(self) -> None:
        known = [*self.names, *filter(None, [self.fields.sequence])]
        if unknown := [name for name in self.options.columns if name not in known]:
            raise CorpusError(f"columns= has the key {unknown[0]!r}. Its keys are our names: {', '.join(known)}.")

    @property
    def names(self) -> tuple[str, ...]:
        return self.fields.required + self.fields.optional

    def their_name(self, name: str) -> str | int:
        return self.options.columns.get(name, name)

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
        return f"{self.file}, {'row' if self.file.format == 'parquet' else 'line'} {line}"

    def broken(self, line: int, cause: str) -> None:
        if self.options.on_error == "raise":
            raise CorpusError(f'{self.where(line)}: {cause}. Fix it, or pass on_error="skip" to skip such records.')
        self.counts.add("broken records skipped")

    def lacking(self, found: Iterable[object]) -> str:
        """The cause to give where the required fields are not among those found."""
        wanted = " and ".join(repr(self.their_name(name)) for name in self.fields.required)
        shown = printable(", ".join(repr(str(name)[:40]) for name in list(found)[:12]))
        example = json.dumps(dict.fromkeys(self.fields.required, "..."))
        return f"expected {wanted} but found {shown or 'nothing'}; other names take columns={example}"
