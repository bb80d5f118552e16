"""One input file: local or remote, compressed, or a member of an archive."""

import io
import lzma
import os
import posixpath
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import pyarrow as pa
from datasets import DownloadConfig
from datasets.utils.file_utils import xopen

from hf_textcorpora.core.strings import printable
from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.remote import without_secrets

DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": partial(pa.CompressedInputStream, compression="gzip"),
    ".bz2": partial(pa.CompressedInputStream, compression="bz2"),
    ".zst": partial(pa.CompressedInputStream, compression="zstd"),
    ".lz4": partial(pa.CompressedInputStream, compression="lz4"),
    ".xz": lzma.open,
}
SHORT_SUFFIXES = {".tgz": ".tar.gz", ".tbz2": ".tar.bz2", ".txz": ".tar.xz", ".zstd": ".zst"}
FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
    ".tmx": "tmx",
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "xlsx"),
}
PEEK_BYTES = 1 << 16
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
# The size of a file, and the times at which it was last written and last changed in any way.
Stamp = tuple[int, int, int]


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass(frozen=True)
class InputFile:
    location: str
    # What messages call the file, and what its format is told from. A download's location says neither.
    name: str
    member: str | None = None
    # Where the bytes of a tar archive's member lie in `location`. Any other member is a zip archive's.
    span: tuple[int, int] | None = None
    # Whether the user named this very file, and it was not found in a folder, an archive or a glob.
    named: bool = True
    # What `format=` and `field=` say of it.
    declared_format: str | None = None
    declared_field: str | None = None
    # Set once something has been learnt from the file that a later read relies on.
    stamp: Stamp | None = None
    # Set while the file is remote.
    download_config: DownloadConfig | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        name = without_secrets(self.name) if "://" in self.name else printable(self.name)
        return name if self.member is None else f"{name}/{printable(self.member)}"

    @cached_property
    def _last_part(self) -> str:
        name = self.name.partition("?")[0] if "://" in self.name else self.name
        stem, suffix = posixpath.splitext(posixpath.basename((self.member or name).replace("\\", "/")))
        return stem + SHORT_SUFFIXES.get(suffix.lower(), suffix)

    @cached_property
    def compression(self) -> str:
        suffix = posixpath.splitext(self._last_part)[1].lower()
        return suffix if suffix in DECOMPRESSORS else ""

    @cached_property
    def basename(self) -> str:
        """The name without its folders and without the suffix of a compression."""
        return self._last_part[: len(self._last_part) - len(self.compression)]

    @cached_property
    def suffix(self) -> str:
        return posixpath.splitext(self.basename)[1].lower()

    @property
    def stem(self) -> str:
        return posixpath.splitext(self.basename)[0]

    @property
    def format(self) -> str:
        return self.declared_format or FORMATS.get(self.suffix, "text")

    @property
    def stored_size(self) -> int | None:
        """Where it is known without opening the file."""
        if self.span is not None:
            return self.span[1]
        return (
            None
            if self.member or self.download_config
            else self.stamp[0]
            if self.stamp
            else os.path.getsize(self.location)
        )

    def stamped(self) -> "InputFile":
        """This file, which from now on must stay as it is."""
        return self if self.stamp or self.download_config else replace(self, stamp=_stamp(os.stat(self.location)))

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """The file's own bytes, unpacked."""
        # Looked up now: a stream that is still open at exit is closed after the modules have been emptied.
        read_errors: tuple[type[Exception], ...] = (
            OSError,
            EOFError,
            lzma.LZMAError,
            zipfile.BadZipFile,
            zlib.error,
            NotImplementedError,
            UnicodeDecodeError,
        )
        if self.download_config is not None:
            # Each remote file system has errors of its own.
            read_errors += (Exception,)
        try:
            with ExitStack() as stack:
                stream = io.BufferedReader(stack.enter_context(self._open_stored()), PEEK_BYTES)
                head = stream.peek(len(LFS_POINTER))
                if head.startswith(LFS_POINTER):
                    raise CorpusError(f"{self} is a Git LFS pointer, and not the data. Run `git lfs pull` to fetch it.")
                # A server that calls gzip the encoding of a `.gz` file has had it unpacked on the way.
                unpacked = self.compression == ".gz" and "://" in self.name and not head.startswith(b"\x1f\x8b")
                if self.compression and not unpacked:
                    stream = io.BufferedReader(stack.enter_context(DECOMPRESSORS[self.compression](stream)), PEEK_BYTES)
                yield stream
        except read_errors as error:
            if isinstance(error, CorpusError):
                raise
            advice = " Unpack it first, with `zstd -d --long=31`." * ("too much memory" in str(error))
            raise CorpusError(f"{self} cannot be read: {without_secrets(error.__cause__ or error)}.{advice}") from None

    def _open_stored(self) -> Any:
        if self.download_config is not None:
            return xopen(self.location, "rb", download_config=self.download_config)
        if self.member is None or self.span is not None:
            return _UnchangedFile(self)
        stamp = _stamp(os.stat(self.location))
        if self.stamp not in (None, stamp):
            raise changed(self)
        return open_zip(self.location, stamp, os.getpid()).open(self.member)


def changed(file: InputFile) -> CorpusError:
    return CorpusError(f"{file} changed while it was being read. Load it again once nothing is writing to it.")


@lru_cache(maxsize=4)
def open_zip(location: str, stamp: Stamp, process: int) -> zipfile.ZipFile:
    """Kept open, since reading the list of members for each of them is quadratic. Processes cannot share one."""
    return zipfile.ZipFile(location)


class _UnchangedFile(io.RawIOBase):
    """A local file, or a span of one. A read raises if the file has been written to, since the rest would not fit."""

    def __init__(self, file: InputFile) -> None:
        self._file, self._stream = file, open(file.location, "rb", buffering=0)  # noqa: SIM115
        self._stamp = _stamp(os.fstat(self._stream.fileno()))
        if file.stamp not in (None, self._stamp):
            self.close()
            raise changed(file)
        self._start, self._size = file.span or (0, self._stamp[0])
        self._place = 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._place = max(offset + (0, self._place, self._size)[whence], 0)
        return self._place

    def readinto(self, buffer: Any) -> int:
        if (left := self._size - self._place) <= 0:
            return 0
        self._stream.seek(self._start + self._place)
        count = self._stream.readinto(memoryview(buffer)[:left])
        # The third part also changes when the file is renamed or replaced, which does not harm an open one.
        if _stamp(os.fstat(self._stream.fileno()))[:2] != self._stamp[:2]:
            raise changed(self._file)
        self._place += count
        return count

    def close(self) -> None:
        if hasattr(self, "_stream"):
            self._stream.close()
        super().close()
