"""Times tokenizers 1.0 from Arrow file to Arrow file. Runs in an environment of its own, and prints seconds."""

import sys
import time

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer

tokenizer_file, text_file, ids_file, split_special_tokens, runs = sys.argv[1:]
times = []
for _ in range(int(runs)):
    tokenizer = Tokenizer.from_file(tokenizer_file)
    start = time.perf_counter()
    compiled = tokenizer.compile()
    texts = pa.ipc.open_stream(pa.memory_map(text_file)).read_all()["text"]
    with pa.ipc.new_stream(ids_file, pa.schema({"input_ids": pa.list_(pa.int32())})) as writer:
        for chunk in texts.chunks:
            encodings = compiled.encode_batch(chunk.to_pylist(), encode_special_tokens=split_special_tokens == "True")
            # The fastest of its ways to hand over ids.
            rows = [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]
            offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
            ids = pa.ListArray.from_arrays(offsets, np.concatenate(rows).astype(np.int32))
            writer.write_table(pa.table({"input_ids": ids}))
    times.append(time.perf_counter() - start)
print(min(times))
