"""Files of conversations in any format, to the columns `messages` and `tools`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from hf_textcorpora.core.json_cells import json_lists, records_of
from hf_textcorpora.core.threads import ordered_map
from hf_textcorpora.corpora.errors import CorpusError, NoHeader
from hf_textcorpora.corpora.readers.blocks import Block, read_blocks
from hf_textcorpora.corpora.readers.chat_records import BESIDE, IN_TURNS, LAYOUT_NAMES, conversations_in, layouts_for
from hf_textcorpora.corpora.readers.json_documents import document_records
from hf_textcorpora.corpora.readers.json_records import holds_lines, line_records
from hf_textcorpora.corpora.readers.parquet import parquet_records
from hf_textcorpora.corpora.readers.plain_chats import plain_chats
from hf_textcorpora.corpora.readers.records import numbered_lines, read_records, with_format_told
from hf_textcorpora.corpora.readers.request import LINE, BrokenRecord, Fields, Request
from hf_textcorpora.corpora.readers.turns import SPEAKER_KEYS, TEXT_KEYS, lookup

Records = Iterable[tuple[int, Any]]
CHAT_FIELDS = Fields((), sequence="messages", signs=LAYOUT_NAMES, also=(*BESIDE, *IN_TURNS))
RECORDS_A_TABLE = 256


def read_conversations(request: Request) -> Iterator[pa.Table]:
    request = with_format_told(request, is_table=True)
    kind = request.file.format
    try:
        if kind == "json" and holds_lines(request):
            yield from ordered_map(
                partial(_json_lines, request=request), read_blocks(request.file, request.options.encoding)
            )
            return
        if kind == "text" and request.options.turn_separator is not None:
            records = numbered_lines(request)
        else:
            records = {"json": _in_document, "parquet": parquet_records}.get(kind, _in_table)(request)
        while lot := list(islice(records, RECORDS_A_TABLE)):
            yield table_of_conversations(lot, request)
    except RecursionError:
        raise CorpusError(f"{request.file} is nested too deeply to be read.") from None


def table_of_conversations(records: Records, request: Request) -> pa.Table:
    found = []
    for line, record in records:
        try:
            found += list(conversations_in(record, request))
        except BrokenRecord as error:
            request.broken(line, error)
    return pa.table({name: json_lists([row[at] for row in found]) for at, name in enumerate(("messages", "tools"))})


def _json_lines(block: Block, request: Request) -> pa.Table:
    table = None if request.options.columns else plain_chats(block)
    return table_of_conversations(line_records(block, request), request) if table is None else table


def _in_document(request: Request) -> Iterator[tuple[int, Any]]:
    """A list of bare messages is one conversation."""
    records = document_records(request)
    for line, first in islice(records, 1):
        if isinstance(first, dict) and len(first) == 2 and lookup(first, SPEAKER_KEYS) and lookup(first, TEXT_KEYS):
            yield line, [first, *(record for _, record in records)]
        else:
            yield from chain([(line, first)], records)


def _in_table(request: Request) -> Iterator[tuple[int, Any]]:
    """By the first layout that the header has. Two columns with no header are a post and its response."""
    errors = {}
    for layout in layouts_for(request.options.columns):
        headerless = (lambda *_: {"post": 0, "response": 1}) if "post" in layout else None
        fields = Fields(layout, tuple(name for name in BESIDE if name not in layout), headerless=headerless)
        tables = read_records(replace(request, fields=replace(fields, also=request.all_names)))
        try:
            first = list(islice(tables, 1))
        except NoHeader as error:
            errors[layout] = error
            continue
        for table in chain(first, tables):
            # The records are read again, under the names that the user gave.
            names = [str(request.their_name(name)) for name in table.column_names]
            yield from ((record.pop(LINE), record) for record in records_of(table.rename_columns(names)))
        return
    raise errors.get(("prompt", "completion")) or next(iter(errors.values()))
