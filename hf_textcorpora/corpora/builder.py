"""The `datasets` builder: finds a family's files, keys the cache, and hands the family's tables to the writer."""

import inspect
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, ClassVar

import pyarrow as pa
from datasets import ArrowBasedBuilder, BuilderConfig, DatasetInfo, DownloadConfig, DownloadMode, SplitGenerator
from datasets.builder import Key
from datasets.fingerprint import Hasher

from hf_textcorpora.background import in_background
from hf_textcorpora.corpora.errors import CorpusError, WiderLabels
from hf_textcorpora.corpora.families import FAMILIES, family_named
from hf_textcorpora.corpora.family import Files
from hf_textcorpora.corpora.own_files import OwnFiles, downloaded, find_files
from hf_textcorpora.datasets_internals import downloads_folder, leave_unpatched, rekey_cache
from hf_textcorpora.installation import code_version
from hf_textcorpora.tables import BATCH_BYTES, rebatch
from hf_textcorpora.tally import Tally

BUILDER_ARGUMENTS = set(inspect.signature(ArrowBasedBuilder.__init__).parameters)
leave_unpatched(__name__)


class TextCorpora(ArrowBasedBuilder):
    BUILDER_CONFIGS: ClassVar = [BuilderConfig(name, description=kind.description) for name, kind in FAMILIES.items()]
    # Our tables are bounded in bytes, and cutting them into record batches of 1,000 rows only slows later steps.
    DEFAULT_WRITER_BATCH_SIZE = 1 << 20

    def __init__(self, config_name: str | None = None, data_files: Any = None, data_dir: Any = None, **kwargs: Any):
        kind = family_named(config_name)
        given = {name: kwargs.pop(name) for name in list(kwargs) if name not in BUILDER_ARGUMENTS}
        known = kind.option_names()
        if unknown := [name for name in given if name not in known]:
            raise ValueError(f"{kind.name} has no option {unknown[0]!r}. Its options are: {', '.join(known)}.")
        options = kind.options_class(**{name: value for name, value in given.items() if value is not None})
        self.own: OwnFiles | None = None
        self.eager = self.fetch_again = False
        self.access = DownloadConfig(token=kwargs.get("token"), storage_options=kwargs.get("storage_options") or {})
        if data_files is None and data_dir is None:
            # These two describe the user's files, and could only garble ours.
            self.family = kind(replace(options, encoding="utf-8", columns={}))
        elif options.sample:
            raise ValueError("Pass either sample=True or your own files, not both.")
        else:
            self.family = kind(options)
            self.own = find_files(data_files, data_dir, self.access, self.family.file_languages)
        settings = Hasher.hash((asdict(self.family.options), kwargs.get("features"), self.own is None))
        kwargs.update(config_id=f"{kind.name}-{settings}", hash=self._built_in_key if self.own is None else "unread")
        super().__init__(config_name=config_name, **kwargs)

    def _info(self) -> DatasetInfo:
        family = self.family
        features = family.features(self.own.splits if self.own else None)
        if self.own is not None:
            return DatasetInfo(description=f"Your files, read as {family.name}.", features=features)
        if family.options.sample:
            description = f"A small sample in the format of {family.name}, written for hf_textcorpora."
            return DatasetInfo(description=description, features=features, license="Apache-2.0")
        return DatasetInfo(family.description, family.citation, family.homepage, family.licence, features)

    @cached_property
    def _built_in_key(self) -> str:
        if self.family.options.sample:
            return _content_key(self.family.sample_files())
        sums = {split: [source.sha256 for source in sources] for split, sources in self.family.sources().items()}
        return str(Hasher.hash((code_version(), sums)))

    def download_and_prepare(self, *args: Any, **kwargs: Any) -> None:
        self.eager = True
        self.fetch_again = kwargs.get("download_mode") == DownloadMode.FORCE_REDOWNLOAD
        if self.own is not None:
            # Only now is it known that this is no stream, which must not read its files in advance.
            self.own = downloaded(self.own, replace(self.access, cache_dir=downloads_folder(self)))
            rekey_cache(self, Hasher.hash((_content_key(self.own.splits), self.own.named)))
        try:
            super().download_and_prepare(*args, **kwargs)
        except WiderLabels as wider:
            self.family.seen_label_type = wider.label_type
            self.info.features = self._info().features
            self.download_and_prepare(*args, **kwargs)

    def _split_generators(self, dl_manager: Any) -> list[SplitGenerator]:
        family = self.family
        if self.own is not None:
            shards = family.shards(self.own.splits, built_in=False, named=self.own.named)
        else:
            files = family.sample_files() if family.options.sample else self._fetch()
            shards = family.shards(files, built_in=True, named=len(files) > 1)
        return [SplitGenerator(split, {"shards": members, "split": split}) for split, members in shards.items()]

    def _fetch(self) -> Files:
        return {
            split: [source.fetch(downloads_folder(self), again=self.fetch_again) for source in sources]
            for split, sources in self.family.sources().items()
        }

    def _generate_tables(self, shards: list[Any], split: str) -> Iterator[tuple[Key, pa.Table]]:
        tally = Tally()
        tables = rebatch((table for shard in shards for table in self.family.read(shard, tally)), 4 * BATCH_BYTES)
        # Reading goes on while `datasets` writes. A stream reads no more than it is asked for.
        for number, table in enumerate(in_background(tables, 1) if self.eager else tables):
            yield Key(0, number), table
        tally.log(f"{self.family.name}, {split}" + (f", {shards[0].file}" if len(shards) == 1 else ""))

    def _prepare_split(self, split_generator: SplitGenerator, **kwargs: Any) -> None:
        super()._prepare_split(split_generator, **kwargs)
        if not split_generator.split_info.num_examples:
            file = split_generator.gen_kwargs["shards"][0].file
            raise CorpusError(
                f"The {split_generator.name} split has no rows: {file} is empty or all of it was skipped."
            )


def _content_key(files: Files) -> str:
    """Names count too, since they tell a file's format and a book's title."""
    lines = [f"{split} {file.basename} {file.content_hash()}" for split, members in files.items() for file in members]
    return str(Hasher.hash("\n".join([code_version(), *lines])))
