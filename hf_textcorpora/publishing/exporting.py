"""`export`: Parquet shards, tokenizers and one card, for programs that never import this package."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

import pyarrow.parquet

from hf_textcorpora.core.arguments import as_names
from hf_textcorpora.core.counts import logger
from hf_textcorpora.core.folders import staged
from hf_textcorpora.core.hashing import file_hash
from hf_textcorpora.core.tables import schema_of, tables_of
from hf_textcorpora.corpora.own_files import check_split_name
from hf_textcorpora.corpora.presets import preset_named
from hf_textcorpora.jobs.corpus import Corpus, Source, TokenizerChoice, as_splits
from hf_textcorpora.publishing.export_card import describe, readme
from hf_textcorpora.publishing.reporting import report
from hf_textcorpora.steps.apply import apply
from hf_textcorpora.steps.pipeline import StepLike
from hf_textcorpora.steps.tokenizing import NotCovered

ROW_GROUP_BYTES, SHARD_BYTES = 16 << 20, 500 << 20
IDS_SUFFIX = "_tokenized"


def export(
    folder: str | os.PathLike[str],
    source: Source | Sequence[str],
    *,
    steps: Sequence[StepLike] = (),
    tokenizer: TokenizerChoice = None,
    tokenized: bool = False,
    config_name: str | None = None,
    cache_key: str | None = None,
    **options: object,
) -> Path:
    """Write Parquet shards, tokenizers and a card, which stock `datasets` reads. Returns the folder.

    Args:
        folder: A new folder, or an earlier export. Configs of the same names are replaced, and others stay.
        source: The names of one or more configs, or a dataset or stream as `prepare` takes it.
        steps: Steps or functions to run on the text first.
        tokenizer: As for `prepare`.
        tokenized: Whether to add a config `NAME_tokenized`, with a row of ids for each text.
        config_name: The name to export one source under. That of a dataset is "default" otherwise.
        cache_key: The version of your own `steps`, which otherwise run each time.
        **options: Those of `load_dataset` for a config's name, or `columns` and `languages` for a dataset.

    Example:
        >>> export("exported", "ptb", sample=True).name
        'exported'
    """
    sources: dict[str, Any] = {"default": source}
    if isinstance(source, str | list | tuple):
        sources = {preset_named(name).name: name for name in as_names(source)}
    if not sources:
        raise ValueError("export needs the name of at least one corpus.")
    if config_name is not None:
        if len(sources) > 1 or not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", config_name, re.A):
            raise ValueError("config_name names one corpus, with letters, digits, '_', '.' and '-'.")
        sources = dict.fromkeys([config_name], *sources.values())
    with staged(folder, "export") as staging:
        corpora = staging.details
        for name, member in sources.items():
            corpus = Corpus.of(member, steps, cache_key, **options)
            corpora[name] = _stage(staging.path, name, corpus, tokenizer, tokenized)
        configs = [config.lower() for entry in corpora.values() for config in entry["configs"]]
        if len(set(configs)) < len(configs):
            raise ValueError(f"Two corpora would share a config's name: {sorted(configs)}. Pass another config_name.")
        (staging.path / "README.md").write_text(readme(corpora), encoding="utf-8", newline="\n")
        staging.keeps = lambda path: "/" in path and path.split("/")[1] not in sources
    return Path(folder)


def _stage(root: Path, name: str, corpus: Corpus, choice: TokenizerChoice, tokenized: bool) -> dict[str, Any]:
    splits, columns = corpus.splits, corpus.shape.text_columns
    for split in splits:
        check_split_name(split)
    tokenizer = corpus.tokenizer(choice)
    configs = {name: splits}
    if tokenized:
        task = corpus.task()(
            shape=corpus.shape, tokenizer=tokenizer, max_length=None, on_unknown=corpus.on_unknown(choice)
        )
        configs[name + IDS_SUFFIX] = apply(as_splits(splits), *task.steps(training=False))
        tokenizer = task.tokenizer
    texts = corpus.as_text(as_splits(splits))
    try:
        figures = report(texts, tokenizer, columns=columns)
        tokenizer.save_pretrained(root / "tokenizers" / name)
    except NotCovered as error:
        if tokenized or choice is not None:
            raise
        logger.warning("%s is exported without a tokenizer. %s", name, error)
        figures = report(texts, columns=columns)
    if empty := [split for split, found in figures.items() if not found["rows"]]:
        raise ValueError(f"The {empty[0]} split of {name} has no rows, and `datasets` could not read its export.")
    files = {
        config: {
            split: list(_write_shards(rows, root, f"data/{name}/{config}-{split}")) for split, rows in data.items()
        }
        for config, data in configs.items()
    }
    return describe(corpus, name, figures, name + IDS_SUFFIX if tokenized else None) | {"configs": files}


def _write_shards(rows: Any, root: Path, stem: str) -> Iterator[str]:
    """Yields each shard's path within the export."""
    schema, tables = schema_of(rows), tables_of(rows, ROW_GROUP_BYTES)
    partial = root / f"{stem}.partial"
    partial.parent.mkdir(parents=True, exist_ok=True)
    # `zip` takes the first table of each shard, and the inner loop the rest.
    for number, first in zip(count(), tables):
        with pyarrow.parquet.ParquetWriter(partial, schema, write_statistics=False) as writer:
            size = 0
            for table in chain([first], tables):
                writer.write_table(table if table.schema == schema else table.cast(schema))
                if (size := size + table.nbytes) >= SHARD_BYTES:
                    break
        path = f"{stem}-{number:05}-{file_hash(partial)[:12]}.parquet"
        partial.rename(root / path)
        yield path


def is_shard_of(path: str, names: Collection[str]) -> bool:
    match = re.fullmatch(r"data/([^/]+)/[^/]+-\d{5}-[0-9a-f]{12}\.parquet", path)
    return match is not None and match[1] in names
