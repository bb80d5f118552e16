"""A text file as blocks of whole lines in checked UTF-8. Only `\\n` ends a line, unless the file has none."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.strings import strings_at
from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.files import PEEK_BYTES, InputFile

BLOCK_BYTES = 2 << 20
RECORD_LIMIT = 64 << 20


@dataclass(frozen=True)
class Block:
    data: bytes
    first_line: int
    # The byte offsets of its lines.
    offsets: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __add__(self, following: "Block") -> "Block":
        offsets = np.append(self.offsets, following.offsets[1:] + len(self.data))
        return Block(self.data + following.data, self.first_line, offsets)

    def part(self, start: int, stop: int | None = None) -> "Block":
        """A range of its lines."""
        offsets = self.offsets[start : None if stop is None else stop + 1]
        return Block(self.data[offsets[0] : offsets[-1]], self.first_line + start, offsets - offsets[0])

    def raw_lines(self) -> pa.Array:
        """Each line with its line end."""
        return strings_at(self.data, self.offsets)

    def lines(self) -> pa.Array:
        return pc.ascii_rtrim(self.raw_lines(), "\r\n")

    def line_numbers(self) -> np.ndarray:
        return np.arange(self.first_line, self.first_line + len(self))


def too_long(file: InputFile, line: int) -> CorpusError:
    return CorpusError(
        f"{file}, line {line}: a line or record is over the limit of 64 MiB. Break it up, for example as JSON Lines."
    )


def read_blocks(file: InputFile, encoding: str) -> Iterator[Block]:
    line = 1
    with file.open() as stream:
        try:
            for data in _utf8_chunks(stream, encoding):
                if line == 1:
                    data = data.removeprefix(codecs.BOM_UTF8)
                offsets = np.concatenate([[0], (np.frombuffer(data, np.uint8) == 10).nonzero()[0] + 1])
                if offsets[-1] < len(data):
                    offsets = np.append(offsets, len(data))
                if block := Block(data, line, offsets):
                    _check(block, file, encoding)
                    yield block
                line += len(block)
        except UnicodeError as error:
            raise _wrong_encoding(file, line, encoding) from error


def _utf8_chunks(stream: io.BufferedReader, encoding: str) -> Iterator[bytes]:
    head = stream.peek(PEEK_BYTES)
    classic_mac = b"\r" in head and b"\n" not in head
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig") and not classic_mac:
        while data := stream.read(BLOCK_BYTES):
            yield data + stream.readline(RECORD_LIMIT + 2)
    else:
        # Undecodable bytes pass as surrogates, so that the UTF-8 check finds their line.
        text = io.TextIOWrapper(stream, encoding, "surrogateescape", newline=None if classic_mac else "\n")
        while chunk := text.read(BLOCK_BYTES):
            yield (chunk + text.readline(RECORD_LIMIT + 2)).encode("utf-8", "surrogatepass")


def _check(block: Block, file: InputFile, encoding: str) -> None:
    data, offsets = block.data, block.offsets
    if len(data) > RECORD_LIMIT and len(data[offsets[-2] :].rstrip(b"\r\n")) > RECORD_LIMIT:
        raise too_long(file, block.first_line + len(block) - 1)
    # UTF-16 without a BOM, and many binary formats, pass for UTF-8 but for their zero bytes.
    if block.first_line == 1 and (b"\0" in data[:2] or data.count(b"\0", 0, 512) * 8 > min(len(data), 512) + 8):
        raise _wrong_encoding(file, 1, encoding)
    try:
        strings_at(data, offsets[[0, -1]]).validate(full=True)
    except pa.ArrowInvalid:
        try:
            data.decode()
        except UnicodeDecodeError as error:
            raise _wrong_encoding(file, block.first_line + data.count(b"\n", 0, error.start), encoding) from None


def _wrong_encoding(file: InputFile, line: int, encoding: str) -> CorpusError:
    return CorpusError(
        f"{file}, line {line}: this is not {encoding.upper()} text. If it is text, name its encoding, as in "
        'encoding="cp1252", "gb18030" or "utf-16". Save a spreadsheet as CSV, and unpack a tar archive.'
    )
