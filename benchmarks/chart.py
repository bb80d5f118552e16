"""Draws `docs/speed.svg` from `results.md`: each job against its strongest peer, and against the documented recipe."""

import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

HERE = Path(__file__).parent
# For each job: the start of its rows, its strongest peer, and the recipe that its documentation gives.
SHOWN = {
    "file to the last batch": ("file to the last batch", "gigatoken script", "documented recipe"),
    "tokenize for GPT-2": ("(?:GPT-2|byte-level BPE),", "bare gigatoken", "documented recipe"),
    "Trainer on dialogs": ("Trainer, dialogs", "stock with `group_by_length`", "documented recipe"),
    "chats to ids and labels": ("20,000 plain chats", "TRL", None),
    "near-duplicates": ("near-duplicates", "rensa", "datatrove"),
    "train a BPE tokenizer": ("bpe, English", "bare rustbpe", "`tokenizers`"),
}
results = (HERE / "results.md").read_text(encoding="utf-8")

matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "speed"})
figure = Figure(figsize=(8, 4), layout="constrained")
axes = figure.subplots()
for side, (title, colour) in enumerate([("the strongest peer", "tab:blue"), ("the usual way", "lightgray")], 1):
    jobs = [(place, job[0], job[side]) for place, job in enumerate(SHOWN.values()) if job[side]]
    rows = (re.search(rf"(?m)^\| {work}[^|]*\|[^|]*\| {peer} [^|]*\| ([\d.]+)x", results) for _, work, peer in jobs)
    ratios = [float(row[1]) for row in rows]
    bars = axes.barh([place + 0.4 * side - 0.6 for place, *_ in jobs], ratios, 0.38, color=colour, label=title)
    labels = [f"{ratio:.3g}x {job[2].replace('`', '')}" for ratio, job in zip(ratios, jobs, strict=True)]
    axes.bar_label(bars, labels, padding=3, fontsize=8)
axes.axvline(1, color="gray", linewidth=0.8, zorder=0)
axes.set(xscale="log", xlim=(0.3, 3000), xlabel="our speed as a multiple of the peer's, on two cores")
axes.xaxis.set_major_formatter("{x:g}")
axes.set_yticks(range(len(SHOWN)), SHOWN)
axes.invert_yaxis()
axes.legend(frameon=False, loc="center right")
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(HERE.parent / "docs" / "speed.svg", metadata={"Date": None})
