"""Where quoted records end, and whether the quotes of a TSV file are a writer's or are text."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.readers.blocks import RECORD_LIMIT, Block, read_blocks
from hf_textcorpora.corpora.readers.csv_layout import CsvLayout
from hf_textcorpora.corpora.readers.request import Request

QUOTE = ord('"')
QUOTED_CELL = re.compile(rb'"(?:[^"]++|"")*+"')
RECORD_WITH_QUOTE = re.compile(rb'^[^"\n]*+(?:"[^"]*+"[^"\n]*+)++', re.MULTILINE)


def record_ends(block: Block, layout: CsvLayout) -> np.ndarray | None:
    """How many lines lie before the end of each record, or None if some quote is out of place."""
    if not layout.quoted:
        return np.arange(1, len(block) + 1)
    data = np.frombuffer(block.data, np.uint8)
    quotes = (data == QUOTE).nonzero()[0]
    # At either end of the block the clipped index gives the quote itself, which is allowed.
    neighbours = np.append(data.take(quotes[::2] - 1, mode="clip"), data.take(quotes[1::2] + 1, mode="clip"))
    if layout.space_after_separator or not np.isin(neighbours, [QUOTE, ord(layout.separator), 10, 13]).all():
        return None
    return (quotes.searchsorted(block.offsets[1:]) % 2 == 0).nonzero()[0] + 1


def written_with_quotes(request: Request, layout: CsvLayout, from_line: int) -> bool:
    """Whether a TSV file's quotes are all in order, and something shows that a writer put them there.

    The whole file decides, from the block with its first quote, so that a long file reads as a short one does.
    """
    shown = needless = False
    all_quoted, cells, doubtful = True, 0, None
    for block in _whole_records(request, replace(layout, quoted=True), from_line):
        if block is None:
            return False
        if shown:
            continue
        all_quoted = all_quoted and not QUOTED_CELL.sub(b"", block.data).strip()
        for match in RECORD_WITH_QUOTE.finditer(block.data):
            insides = [cell[1:-1] for cell in QUOTED_CELL.findall(match[0])]
            cells += len(insides)
            needless = needless or any(cell and not re.search(rb'[\t\r\n"]', cell) for cell in insides)
            if any(not cell or b'"' in cell or re.search(rb"\r(?!\n)", cell) for cell in insides):
                shown = True
            elif any(b"\t" in cell or b"\n" in cell for cell in insides):
                tabs = layout.header.width - 1
                fits_as_text = tabs > 0 and all(line.count(b"\t") == tabs for line in match[0].split(b"\n"))
                fits_as_quoted = QUOTED_CELL.sub(b"", match[0]).count(b"\t") == tabs
                shown = fits_as_quoted and not fits_as_text
                if fits_as_quoted and doubtful is None:
                    doubtful = block.first_line + block.data.count(b"\n", 0, match.start())
            if shown:
                break
    if shown or (all_quoted and cells > layout.header.width):
        return True
    # A writer that quotes only where it must would also have written the header.
    if doubtful and not needless and layout.header.cells is not None and request.file.declared_format != "tsv":
        raise CorpusError(
            f"{request.where(doubtful)}: these lines could be one record with a quoted cell, or several whose quotes "
            'are text. Pass format="csv" for the first, or format="tsv" for the second.'
        )
    return False


def _whole_records(request: Request, layout: CsvLayout, from_line: int) -> Iterator[Block | None]:
    """Blocks that end where a record does, and None if a quote is out of place or never closed."""
    held = None
    for block in read_blocks(request.file, request.options.encoding):
        if (above := from_line - block.first_line) >= len(block):
            continue
        block = held + block if held else block.part(max(above, 0))
        if (ends := record_ends(block, layout)) is None or len(block.data) > 2 * RECORD_LIMIT:
            yield None
            return
        yield block.part(0, done := int(ends.max(initial=0)))
        held = block.part(done)
    if held:
        yield None
