"""From text files to correct training batches. Importing this registers the dataset name `hf_textcorpora`."""

from importlib import import_module
from typing import TYPE_CHECKING

from hf_textcorpora.corpora.registration import register

register()

if TYPE_CHECKING:
    from hf_textcorpora.public import *  # noqa: F403
else:
    # Hidden from type checkers, which would otherwise accept any misspelt name.

    def __getattr__(name: str) -> object:
        # The public names are imported on first use, which keeps this import as quick as that of `datasets`.
        if name == "__all__" or (not name.startswith("_") and name in __dir__()):
            return getattr(import_module("hf_textcorpora.public"), name)
        raise AttributeError(f"module 'hf_textcorpora' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(import_module("hf_textcorpora.public").__all__)
