"""The streams whose states and batches 0.1.0 wrote into `states.json`. Run it under that release to write them."""

import json
import sys
import tempfile
from pathlib import Path

from datasets import Dataset, load_dataset

import hf_textcorpora as htc
from hf_textcorpora.batching import shards

# Small enough that a file has several windows, whose edges depend on the columns.
WINDOW_WEIGHT = 150
SETTINGS = {"epochs": 2, "seed": 3}


def sources(folder):
    files = [Path(folder, f"{file}.txt") for file in range(3)]
    for file, path in enumerate(files):
        path.write_text("".join(f"{file} {row}{' 7' * (row % 4)}\n" for row in range(11 + 3 * file)))
    lines = load_dataset("hf_textcorpora", "ptb", data_files=list(map(str, files)), streaming=True, split="train")
    ids = htc.apply(lines, htc.Tokenize(None))
    return {
        "ids": ids,
        "blocks": htc.apply(lines, htc.Tokenize(None), htc.Pack(5)),
        "best fit": htc.apply(lines, htc.Tokenize(None), htc.Pack(8, "best_fit")),
        "shuffled": ids.shuffle(seed=1),
        "dataset": htc.apply(Dataset.from_list(list(ids)), htc.Pack(8, "best_fit")),
        "skip": ids.skip(6),
    }


def ids_of(rows):
    return [row["input_ids"] for row in rows]


if __name__ == "__main__":
    shards.WINDOW_WEIGHT, stored = WINDOW_WEIGHT, {}
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in sources(folder).items():
            loader = htc.StreamBatches(rows, ids_of, 3, world_size=2, **SETTINGS)
            stored[name] = [{"batch": batch, "state": loader.state_dict()} for batch in loader]
    Path(sys.argv[1]).write_text(json.dumps(stored, separators=(",", ":")) + "\n")
