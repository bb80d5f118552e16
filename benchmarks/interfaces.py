"""From a file of lines to ids or batches, through each interface, in three languages, on 100 KB and 200 MB.

Stock would need minutes for each 200 MB cell, so it runs on 100 KB and on 4 MB, and its time is extended along that
line. Outputs are compared with stock's at 100 KB, and between our own interfaces at 200 MB.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from datasets import load_from_disk
from harness import check_equal, clear, ratio_cell, scratch, watched
from loading import write_lines
from recipes import BLOCK, FEATURES, total_of
from texts import lines
from tokenizing import LANGUAGES, TARGETS, tokenizer_for

import hf_textcorpora as htc

SMALL, MEDIUM, LARGE = 100_000, 4_000_000, 200_000_000
TO_IDS = {
    "`apply`": ("ours_apply", "stock_map"),
    "plain `map`": ("ours_map", "stock_map"),
    "stream, row by row": ("ours_stream", "stock_stream"),
}
TO_BATCHES = {"DataLoader": ("ours_loader", "stock_loader"), "Trainer's loader": ("ours_trainer", "stock_trainer")}
# Each of these ends a line with its end token, as `prepare` does.
BATCH_TOKENIZERS = {"English": "en_fr", "Chinese": "en_fr", "Arabic": "arabic"}
STOCK_SCRIPT = f"""
import sys
from itertools import chain
from datasets import DatasetDict, load_dataset
from transformers import AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(sys.argv[2])
text = load_dataset("text", data_files=sys.argv[1])
ids = text.map(lambda batch: tokenizer(batch["text"]), batched=True, remove_columns="text")

def group(batch):
    joined = {{name: list(chain(*rows)) for name, rows in batch.items()}}
    return {{name: [ids[at : at + {BLOCK}] for at in range(0, len(ids), {BLOCK})] for name, ids in joined.items()}}

ids.map(group, batched=True).save_to_disk(sys.argv[3])
"""


class Grid:
    def __init__(self, folder, server):
        self.folder, self.server, self.measured = folder, server, {}

    def measure(self, recipe, language, size, tokenizer, further):
        key = (recipe, self.file(language, size), str(tokenizer), further)
        run = self.command if recipe.endswith("command") else self.in_a_fork
        if key not in self.measured:
            self.measured[key] = min(run(*key) for _ in range(3 if size == SMALL else 1))
        return self.measured[key]

    def in_a_fork(self, *key):
        print(json.dumps(key), file=self.server.stdin, flush=True)
        return json.loads(self.server.stdout.readline())

    def file(self, language, size):
        path = self.folder / f"{language}-{size}.txt"
        return str(path) if path.exists() else write_lines(path, lines(language, size))

    def command(self, recipe, path, tokenizer, _):
        out = clear(self.folder / "out")
        ours = ["-m", "hf_textcorpora", "prepare", "ptb", "--data-files", path, "--tokenizer", tokenizer, "--out", out]
        ours += ["--max-length", BLOCK, "--validation", 0]
        words = ours if recipe == "ours_command" else ["-c", STOCK_SCRIPT, path, tokenizer, out]
        seconds, peak, _ = watched(
            [sys.executable, *words], env=os.environ | {"HF_DATASETS_CACHE": clear(self.folder / "cache")}
        )
        return seconds, peak, total_of([load_from_disk(out)["train"].data.table])

    def row(self, label, language, tokenizer, interfaces, *further):
        tokenizer.save_pretrained(saved := self.folder / f"{label}-{language}")
        cells, totals = [], []
        for ours, stock in interfaces.values():
            small, large = (self.measure(ours, language, size, saved, further) for size in (SMALL, LARGE))
            theirs, medium = (self.measure(stock, language, size, saved, further) for size in (SMALL, MEDIUM))
            check_equal(small[2], theirs[2], f"{label}, {language}, {ours}")
            totals.append(large[2])
            check_equal(totals[0], totals[-1], f"{label}, {language}, {ours}, large")
            extended = theirs[0] + (medium[0] - theirs[0]) * (LARGE - SMALL) / (MEDIUM - SMALL)
            ratios = map(ratio_cell, (theirs[0] / small[0], extended / large[0]))
            cells.append(f"{' / '.join(ratios)} / {large[1] / 1e6:.0f} MB")
        print(f"| {label} | {language} | {' | '.join(cells)} |", flush=True)


def table_head(title, interfaces, subject="tokenizer"):
    print(f"\n### {title}\n\nTimes the speed of stock on 100 KB / on 200 MB / peak memory on 200 MB.\n")
    print(f"| {subject} | text | {' | '.join(interfaces)} |\n{'|---' * (len(interfaces) + 2)}|")


def grid():
    script, pipes = Path(__file__).with_name("cells.py"), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with scratch() as folder, subprocess.Popen([sys.executable, script], text=True, **pipes) as server:
        cells = Grid(folder, server)
        table_head("From a file to ids", TO_IDS)
        for kind in TARGETS:
            for language in LANGUAGES:
                cells.row(kind, language, tokenizer_for(kind, language), TO_IDS, "Tokenize")
        table_head("From a file through the other steps", TO_IDS, "step")
        for feature in list(FEATURES)[1:]:
            for language, name in BATCH_TOKENIZERS.items():
                cells.row(f"`{feature}`", language, htc.load_tokenizer(name), TO_IDS, feature)
        interfaces = TO_BATCHES | {"command line": ("ours_command", "stock_command")}
        table_head("From a file to packed batches", interfaces)
        for language, name in BATCH_TOKENIZERS.items():
            cells.row(f"`{name}`", language, htc.load_tokenizer(name), interfaces)


if __name__ == "__main__":
    grid()
