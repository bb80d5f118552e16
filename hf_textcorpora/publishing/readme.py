"""The one `README.md` of an export. Its `configs` are what stock `load_dataset` reads. A user's edits are kept."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow.parquet
import yaml
from datasets import DatasetInfo, Features, SplitDict, SplitInfo
from datasets.info import DatasetInfosDict
from huggingface_hub import DatasetCard, DatasetCardData

from hf_textcorpora.core.counts import logger
from hf_textcorpora.publishing.cards import card_text, size_category
from hf_textcorpora.publishing.figures import plain_prose

Corpora = dict[str, dict[str, Any]]
USAGE = """These are Parquet files that `datasets` reads on its own, streamed or not. `PLACE` is this folder, or its id
on the Hub.

```python
from datasets import load_dataset
from transformers import AutoTokenizer

dataset = load_dataset(PLACE, "{name}")
tokenizer = AutoTokenizer.from_pretrained(LOCAL_COPY, subfolder="tokenizers/{name}")
```

`LOCAL_COPY` is this folder, or what `huggingface_hub.snapshot_download(PLACE, repo_type="dataset")` returns."""
# They must follow the files, whatever the user wrote there.
OF_THE_FILES = ("configs", "dataset_info")


def config_entry(name: str, files: dict[str, list[str]]) -> dict[str, Any]:
    """Each shard is named for its content, so that new rows change the metadata that keys the stock cache."""
    return {"config_name": name, "data_files": [{"split": split, "path": paths} for split, paths in files.items()]}


def _title(corpora: Corpora) -> str:
    titles = [entry["given"]["title"] for entry in corpora.values() if "title" in entry.get("given", ())]
    return " ".join(titles[-1].split()) if titles else ", ".join(corpora)


def _metadata(corpora: Corpora, locate: Callable[[str], Path]) -> dict[str, Any]:
    entries = list(corpora.values())
    licences = sorted({entry["licence"] or "unknown" for entry in entries})
    configs = {name: files for entry in entries for name, files in entry["configs"].items()}
    metadata = DatasetCardData(
        pretty_name=_title(corpora),
        language=sorted({code for entry in entries for code in entry["languages"]}) or None,
        license=licences if len(licences) > 1 else entries[0]["licence"],
        license_name=next(filter(None, (entry.get("licence_name") for entry in entries)), None),
        task_categories=sorted({entry["task"] for entry in entries}),
        size_categories=[size_category(sum(entry["rows"] for entry in entries))],
        configs=[config_entry(name, files) for name, files in configs.items()],
    )
    found = {name: {split: [*map(locate, paths)] for split, paths in files.items()} for name, files in configs.items()}
    whole = {
        name: files
        for name, files in found.items()
        if all(path.is_file() for paths in files.values() for path in paths)
    }
    DatasetInfosDict({name: _info(name, files) for name, files in whole.items()}).to_dataset_card_data(metadata)
    return dict(metadata.to_dict())


def _info(name: str, files: dict[str, list[Path]]) -> DatasetInfo:
    splits = SplitDict()
    for split, paths in files.items():
        footers = list(map(pyarrow.parquet.read_metadata, paths))
        size = sum(
            footer.row_group(group).total_byte_size for footer in footers for group in range(footer.num_row_groups)
        )
        splits.add(SplitInfo(split, size, sum(footer.num_rows for footer in footers)))
    features = Features.from_arrow_schema(pyarrow.parquet.read_schema(paths[0]))
    return DatasetInfo(features=features, splits=splits, config_name=name)


def readme(corpora: Corpora, locate: Callable[[str], Path]) -> str:
    parts = [f"# {plain_prose(_title(corpora))}", USAGE.format(name=next(iter(corpora)))]
    parts += [entry["section"] for entry in corpora.values()]
    return card_text(DatasetCardData(**_metadata(corpora, locate)), "\n\n".join(parts))


def merged_readme(path: Path, earlier: Corpora, corpora: Corpora, locate: Callable[[str], Path]) -> str:
    """The user's card, in which whatever is still as we wrote it is brought up to date."""
    try:
        card = DatasetCard(path.read_text(encoding="utf-8-sig"))
    except (yaml.YAMLError, ValueError) as error:
        raise ValueError(f"The metadata at the top of {path} cannot be read. Fix or delete it. {error}") from None
    theirs, old, new = card.data.to_dict(), _metadata(earlier, locate), _metadata(corpora, locate)
    theirs |= {
        key: value for key, value in new.items() if key in OF_THE_FILES or theirs.get(key) in (None, old.get(key))
    }
    old_title, new_title = (f"# {plain_prose(_title(side))}\n" for side in (earlier, corpora))
    body = card.text.replace(old_title, new_title, 1).strip()
    for name, entry in corpora.items():
        if name not in earlier:
            body += f"\n\n{entry['section']}"
        elif earlier[name]["section"] in body:
            body = body.replace(earlier[name]["section"], entry["section"])
        elif earlier[name]["section"] != entry["section"]:
            logger.warning(
                "You have edited the section of %s about %s, so it was not updated. Check its figures.", path, name
            )
    return card_text(DatasetCardData(**theirs), body)
