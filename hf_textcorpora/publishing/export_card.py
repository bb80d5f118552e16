"""The one `README.md` of an export. Its `configs` are what stock `load_dataset` reads."""

import re
from typing import Any

from huggingface_hub import DatasetCardData

from hf_textcorpora.jobs.corpus import Corpus
from hf_textcorpora.publishing.cards import card_text, prose_of, size_category, terms_of
from hf_textcorpora.publishing.figures import Report, as_markdown, plain_markdown

INTRODUCTION = """# Text corpora

Parquet files that `datasets` reads on its own, streamed or not. `PLACE` is this folder, or its id on the Hub.

```python
from datasets import load_dataset
from transformers import AutoTokenizer

dataset = load_dataset(PLACE, "{name}")
tokenizer = AutoTokenizer.from_pretrained(LOCAL_COPY, subfolder="tokenizers/{name}")
```

`LOCAL_COPY` is this folder, or what `huggingface_hub.snapshot_download(PLACE, repo_type="dataset")` returns."""


def describe(corpus: Corpus, name: str, figures: Report, ids_config: str | None) -> dict[str, Any]:
    """What the card says of one corpus. The manifest keeps it, so that a later export can write the card anew."""
    preset = None if corpus.own else corpus.preset
    sample = preset is not None and preset.options.sample
    if preset is None:
        text = f"# \n\nText supplied by the publisher of this dataset, in the `{corpus.name}` format."
    elif sample:
        text = f"# \n\nA small sample in the `{preset.name}` format, written for hf_textcorpora (Apache-2.0)."
    else:
        text = f"{prose_of(preset)}\n\n{terms_of(preset)}"
    if corpus.splits is not corpus.loaded:
        text += "\n\nThe publisher has run steps of their own on the text."
    text += f"\n\n## Figures\n\n{as_markdown(figures)}"
    if ids_config:
        text += f"\n\nThe config `{ids_config}` has the same rows as token ids."
    languages = corpus.shape.languages or (preset.languages if preset else ())
    return {
        "section": f"## {plain_markdown(name)}\n" + re.sub("(?m)^#", "##", text.partition("\n")[2]),
        "languages": [code for code in languages if re.fullmatch("[a-z]{2,3}", code)],
        "licence": None if preset is None else "apache-2.0" if sample else preset.hub_licence,
        "restricted": not (preset is None or sample or preset.open_licence),
        "task": corpus.task().hub_name,
        "rows": sum(split["rows"] for split in figures.values()),
    }


def config_entry(name: str, files: dict[str, list[str]]) -> dict[str, Any]:
    """Each shard is named for its content, so that new rows change the metadata that keys the stock cache."""
    return {"config_name": name, "data_files": [{"split": split, "path": paths} for split, paths in files.items()]}


def readme(corpora: dict[str, dict[str, Any]]) -> str:
    entries = list(corpora.values())
    licences = {entry["licence"] for entry in entries}
    metadata = DatasetCardData(
        language=sorted({code for entry in entries for code in entry["languages"]}) or None,
        license=licences.pop() if len(licences) == 1 else "other",
        task_categories=sorted({entry["task"] for entry in entries}),
        size_categories=[size_category(sum(entry["rows"] for entry in entries))],
        configs=[config_entry(name, files) for entry in entries for name, files in entry["configs"].items()],
    )
    introduction = INTRODUCTION.format(name=next(iter(corpora)))
    return card_text(metadata, "\n\n".join([introduction, *(entry["section"] for entry in entries)]))
