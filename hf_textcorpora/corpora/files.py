"""One input file, local or remote, compressed or in a zip archive."""

import io
import lzma
import posixpath
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
from datasets import DownloadConfig
from datasets.utils.file_utils import is_remote_url, xopen

from hf_textcorpora.core.hashing import file_hash
from hf_textcorpora.core.strings import printable
from hf_textcorpora.corpora.errors import CorpusError

DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": partial(pa.CompressedInputStream, compression="gzip"),
    ".bz2": partial(pa.CompressedInputStream, compression="bz2"),
    ".zst": partial(pa.CompressedInputStream, compression="zstd"),
    ".lz4": partial(pa.CompressedInputStream, compression="lz4"),
    ".xz": lzma.open,
}
FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
}
PEEK_BYTES = 1 << 16


@dataclass(frozen=True)
class InputFile:
    location: str
    # What messages call the file, and what its format is told from. A download's location says neither.
    name: str
    member: str | None = None
    download_config: DownloadConfig | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return printable(self.name if self.member is None else f"{self.name}/{self.member}")

    @cached_property
    def _last_part(self) -> str:
        name = self.name.partition("?")[0] if is_remote_url(self.name) else self.name
        return posixpath.basename((self.member or name).replace("\\", "/"))

    @property
    def compression(self) -> str:
        suffix = posixpath.splitext(self._last_part)[1].lower()
        return suffix if suffix in DECOMPRESSORS else ""

    @cached_property
    def basename(self) -> str:
        """The name without its folders and without the suffix of a compression."""
        return self._last_part[: len(self._last_part) - len(self.compression)]

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.basename)[1].lower()

    @property
    def stem(self) -> str:
        return posixpath.splitext(self.basename)[0]

    @property
    def format(self) -> str:
        return FORMATS.get(self.suffix, "text")

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """The file's own bytes, unpacked."""
        # Looked up now: a stream that is still open at exit is closed after the modules have been emptied.
        read_errors = (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(xopen(self.location, "rb", download_config=self.download_config))
                if self.member is not None:
                    stream = stack.enter_context(stack.enter_context(zipfile.ZipFile(stream)).open(self.member))
                if self.compression:
                    stream = stack.enter_context(DECOMPRESSORS[self.compression](stream))
                yield io.BufferedReader(stream, PEEK_BYTES)
        except read_errors as error:
            raise CorpusError(f"{self} cannot be read: {error}") from error

    def content_hash(self) -> str:
        """Of the bytes as stored, so that nothing is unpacked to find a cached result."""
        if self.member is not None:
            with zipfile.ZipFile(self.location) as archive:
                entry = archive.getinfo(self.member)
            return f"{entry.CRC}-{entry.file_size}-{entry.compress_size}"
        return file_hash(self.location)
