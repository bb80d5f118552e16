"""The keyword arguments of `load_dataset` that every config takes."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, field

from hf_textcorpora.core.arguments import check_choice


@dataclass(frozen=True)
class Options:
    sample: bool = False
    encoding: str = "utf-8"
    on_error: str = "raise"
    columns: Mapping[str, str | int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_choice("on_error", self.on_error, ("raise", "skip"))
        if not isinstance(self.columns, Mapping):
            raise ValueError(f"columns maps our names to yours, like {{'post': 'question'}}; got {self.columns!r}.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is not an encoding that Python knows.") from None
