"""A file as one document, or as its paragraphs or lines. White space stays exactly as it is."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.strings import strings_at
from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.readers.blocks import OTHER_BOMS, read_text

DOCUMENT_LIMIT = 1 << 30
HEAD_BYTES = 8192
LINE_END = r"\r\n|\r|\n"
# What ends a row, and is no part of it. `\r\n` must never count as two line ends.
BREAKS = {"line": LINE_END, "paragraph": r"(?:\r?\n[ \t]*)+\r?\n|(?:\r[ \t]*)+\r(?:\n)?"}
CONTROL_BYTE = re.compile(rb"[\x01-\x08\x0e-\x1a\x1c-\x1f]")
# These may start like text.
BINARY_STARTS = (b"%PDF-", b"\xff\xd8\xff", b"\x89PNG", b"GIF87a", b"GIF89a", b"PK\x03\x04")


def is_binary(file: InputFile, encoding: str) -> bool:
    """As Git tells it, by a zero byte. Text in another encoding than the one named is not binary, but an error."""
    with file.open() as stream:
        head = stream.read(HEAD_BYTES)
    if head.startswith(BINARY_STARTS):
        return True
    wide = next((name for bom, name in OTHER_BOMS.items() if head.startswith(bom)), encoding)
    text = head.decode(wide, "replace")
    # The last character may have been cut in two.
    return "\0" in text or (
        "\ufffd" in text[: len(text) - (len(head) == HEAD_BYTES)] and bool(CONTROL_BYTE.search(text.encode()))
    )


def read_document(file: InputFile, encoding: str, sample_by: str) -> Iterator[pa.Array]:
    """Its rows, some of which may be blank."""
    if sample_by == "document" and (file.stored_size or 0) > DOCUMENT_LIMIT and not file.compression:
        raise _too_large(file)
    held = bytearray()
    for piece in read_text(file, encoding):
        start = max(len(held) - HEAD_BYTES, 0)
        held += piece
        if sample_by != "document" and (end := _last_break(held, start, sample_by)):
            yield parts_of(_one_string(bytes(held[:end])), sample_by).flatten()
            del held[:end]
        if len(held) > DOCUMENT_LIMIT:
            raise _too_large(file)
    if held or sample_by == "document":
        text = _one_string(held)
        yield text if sample_by == "document" else parts_of(text, sample_by).flatten()


def _last_break(data: bytearray, start: int, sample_by: str) -> int:
    """The end of a break near the end of the data, or 0."""
    ends = (b"\n", b"\r") if sample_by == "line" else (b"\n\n", b"\n\r\n", b"\r\r", b"\n \n")
    return max((place + len(end) for end in ends if (place := data.rfind(end, start)) >= 0), default=0)


def parts_of(texts: pa.Array, sample_by: str) -> pa.Array:
    """A list for each text, without the blank lines around it and without its last line end."""
    texts = pc.replace_substring_regex(texts, r"\A(?:[ \t]*[\r\n])+", "", max_replacements=1)
    texts = pc.replace_substring_regex(texts, r"[\r\n][ \t\r\n]*\z", "", max_replacements=1)
    return pc.split_pattern_regex(texts, BREAKS[sample_by])


def _one_string(data: bytes | bytearray) -> pa.Array:
    return strings_at(data, np.array([0, len(data)]))


def _too_large(file: InputFile) -> CorpusError:
    return CorpusError(f'{file} has a text over the limit of 1 GiB for one row. Pass sample_by="paragraph" or "line".')
