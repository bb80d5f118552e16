"""What loading raises."""

from datasets.exceptions import DatasetGenerationError


class CorpusError(DatasetGenerationError, ValueError):
    """A file that cannot be read as asked. The message names the file, the line and what to pass.

    It is a `ValueError`, and a `DatasetGenerationError` because `datasets` hides the message of any other kind.
    """


class SourceError(CorpusError):
    """A built-in source that cannot be fetched, or is not the pinned file."""


class WiderLabels(CorpusError):
    """Later records need a wider label type than the first ones showed. An eager load starts again with it."""

    def __init__(self, message: str, label_type: str) -> None:
        super().__init__(message, label_type)
        self.label_type = label_type

    def __str__(self) -> str:
        return str(self.args[0])
