"""A text file as blocks of whole lines in checked UTF-8. Only `\\n` ends a line, unless the file plainly uses `\\r`."""

import codecs
import io
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.strings import is_blank, strings_at
from hf_textcorpora.corpora.errors import CorpusError, NotText
from hf_textcorpora.corpora.files import PEEK_BYTES, InputFile

BLOCK_BYTES = 2 << 20
RECORD_LIMIT = 64 << 20
OTHER_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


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

    def has_lone_return(self) -> bool:
        if b"\r" not in self.data:
            return False
        data = np.frombuffer(self.data, np.uint8)
        return not (data.take((data == 13).nonzero()[0] + 1, mode="clip") == 10).all()

    def filled_lines(self) -> np.ndarray:
        """The indices of the lines that are not blank."""
        return (~is_blank(self.raw_lines())).nonzero()[0]

    def numbered_lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, each with its number in the file."""
        filled = self.filled_lines()
        return zip(self.line_numbers()[filled].tolist(), self.lines().take(filled).to_pylist(), strict=True)

    def line_numbers(self) -> np.ndarray:
        return np.arange(self.first_line, self.first_line + len(self))


def too_long(file: InputFile, line: int) -> CorpusError:
    return CorpusError(
        f"{file}, line {line}: a line or record is over the limit of 64 MiB. "
        'To load one long text, save it as a separate file and use the config "text" or "novels".'
    )


def read_blocks(file: InputFile, encoding: str, *, lone_returns: bool = False) -> Iterator[Block]:
    """With `lone_returns`, every `\\r` without a `\\n` after it ends a line too."""
    line = 1
    for data in _utf8_chunks(file, encoding, RECORD_LIMIT + 2, exact=False):
        block = _block(data, line)
        if lone_returns and block.has_lone_return():
            block = _block(with_newlines(data), line)
        if len(data) > RECORD_LIMIT and len(block.data[block.offsets[-2] :].rstrip(b"\r\n")) > RECORD_LIMIT:
            raise too_long(file, line + len(block) - 1)
        _check(block.data, file, line, encoding)
        yield block
        line += len(block)


def read_text(file: InputFile, encoding: str) -> Generator[bytes, None, None]:
    """The exact text in pieces, however long its lines are. No piece ends inside a character or a `\\r\\n`."""
    line = 1
    for data in _utf8_chunks(file, encoding, BLOCK_BYTES, exact=True):
        _check(data, file, line, encoding)
        yield data
        line += data.count(b"\n") if len(data) >= BLOCK_BYTES else 0


def with_newlines(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _block(data: bytes, first_line: int) -> Block:
    offsets = np.concatenate([[0], (np.frombuffer(data, np.uint8) == 10).nonzero()[0] + 1])
    return Block(data, first_line, np.append(offsets, len(data)) if offsets[-1] < len(data) else offsets)


def _utf8_chunks(file: InputFile, encoding: str, longest_line: int, *, exact: bool) -> Iterator[bytes]:
    with file.open() as stream:
        head, is_utf8 = stream.peek(PEEK_BYTES), codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
        if is_utf8:
            _refuse_other_unicode(head, file)
        translated = not exact and _ends_lines_with_returns(head if is_utf8 else head.replace(b"\0", b""))
        if is_utf8 and not translated:
            chunks = _whole_characters(stream, longest_line)
        else:
            chunks = _transcoded(stream, encoding, longest_line, translated)
        try:
            if first := next(chunks, b"").removeprefix(codecs.BOM_UTF8):
                yield first
            yield from chunks
        except UnicodeError:
            raise NotText(
                f"{file}: this is not {encoding.upper()} text. Pass its real encoding as encoding=."
            ) from None


def _ends_lines_with_returns(head: bytes) -> bool:
    """As the classic Mac OS did, and Excel for Mac still does. The last line may have got a `\\n` from an editor."""
    first = head.find(b"\r")
    if first < 0 or b"\n" in head[: first + 2]:
        return False
    return head.count(b"\r") - head.count(b"\r\n") > head.count(b"\n")


def _whole_characters(stream: io.BufferedReader, longest_line: int) -> Iterator[bytes]:
    while data := stream.read(BLOCK_BYTES):
        data += stream.readline(longest_line)
        for _ in range(3):
            following = stream.peek(1)[:1]
            if data.endswith(b"\n") or not (b"\x80" <= following < b"\xc0" or following == b"\n"):
                break
            data += stream.read(1)
        yield data


def _transcoded(stream: io.BufferedReader, encoding: str, longest_line: int, translated: bool) -> Iterator[bytes]:
    # Undecodable bytes pass as surrogates, so that the UTF-8 check finds their line.
    text = io.TextIOWrapper(stream, encoding, "surrogateescape", newline=None if translated else "\n")
    while chunk := text.read(BLOCK_BYTES):
        chunk += text.readline(longest_line)
        yield (chunk + text.read(chunk.endswith("\r"))).encode("utf-8", "surrogatepass")


def _refuse_other_unicode(head: bytes, file: InputFile) -> None:
    for bom, name in OTHER_BOMS.items():
        if head.startswith(bom):
            raise NotText(f'{file}, line 1: this is {name.upper()} text. Pass encoding="{name}".')
    # UTF-16 without a BOM, and many binary formats, pass for UTF-8 but for their zero bytes.
    if b"\0" in head[:2] or head.count(b"\0", 0, 512) * 8 > min(len(head), 512) + 8:
        raise NotText(
            f'{file}, line 1: this is not UTF-8 text. If it is text, pass its encoding, as in encoding="utf-16-le". '
            "If it is a table with an unusual extension, pass format=."
        )


def _check(data: bytes, file: InputFile, first_line: int, encoding: str) -> None:
    try:
        strings_at(data, np.array([0, len(data)])).validate(full=True)
    except pa.ArrowInvalid:
        text = data.decode(errors="surrogateescape")
    else:
        return
    bad = [match.start() for match in re.finditer("[\udc80-\udcff]", text)]
    where = f"{file}, line {first_line + text.count(chr(10), 0, bad[0])}"
    if codecs.lookup(encoding).name.startswith("utf-8") and len(re.findall("[^\0-\x7f\udc80-\udcff]", text)) > 2 * len(
        bad
    ):
        # Naming another encoding would garble all the rest.
        raise NotText(
            f"{where}: the file is UTF-8 text, but this line is damaged or in another encoding. Please fix that line."
        )
    raise NotText(
        f"{where}: this is not {encoding.upper()} text. If it is text, pass its encoding, as in "
        'encoding="cp1252" or "gb18030".'
    )
