"""JSON Lines of `messages` that have a usual role and a text and nothing else, read without a Python object."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from hf_textcorpora.core.json_cells import JSON, parsed_objects
from hf_textcorpora.core.ragged import Ragged, one_chunk
from hf_textcorpora.core.strings import utf8_bytes
from hf_textcorpora.corpora.readers.blocks import Block
from hf_textcorpora.corpora.readers.chat_records import BESIDE
from hf_textcorpora.corpora.readers.request import folded

MESSAGES = pa.list_(pa.struct({"role": pa.string(), "content": pa.string()}))
SCALARS = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
PLAIN_ROLES = pa.array(["system", "user", "assistant"])


def plain_chats(block: Block) -> pa.Table | None:
    """None if any line has more, or less."""
    filled = block.filled_lines()
    try:
        first = json.loads(block.raw_lines()[filled[0]].as_py())
        others = {key: SCALARS[type(it)] for key, it in first.items() if folded(key) not in ("messages", *BESIDE)}
        table = parsed_objects(
            block.data,
            pyarrow.json.ParseOptions(pa.schema({"messages": MESSAGES} | others), unexpected_field_behavior="error"),
        )
    except (ValueError, LookupError, AttributeError, RecursionError, pa.ArrowException):
        return None
    chats = one_chunk(table["messages"])
    roles, contents = chats.flatten().flatten()
    if len(chats) != len(filled) or contents.null_count or not pc.all(pc.is_in(roles, PLAIN_ROLES)).as_py():
        return None
    answers = Ragged(np.asarray(pc.equal(roles, "assistant")), chats.offsets.to_numpy())
    if len(answers.rows_with(answers.values)) < len(chats):
        return None
    messages = pc.binary_join_element_wise('{"role": "', roles, '", "content": "', _escaped(contents), '"}', "")
    lists = pa.ListArray.from_arrays(chats.offsets, messages.cast(JSON))
    return pa.table({"messages": lists, "tools": pa.nulls(len(lists), pa.list_(pa.string())).cast(lists.type)})


def _escaped(texts: pa.Array) -> pa.Array:
    data = utf8_bytes(texts).values
    found = np.unique(data[(data < 32) | (data == ord('"')) | (data == ord("\\"))])
    # The backslash is the highest of them, and must come first.
    for character in map(chr, found[::-1].tolist()):
        texts = pc.replace_substring(texts, character, json.dumps(character)[1:-1])
    return texts
