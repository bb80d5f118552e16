"""A row is a document: a file of any kind of text, or a record of a table with its other columns."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Features

from hf_textcorpora.core.arguments import check_choice
from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.ragged import one_chunk
from hf_textcorpora.core.strings import is_blank
from hf_textcorpora.corpora.errors import CorpusError, NotText, WiderColumns
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.options import Options
from hf_textcorpora.corpora.readers.documents import is_binary, parts_of, read_document
from hf_textcorpora.corpora.readers.headers import UNNAMED
from hf_textcorpora.corpora.readers.other_columns import as_type, widened
from hf_textcorpora.corpora.readers.records import TEXT, read_records, with_format_told
from hf_textcorpora.corpora.readers.request import LINE, Request
from hf_textcorpora.corpora.shapes.shape import FILES_PEEKED, Files, Shard, SingleTexts

# Among source code, files with these suffixes are as likely to be settings as to be tables.
MAYBE_DOCUMENTS = (".json", ".csv", ".tsv", ".tab")


@dataclass(frozen=True)
class DocumentOptions(Options):
    sample_by: str = "document"
    # "keep" finds their types in the first records, and "scan" in all. Only a stream needs the second.
    other_columns: str = "keep"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("sample_by", self.sample_by, ("document", "paragraph", "line"))
        check_choice("other_columns", self.other_columns, ("keep", "scan", "drop"))


@dataclass(frozen=True, kw_only=True)
class DocumentShard(Shard):
    # Whether it is read as a document if it turns out to be no table with text.
    among_documents: bool = False


class Documents(SingleTexts):
    name = "documents"
    reads = "files of any kind of text, each a document, or tables with text and any other columns"
    file_role = "document"
    options_class = DocumentOptions
    continuous = needs_end_token = True
    pretrained_max_length = 1024
    text_only_options = {"other_columns": "drop"}  # noqa: RUF012

    def __init__(self, options: Any = None) -> None:
        super().__init__(options)
        self._types: dict[str, pa.DataType] = {}
        self._scans = self.options.other_columns == "scan"

    @classmethod
    def of_rows(cls, features: Features, options: Mapping[str, Any]) -> Self | None:
        return cls() if "text" in features else None

    def features(self, own: Files | None) -> Features:
        self._types = {}
        for shards in self.shards(own or {}, named=True).values() if self.options.other_columns != "drop" else ():
            tables = [shard for shard in shards if shard.file.format != "text"] or shards
            for shard in shards if self._scans else tables[:FILES_PEEKED]:
                self._learn_types(shard)
        return Features.from_arrow_schema(pa.schema({"text": pa.string(), **self._types}))

    def _learn_types(self, shard: DocumentShard) -> None:
        # A fault is reported when the file is really read.
        with suppress(CorpusError):
            request = self._request(shard, Counts())
            for table in read_records(request) if request.file.format != "text" else ():
                # In place, so that the reader expects the wider types from here on.
                self._types.update(widened(self._types, _others_of(table, request)))
                if len(table) and not self._scans:
                    break

    def widen(self, needed: WiderColumns) -> None:
        if self._scans:
            raise needed
        self._scans = True

    def shards(self, files: Files, *, named: bool) -> dict[str, list[Any]]:
        everything = [file for members in files.values() for file in members]
        mostly_text = 2 * sum(file.format == "text" for file in everything) >= len(everything)
        return {
            split: [
                DocumentShard(file, among_documents=mostly_text and not file.named and file.suffix in MAYBE_DOCUMENTS)
                for file in members
            ]
            for split, members in files.items()
        }

    def _request(self, shard: DocumentShard, counts: Counts) -> Request:
        others = None if self.options.other_columns == "drop" else self._types
        request = with_format_told(Request(shard.file, TEXT, self.options, counts, others))
        if shard.among_documents and not shard.file.declared_format and not self._has_text(request):
            counts.add("files with no text column read as documents")
            return replace(request, file=replace(shard.file, declared_format="text"))
        return request

    def _has_text(self, request: Request) -> bool:
        quiet = replace(request, options=replace(self.options, on_error="skip"), counts=Counts(), others=None)
        with suppress(CorpusError):
            return any(map(len, islice(read_records(quiet), 2)))
        return False

    def read(self, shard: DocumentShard, counts: Counts) -> Iterator[pa.Table]:
        request = self._request(shard, counts)
        if request.file.format == "text":
            for texts in self._texts(request.file, counts):
                yield self._rows(pa.table({"text": texts}), counts)
            return
        for table in read_records(request):
            others = _others_of(table, request)
            if len(table) and (wider := widened(self._types, others)) != self._types:
                name = next(name for name in wider if self._types.get(name) != wider[name])
                raise WiderColumns(
                    f"{request.where(table[LINE][0].as_py())} or later has a column {name!r} that the first records "
                    'lack, or have with another type. Pass other_columns="scan", which looks at all records first.'
                )
            if self.options.sample_by != "document":
                parts = parts_of(one_chunk(table["text"]), self.options.sample_by)
                table = (
                    table.drop_columns("text")
                    .take(pc.list_parent_indices(parts))
                    .append_column("text", parts.flatten())
                )
            yield self._rows(table, counts)

    def _texts(self, file: InputFile, counts: Counts) -> Iterator[pa.Array]:
        options = self.options
        if is_binary(file, options.encoding):
            if file.named:
                raise CorpusError(f"{file} is not {options.encoding.upper()} text: it looks like a binary file.")
            counts.add("binary files skipped")
            return
        try:
            yield from read_document(file, options.encoding, options.sample_by)
        except NotText as error:
            if options.on_error == "raise":
                raise CorpusError(f'{error} To skip such files, pass on_error="skip".') from None
            counts.add("files in another encoding skipped")

    def _rows(self, table: pa.Table, counts: Counts) -> pa.Table:
        """Without the blank ones, and with every column."""
        if (blank := is_blank(table["text"])).any():
            counts.add(f"empty {self.options.sample_by}s skipped", blank.sum())
            table = table.filter(~blank)
        if table.num_columns == 1 and not self._types:
            return table
        try:
            return pa.table(
                {"text": table["text"], **{name: as_type(table, name, kind) for name, kind in self._types.items()}}
            )
        except pa.ArrowException as error:
            raise CorpusError(
                f"The values of a column do not fit one type: {error}. "
                f'To read only the text, pass other_columns="drop".'
            ) from None


def _others_of(table: pa.Table, request: Request) -> pa.Table:
    unnamed = [name for name in table.column_names if name.startswith(UNNAMED)]
    for name in unnamed:
        request.counts.add("cells of unnamed columns skipped", np.count_nonzero(~is_blank(table[name].fill_null(""))))
    return table.drop_columns(["text", LINE, *unnamed])
