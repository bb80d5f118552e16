"""What loading raises."""

from datasets.exceptions import DatasetGenerationError


class CorpusError(DatasetGenerationError, ValueError):
    """Raised when a file cannot be read. The message gives the file, the line, the cause and what to pass.

    It is a `ValueError`. It is also a `DatasetGenerationError`, because `datasets` hides the message of any other
    error.

    Example:
        >>> from datasets import load_dataset
        >>> from pathlib import Path
        >>> _ = Path("pairs.jsonl").write_text('{"post": "Hi"}')
        >>> try:
        ...     load_dataset("hf_textcorpora", "dialogs", data_files="pairs.jsonl")
        ... except CorpusError as error:
        ...     print("line 1: 'response' is missing" in str(error))
        True
    """


class SourceError(CorpusError):
    """A built-in source that cannot be fetched, or is not the pinned file."""


class NotText(CorpusError):
    """A file, or a line of it, is not in the encoding."""


class NoHeader(CorpusError):
    """No row of a table has the wanted names."""


class WiderColumns(CorpusError):
    """Later records need a column or a type that the first ones did not show. An eager load starts again with it."""

    def __init__(self, message: str, label_type: str | None = None) -> None:
        super().__init__(message, label_type)
        self.label_type = label_type

    def __str__(self) -> str:
        return str(self.args[0])


class PathAsName(ValueError):
    """A path was given where the name of a config belongs."""

    def __init__(self, path: str, config: str, argument: str) -> None:
        super().__init__(
            f"{path!r} is a path, but a config name is expected here. "
            f"Pass {config!r} or another config, with {argument}={path!r}."
        )
        self.path, self.config, self.argument = path, config, argument
