"""`export`: Parquet shards, tokenizers and one card, for programs that never import this package."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

import pyarrow.parquet

from hf_textcorpora.corpora.families import family_named
from hf_textcorpora.folders import file_hash, staged
from hf_textcorpora.jobs.corpus import Corpus
from hf_textcorpora.jobs.plan import Plan
from hf_textcorpora.publishing.export_card import describe, readme
from hf_textcorpora.publishing.reporting import report
from hf_textcorpora.steps.apply import apply
from hf_textcorpora.steps.tokenizing import NotCovered
from hf_textcorpora.tables import tables_of
from hf_textcorpora.tally import logger

ROW_GROUP_BYTES, SHARD_BYTES = 16 << 20, 500 << 20
IDS_SUFFIX = "_tokenized"


def export(
    folder: str | os.PathLike[str],
    names: Sequence[str] | str,
    *,
    tokenizer: Any = None,
    tokenized: bool = False,
    config_name: str | None = None,
    **load_options: Any,
) -> Path:
    """Adds these corpora to `folder`, in place of any that it has under the same names."""
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    if not names:
        raise ValueError("export needs the name of at least one corpus.")
    for name in names:
        family_named(name)
    if config_name is not None and (len(names) > 1 or not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", config_name, re.A)):
        raise ValueError("config_name names one corpus, with letters, digits, '_', '.' and '-'.")
    with staged(folder, "export") as staging:
        corpora = staging.details
        for name in names:
            corpus = Corpus.load(name, **load_options)
            corpora[config_name or name] = _stage(staging.path, config_name or name, corpus, tokenizer, tokenized)
        configs = [config.lower() for entry in corpora.values() for config in entry["configs"]]
        if len(set(configs)) < len(configs):
            raise ValueError(f"Two corpora would share a config's name: {sorted(configs)}. Pass another config_name.")
        (staging.path / "README.md").write_text(readme(corpora), encoding="utf-8", newline="\n")
        replaced = {config_name or name for name in names}
        staging.keeps = lambda path: "/" in path and path.split("/")[1] not in replaced
    return Path(folder)


def _stage(root: Path, name: str, corpus: Corpus, choice: Any, tokenized: bool) -> dict[str, Any]:
    tokenizer, splits = corpus.tokenizer(choice), corpus.splits
    configs = {name: splits}
    if tokenized:
        step = Plan(
            corpus.family, tokenizer, corpus.family.task, None, on_unknown=corpus.on_unknown(choice)
        ).tokenizing()
        configs[name + IDS_SUFFIX] = {split: apply(rows, step) for split, rows in splits.items()}
    try:
        figures = report(splits, tokenizer)
        tokenizer.save_pretrained(root / "tokenizers" / name)
    except NotCovered as error:
        if tokenized or choice is not None:
            raise
        logger.warning("%s is exported without a tokenizer. %s", name, error)
        figures = report(splits)
    files = {
        config: {
            split: list(_write_shards(rows, root, f"data/{name}/{config}-{split}")) for split, rows in data.items()
        }
        for config, data in configs.items()
    }
    return describe(corpus, name, figures, name + IDS_SUFFIX if tokenized else None) | {"configs": files}


def _write_shards(rows: Any, root: Path, stem: str) -> Iterator[str]:
    """Yields each shard's path within the export."""
    schema, tables = rows.features.arrow_schema, tables_of(rows, ROW_GROUP_BYTES)
    partial = root / f"{stem}.partial"
    partial.parent.mkdir(parents=True, exist_ok=True)
    # `zip` takes the first table of each shard, and the inner loop the rest.
    for number, first in zip(count(), tables):
        with pyarrow.parquet.ParquetWriter(partial, schema, write_statistics=False) as writer:
            size = 0
            for table in chain([first], tables):
                writer.write_table(table)
                if (size := size + table.nbytes) >= SHARD_BYTES:
                    break
        path = f"{stem}-{number:05}-{file_hash(partial)[:12]}.parquet"
        partial.rename(root / path)
        yield path


def is_shard_of(path: str, names: Collection[str]) -> bool:
    match = re.fullmatch(r"data/([^/]+)/[^/]+-\d{5}-[0-9a-f]{12}\.parquet", path)
    return match is not None and match[1] in names
