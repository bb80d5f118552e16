"""The dataset cards in `cards/`. People write the prose above the marker, and `make cards` writes the rest."""

from typing import Any

from datasets import DatasetInfo, SplitDict, SplitInfo
from datasets.info import DatasetInfosDict
from huggingface_hub import DatasetCard, DatasetCardData
from huggingface_hub.repocard_data import CardData

from hf_textcorpora.core.installation import shipped_folder
from hf_textcorpora.corpora.presets import PRESETS
from hf_textcorpora.corpora.presets.preset import Preset
from hf_textcorpora.jobs.corpus import Corpus, as_splits
from hf_textcorpora.publishing.figures import as_markdown
from hf_textcorpora.publishing.reporting import report

MARKER = "<!-- `make cards` writes what follows. -->"
SIZES = ["n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M", "100M<n<1B", "1B<n<10B"]


def size_category(rows: int) -> str:
    return SIZES[min(max(len(str(rows)) - 3, 0), len(SIZES) - 1)]


def card_text(metadata: CardData, body: str) -> str:
    return str(DatasetCard(f"---\n{metadata.to_yaml()}\n---\n\n{body.strip()}\n"))


def prose_of(preset: Preset) -> str:
    """The card's own words, without its metadata and without what is generated."""
    if not (path := shipped_folder("cards") / f"{preset.name}.md").is_file():
        return f"# {preset.name}\n\n{preset.description}"
    return str(DatasetCard(path.read_text(encoding="utf-8")).text).partition(MARKER)[0].strip()


def terms_of(preset: Preset) -> str:
    return f"## Licence\n\n{preset.licence}\n\n## Citation\n\n```bibtex\n{preset.citation}\n```"


def fresh_card(name: str) -> str:
    corpus = Corpus.of(name)
    preset, figures = (
        PRESETS[name](),
        report(corpus.as_text(as_splits(corpus.splits)), corpus.tokenizer(None), near=True),
    )
    metadata: Any = DatasetCardData(
        pretty_name=name,
        language=list(preset.languages),
        license=preset.hub_licence,
        task_categories=[corpus.task().hub_name],
        size_categories=[size_category(sum(split["rows"] for split in figures.values()))],
    )
    splits = SplitDict()
    for split, rows in corpus.splits.items():
        splits.add(SplitInfo(split, rows.data.table.combine_chunks().nbytes, len(rows)))
    info = DatasetInfo(features=corpus.train.features, splits=splits, config_name=name)
    DatasetInfosDict({name: info}).to_dataset_card_data(metadata)
    body = f"""{prose_of(preset)}

{MARKER}

## Usage

```python
import hf_textcorpora
from datasets import load_dataset

dataset = load_dataset("hf_textcorpora", "{name}")
```

## Figures

From `hf-textcorpora report {name} --near`, with the `{preset.tokenizer}` tokenizer. A near-duplicate shares most of
its 5-grams with an earlier row of its split. A row overlaps with train if they share 13 consecutive words, or if a
shorter text has exactly the same words as a text in train.

{as_markdown(figures)}

{terms_of(preset)}"""
    return card_text(metadata, body)


if __name__ == "__main__":
    for corpus_name in (name for name, kind in PRESETS.items() if kind.citation):
        card = fresh_card(corpus_name)
        (shipped_folder("cards") / f"{corpus_name}.md").write_text(card, encoding="utf-8", newline="\n")
