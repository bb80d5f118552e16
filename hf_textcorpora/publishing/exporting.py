"""`export`: Parquet shards, tokenizers and one card, for programs that never import this package."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

import pyarrow.parquet
from datasets import IterableDataset

from hf_textcorpora.core.arguments import as_names
from hf_textcorpora.core.counts import CountsBySplit, logger, recording
from hf_textcorpora.core.folders import Manifest, Staging, staged
from hf_textcorpora.core.hashing import file_hash
from hf_textcorpora.core.tables import schema_of, tables_of
from hf_textcorpora.corpora.own_files import check_split_name
from hf_textcorpora.corpora.presets import preset_named
from hf_textcorpora.jobs.cleaning import Cleaning
from hf_textcorpora.jobs.corpus import Corpus, Source, TokenizerChoice, as_splits
from hf_textcorpora.publishing.export_card import CardFields, describe
from hf_textcorpora.publishing.readme import merged_readme, readme
from hf_textcorpora.publishing.reporting import report
from hf_textcorpora.steps.apply import apply
from hf_textcorpora.steps.pipeline import StepLike
from hf_textcorpora.steps.tokenizing import NotCovered

ROW_GROUP_BYTES, SHARD_BYTES = 16 << 20, 500 << 20
IDS_SUFFIX, CARD = "_tokenized", "README.md"


def export(
    folder: str | os.PathLike[str],
    source: Source | Sequence[str],
    *,
    steps: Sequence[StepLike] = (),
    tokenizer: TokenizerChoice = None,
    tokenized: bool = False,
    config_name: str | None = None,
    cache_key: str | None = None,
    title: str | None = None,
    description: str | None = None,
    license: str | None = None,
    languages: Sequence[str] | None = None,
    origin: str | None = None,
    citation: str | None = None,
    **options: object,
) -> Path:
    """Write Parquet files, tokenizers and a dataset card that `datasets` can read alone. Returns the folder.

    Args:
        folder: A new folder, or an earlier export. Configs with the same names are replaced, and others are kept.
        source: One or more config names, or a dataset or stream as for `prepare`.
        steps: Steps or functions to run on the text first.
        tokenizer: A built-in name, a path, a Hub id, a tokenizer object, or "train".
        tokenized: If True, add a config `NAME_tokenized` with the token ids of each text.
        config_name: The name to export a single source under. For a dataset, the default is "default".
        cache_key: A version name for your own `steps`. Without it, they run every time.
        title: The title of the card. A later export keeps this and the next five fields unless it sets them again.
        description: A description of the text.
        license: The Hub's id for the licence, such as "cc-by-4.0", or the name of any other licence.
        languages: The language codes. For translation pairs, these are also the source and the target.
        origin: Where the text came from.
        citation: How to cite the data, usually in BibTeX.
        **options: The cleaning options of `prepare`, the options of `load_dataset` for a config name, or `columns` for
            a dataset.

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
    cleaning, languages = Cleaning.taken_from(options), None if languages is None else as_names(languages)
    given = {
        field: value
        for field, value in vars(CardFields(title, description, license, languages, origin, citation)).items()
        if value is not None
    }
    with staged(folder, "export") as staging:
        corpora, earlier, written = staging.details, dict(staging.details), set()
        for name, member in sources.items():
            with recording() as counts:
                paired = {"languages": languages} if languages and _has_pairs(member, languages, options) else {}
                corpus = Corpus.of(member, steps, cache_key, **options, **paired)
                corpus = cleaning.after_hold_out(cleaning.before_hold_out(corpus))
            if config_name is None and corpus.preset and corpus.preset.tokenizer and not corpus.preset.usual_tokenizer:
                # The config is named for other languages than these rows have.
                name = re.sub(r"[^\w-]", "", "_".join(corpus.shape.languages), flags=re.A)
            fields = CardFields(**earlier.get(name, {}).get("given", {}) | given)
            corpora[name] = _stage(staging.path, name, corpus, tokenizer, tokenized, fields, counts)
            written.add(name)
        configs = [config.lower() for entry in corpora.values() for config in entry["configs"]]
        if len(set(configs)) < len(configs):
            raise ValueError(f"Two corpora would share a config's name: {sorted(configs)}. Pass another config_name.")
        _write_card(staging, Path(folder).expanduser(), earlier)
        staging.keeps = lambda path: "/" in path and path.split("/")[1] not in written
    return Path(folder)


def _has_pairs(source: Any, languages: Sequence[str], options: Mapping[str, Any]) -> bool:
    """Whether `languages` also says how to read the source."""
    if isinstance(source, str):
        return "languages" in preset_named(source).option_names()
    names = schema_of(next(iter(source.values())) if isinstance(source, Mapping) else source).names
    return "translation" in names or {*languages} <= {*names, *(options.get("columns") or ())}


def _write_card(staging: Staging, folder: Path, earlier: dict[str, Any]) -> None:
    def locate(name: str) -> Path:
        return staging.path / name if (staging.path / name).exists() else folder / name

    theirs, ours, manifest = folder / CARD, staging.path / CARD, Manifest.read(folder, "export")
    ours.write_text(readme(staging.details, locate), encoding="utf-8", newline="\n")
    if manifest and theirs.is_file() and file_hash(theirs) not in manifest.files.get(CARD, ()):
        staging.merged[CARD] = file_hash(ours)
        ours.write_text(merged_readme(theirs, earlier, staging.details, locate), encoding="utf-8", newline="\n")


def _stage(
    root: Path,
    name: str,
    corpus: Corpus,
    choice: TokenizerChoice,
    tokenized: bool,
    fields: CardFields,
    counts: CountsBySplit,
) -> dict[str, Any]:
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
    files: dict[str, dict[str, list[str]]] = {config: {} for config in configs}
    for config, data in configs.items():
        for split, rows in data.items():
            with recording() as streamed:
                files[config][split] = list(_write_shards(rows, root, f"data/{name}/{config}-{split}"))
            if config == name and isinstance(rows, IterableDataset):
                counts[split] = sum(streamed.values(), Counter())
    entry: dict[str, Any] = describe(corpus, name, fields, figures, {split: counts[split] for split in splits}) | {
        "configs": files
    }
    if tokenized:
        entry["section"] += f"\n\n### Token ids\n\nThe config `{name}{IDS_SUFFIX}` has the same rows as token ids."
    if entry["licence"] is None:
        logger.warning("The card names no licence for %s. To set one, pass license=.", name)
    return entry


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
