"""The keyword arguments of `load_dataset` that every config takes."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from dataclasses import field as dataclass_field

from hf_textcorpora.core.arguments import check_choice

FORMAT_NAMES = ("text", "csv", "tsv", "json", "jsonl", "parquet", "xlsx", "tmx")


@dataclass(frozen=True)
class Options:
    sample: bool = False
    encoding: str = "utf-8"
    on_error: str = "raise"
    columns: Mapping[str, str | int] = dataclass_field(default_factory=dict)
    format: str | None = None
    # The key or the sheet that holds the records. Several are all read, and a mapping gives each split its own.
    field: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None = None

    def __post_init__(self) -> None:
        check_choice("on_error", self.on_error, ("raise", "skip"))
        check_choice("format", self.format, (None, *FORMAT_NAMES))
        # JSON Lines is told from JSON by its content.
        object.__setattr__(self, "format", "json" if self.format == "jsonl" else self.format)
        if self.field is not None and not (isinstance(self.field, str | list | tuple | Mapping) and self.field):
            raise ValueError(
                f'field names a key or a sheet, such as "data", or is "." for the top level; got {self.field!r}.'
            )
        if not isinstance(self.columns, Mapping):
            raise ValueError(
                f"columns maps the expected column names to yours, like {{'post': 'question'}}; got {self.columns!r}."
            )
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is not an encoding that Python knows.") from None


@dataclass(frozen=True)
class TurnOptions(Options):
    # What stands between the turns of a conversation that is one text.
    turn_separator: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.turn_separator is not None and not (isinstance(self.turn_separator, str) and self.turn_separator):
            raise ValueError(f'turn_separator is a text such as "__eou__"; got {self.turn_separator!r}.')
