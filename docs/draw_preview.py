"""Draws `docs/preview.svg`, the README's picture of a preview."""

import io
import re
from pathlib import Path

from datasets import Dataset
from rich.console import Console

import hf_textcorpora as htc

CHATS = [["Name a fruit.", "A pear.", "And a red one?", "A cherry."], ["What is 6 times 7?", "It is 42."]]
rows = Dataset.from_dict({"system": ["Be brief."] * 2, "messages": CHATS})
job = htc.prepare(rows, tokenizer="HuggingFaceTB/SmolLM2-135M-Instruct", max_length=80, pack=True, validation=0)
console = Console(record=True, width=72, file=io.StringIO())
console.print(job.preview())
picture = console.export_svg(title="hf-textcorpora preview", unique_id="preview")
# The picture must not fetch fonts.
Path(__file__).with_name("preview.svg").write_text(
    re.sub(r"(?s)@font-face \{.*?\}|<!--.*?-->", "", picture), encoding="utf-8"
)
