"""The `datasets` builder: finds a config's files, keys the cache, and hands their tables to the writer."""

import inspect
import json
import os
import uuid
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cache, cached_property
from typing import Any

import datasets.config
import pyarrow as pa
from datasets import ArrowBasedBuilder, BuilderConfig, DatasetInfo, DownloadConfig, DownloadMode, SplitGenerator
from datasets.builder import Key
from datasets.fingerprint import Hasher
from datasets.utils.py_utils import classproperty

from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.datasets_internals import leave_unpatched, output_folder, rekey_cache
from hf_textcorpora.core.hashing import file_hash
from hf_textcorpora.core.installation import code_version
from hf_textcorpora.core.tables import BATCH_BYTES, rebatch
from hf_textcorpora.core.threads import in_background
from hf_textcorpora.corpora.errors import CorpusError, WiderColumns
from hf_textcorpora.corpora.own_files import OwnFiles, find_files, on_disk
from hf_textcorpora.corpora.presets import PRESETS, preset_named
from hf_textcorpora.corpora.shapes.shape import Files

BUILDER_ARGUMENTS = set(inspect.signature(ArrowBasedBuilder.__init__).parameters)
COUNTS_PREFIX = "counts-"
FILE_OPTIONS = {"encoding", "columns", "format", "field", "turn_separator"}
leave_unpatched(__name__)


class TextCorpora(ArrowBasedBuilder):
    # Our tables are bounded in bytes, and cutting them into record batches of 1,000 rows only slows later steps.
    DEFAULT_WRITER_BATCH_SIZE = 1 << 20

    @classproperty
    @classmethod
    def builder_configs(cls) -> dict[str, BuilderConfig]:
        """Looked up each time, since a preset may be registered after the first load."""
        return {name: BuilderConfig(name, description=kind.description) for name, kind in PRESETS.items()}

    def __init__(
        self,
        config_name: str | None = None,
        data_files: Any = None,
        data_dir: Any = None,
        download_config: DownloadConfig | None = None,
        **kwargs: Any,
    ) -> None:
        kind = preset_named(config_name)
        given = {name: kwargs.pop(name) for name in list(kwargs) if name not in BUILDER_ARGUMENTS}
        self.preset = kind(given)
        self.own: OwnFiles | None = None
        self.eager = self.fetch_again = False
        self.access = _with_downloads_folder(download_config or DownloadConfig(), kwargs.get("cache_dir"))
        self.given_features = kwargs.get("features")
        if data_files is None and data_dir is None:
            # These describe the user's files, and could only garble ours.
            self.preset = kind(given | dict.fromkeys(given.keys() & FILE_OPTIONS))
        elif self.preset.options.sample:
            raise ValueError("Pass either sample=True or your own files, not both.")
        else:
            self.own = find_files(data_files, data_dir, self.preset.shape, self.access)
            self.own.left_out.report("train", kind.name)
        settings = Hasher.hash((asdict(self.preset.options), kwargs.get("features"), self.own is None, kind.version))
        kwargs.update(config_id=f"{kind.name}-{settings}", hash=self._built_in_key if self.own is None else "unread")
        super().__init__(config_name=config_name, **kwargs)

    def _info(self) -> DatasetInfo:
        preset = self.preset
        # Remote files are not looked at until it is known whether they are to be fetched or streamed.
        features = preset.features({} if self._has_remote_files else self.own.splits if self.own else None)
        if self.own is not None:
            return DatasetInfo(description=f"Your files, read as {preset.name}.", features=features)
        if preset.options.sample:
            description = f"A small sample in the format of {preset.name}, written for hf_textcorpora."
            return DatasetInfo(description=description, features=features, license="Apache-2.0")
        return DatasetInfo(preset.description, preset.citation, preset.homepage, preset.licence, features)

    @property
    def _has_remote_files(self) -> bool:
        return self.own is not None and any(
            file.download_config for files in self.own.splits.values() for file in files
        )

    def _look_at_files(self) -> None:
        if self.own is not None:
            self.info.features = self.given_features or self.preset.features(self.own.splits)

    def as_streaming_dataset(self, *args: Any, **kwargs: Any) -> Any:
        if self._has_remote_files:
            self._look_at_files()
        return super().as_streaming_dataset(*args, **kwargs)

    @cached_property
    def _built_in_key(self) -> str:
        if self.preset.options.sample:
            return _content_key(self.preset.sample_files())
        sums = {split: [source.sha256 for source in sources] for split, sources in self.preset.sources().items()}
        return str(Hasher.hash((code_version(), sums)))

    def download_and_prepare(self, *args: Any, **kwargs: Any) -> None:
        self.eager = True
        self.fetch_again = kwargs.get("download_mode") == DownloadMode.FORCE_REDOWNLOAD
        if self.own is not None:
            # Only now is it known that this is no stream, which must not read its files in advance.
            was_remote, self.own = self._has_remote_files, on_disk(self.own, self.access)
            if was_remote:
                self._look_at_files()
            rekey_cache(self, Hasher.hash((_content_key(self.own.splits), self.own.named)))
        try:
            super().download_and_prepare(*args, **kwargs)
        except WiderColumns as needed:
            self.preset.shape.widen(needed)
            self._look_at_files()
            self.download_and_prepare(*args, **kwargs)
        else:
            self._report_stored_counts()

    def _report_stored_counts(self) -> None:
        """They lie beside the rows, so that those of other processes and of an earlier load are reported too."""
        files, folder = output_folder(self)
        by_split: dict[tuple[str, str], Counts] = {}
        for path in sorted(files.ls(folder, detail=False)):
            if path.rpartition("/")[2].startswith(COUNTS_PREFIX):
                split, subject, totals = json.loads(files.cat_file(path))
                by_split.setdefault((split, subject), Counts()).totals.update(totals)
        for (split, subject), counts in sorted(by_split.items()):
            counts.report(split, subject)

    def _split_generators(self, dl_manager: Any) -> list[SplitGenerator]:
        preset = self.preset
        if self.own is not None:
            shards = preset.own_shards(self.own.splits, named=self.own.named)
        else:
            shards = preset.built_in_shards(preset.sample_files() if preset.options.sample else self._fetch())
        if not shards:
            raise ValueError(f"{preset.name} has no built-in text. Pass your files as data_files= or data_dir=.")
        return [SplitGenerator(split, {"shards": members, "split": split}) for split, members in shards.items()]

    def _fetch(self) -> Files:
        return {
            split: [source.fetch(str(self.access.cache_dir), again=self.fetch_again) for source in sources]
            for split, sources in self.preset.sources().items()
        }

    def _generate_tables(self, shards: list[Any], split: str) -> Iterator[tuple[Key, pa.Table]]:
        counts = Counts()
        tables = rebatch((table for shard in shards for table in self._read(shard, counts)), 4 * BATCH_BYTES)
        # Reading goes on while `datasets` writes. A stream reads no more than it is asked for.
        for number, table in enumerate(in_background(tables, 1) if self.eager else tables):
            # Small files would each make a record batch of their own, which slows every later read.
            yield Key(0, number), table.combine_chunks() if table.column(0).num_chunks > 8 else table
        subject = f"{self.preset.name}, {split}" + (f", {shards[0].file}" if len(shards) == 1 else "")
        if not self.eager:
            counts.report(split, subject)
        elif counts.totals:
            files, folder = output_folder(self)
            stored = json.dumps([split, subject, counts.totals])
            files.pipe_file(f"{folder}/{COUNTS_PREFIX}{uuid.uuid4().hex}.json", stored.encode())

    def _read(self, shard: Any, counts: Counts) -> Iterator[pa.Table]:
        rows, counted = 0, counts.totals.total()
        for table in self.preset.read(shard, counts):
            rows += len(table)
            yield table
        counts.add("files with no rows", not rows and shard.part is None and counts.totals.total() == counted)

    def _prepare_split(self, split_generator: SplitGenerator, **kwargs: Any) -> None:
        super()._prepare_split(split_generator, **kwargs)
        if not split_generator.split_info.num_examples:
            file = split_generator.gen_kwargs["shards"][0].file
            raise CorpusError(
                f"The {split_generator.name} split has no rows: {file} is empty or all of it was skipped."
            )


def _with_downloads_folder(config: DownloadConfig, cache_dir: Any) -> DownloadConfig:
    """The folder that `datasets` would use. It is needed before the builder has worked that out."""
    usual = (
        os.path.join(os.path.expanduser(cache_dir), datasets.config.DOWNLOADED_DATASETS_DIR)
        if cache_dir
        else datasets.config.DOWNLOADED_DATASETS_PATH
    )
    return replace(config, cache_dir=str(config.cache_dir or usual))


def _content_key(files: Files) -> str:
    """Of the bytes as stored, so that nothing is unpacked to find a cached result.

    Names count too, since they tell a file's format, its partner and a book's title.
    """
    hash_of = cache(file_hash)
    lines = [
        f"{split} {file.member or file.basename} {file.named} {hash_of(file.location)}"
        for split, members in files.items()
        for file in members
    ]
    return str(Hasher.hash_bytes("\n".join([code_version(), *lines]).encode(errors="backslashreplace")))
