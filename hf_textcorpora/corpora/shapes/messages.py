"""A column of conversations, seen as flat arrays of roles and contents. Only what has more needs Python objects."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from hf_textcorpora.core.json_cells import JSON, as_json, json_lists, parsed_objects, values_of
from hf_textcorpora.core.ragged import Ragged, is_list, one_chunk
from hf_textcorpora.core.strings import utf8_bytes
from hf_textcorpora.core.tables import is_string

PLAIN = pa.schema({"role": pa.string(), "content": pa.string(), "weight": pa.float64()})
PLAIN_JSON = r'^\{"role": ?"\w+", ?"content": ?"([^"\\]|\\.)*"(, ?"weight": ?[01])?\}$'


def holds_messages(kind: pa.DataType) -> bool:
    inner = kind.value_type if is_list(kind) else kind
    return inner == JSON or (is_list(kind) and pa.types.is_struct(inner) and "role" in inner.names)


class Messages:
    """A message is plain if it has a role, a content that is a string, perhaps a weight, and nothing else."""

    def __init__(self, column: pa.Array) -> None:
        if column.type == JSON:
            rows = (row if isinstance(row, list) else [row] for row in values_of(column))
            column = json_lists([[*map(as_json, row)] for row in rows])
        self.flat = column.flatten()
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        self.chats = Ragged.from_lengths(np.arange(len(self.flat)), lengths)
        fields = _json_fields(self.flat.storage) if self.flat.type == JSON else _struct_fields(self.flat)
        roles, contents, weights = fields
        weights = weights.fill_null(1).to_numpy(zero_copy_only=False)
        self.is_plain = np.asarray(pc.and_(roles.is_valid(), contents.is_valid())) & np.isin(weights, (0, 1))
        self.roles, self.contents, self.weights = roles.fill_null(""), contents.fill_null(""), weights

    def objects(self, places: np.ndarray) -> list[Any]:
        return values_of(self.flat.take(places))

    @cached_property
    def roles_and_texts(self) -> tuple[pa.Array, pa.Array]:
        """Of every message. The text of one that is not plain is all of its strings."""
        if self.is_plain.all():
            return self.roles, self.contents
        others = [it if isinstance(it, dict) else {} for it in self.objects((~self.is_plain).nonzero()[0])]
        roles = [str(message.pop("role", "")) for message in others]
        texts = [" ".join(it if isinstance(it, str) else as_json(it) for it in message.values()) for message in others]
        mask = pa.array(~self.is_plain)
        return pc.replace_with_mask(self.roles, mask, pa.array(roles)), pc.replace_with_mask(
            self.contents, mask, pa.array(texts)
        )


def _json_fields(cells: pa.Array) -> list[pa.Array]:
    """Arrow parses them all at once. Any that is not plain has to give way to an empty object."""
    for careful in (False, True):
        if careful:
            cells = pc.if_else(pc.match_substring_regex(cells, PLAIN_JSON).fill_null(False), cells, "{}")
        data = utf8_bytes(cells).values
        try:
            table = parsed_objects(
                data,
                pyarrow.json.ParseOptions(PLAIN, newlines_in_values=True, unexpected_field_behavior="error"),
            )
        except pa.ArrowException:
            continue
        if len(table) == len(cells):
            return [one_chunk(column) for column in table.columns]
    return [pa.nulls(len(cells), kind) for kind in PLAIN.types]


def _struct_fields(flat: pa.Array) -> list[pa.Array]:
    fields = dict(zip(flat.type.names, flat.flatten(), strict=True)) if pa.types.is_struct(flat.type) else {}
    columns = []
    for wanted in PLAIN:
        kind = fields[wanted.name].type if wanted.name in fields else pa.null()
        fits = is_string(kind) if wanted.name != "weight" else pa.types.is_integer(kind) or pa.types.is_floating(kind)
        columns.append(fields.pop(wanted.name).cast(wanted.type) if fits else pa.nulls(len(flat), wanted.type))
    for other in fields.values():
        columns[1] = pc.if_else(other.is_null(), columns[1], None)
    return columns
