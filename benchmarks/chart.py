"""Draws `docs/speed.svg` from the rows of `results.md` that compare with stock."""

import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

HERE = Path(__file__).parent
SHOWN = {
    "characters, 20 MB": "tokenize by character",
    "words, 20 MB": "tokenize by word",
    "byte-level BPE, 20 MB": "tokenize for GPT-2",
    "WordPiece, 10 MB": "tokenize for BERT",
    "Unigram, 10 MB": "tokenize for T5",
    "masked LM, batch size 64": "masked batches of 64",
    "file to the last batch, GPT-2, 20 MB": "file to the last batch",
    "Trainer, dialogs": "Trainer on dialogs",
}
results = (HERE / "results.md").read_text(encoding="utf-8")
ratios = [float(re.search(rf"^\| {work} \|.*?\| stock .*?\| ([\d.]+)x", results, re.MULTILINE)[1]) for work in SHOWN]

matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "speed"})
figure = Figure(figsize=(7, 3), layout="constrained")
axes = figure.subplots()
axes.bar_label(axes.barh(list(SHOWN.values()), ratios), [f"{ratio:.0f}x" for ratio in ratios], padding=3)
axes.set(xlabel="times the speed of the stock recipe, on English text")
axes.invert_yaxis()
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(HERE.parent / "docs" / "speed.svg", metadata={"Date": None})
