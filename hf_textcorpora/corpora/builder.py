"""The `datasets` builder: finds a config's files, keys the cache, and hands their tables to the writer."""

import inspect
import json
import uuid
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import pyarrow as pa
from datasets import ArrowBasedBuilder, BuilderConfig, DatasetInfo, DownloadConfig, DownloadMode, SplitGenerator
from datasets.builder import Key
from datasets.fingerprint import Hasher
from datasets.utils.py_utils import classproperty

from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.datasets_internals import downloads_folder, leave_unpatched, output_folder, rekey_cache
from hf_textcorpora.core.installation import code_version
from hf_textcorpora.core.tables import BATCH_BYTES, rebatch
from hf_textcorpora.core.threads import in_background
from hf_textcorpora.corpora.errors import CorpusError, WiderLabels
from hf_textcorpora.corpora.own_files import OwnFiles, downloaded, find_files
from hf_textcorpora.corpora.presets import PRESETS, preset_named
from hf_textcorpora.corpora.shapes.shape import Files

BUILDER_ARGUMENTS = set(inspect.signature(ArrowBasedBuilder.__init__).parameters)
COUNTS_PREFIX = "counts-"
leave_unpatched(__name__)


class TextCorpora(ArrowBasedBuilder):
    # Our tables are bounded in bytes, and cutting them into record batches of 1,000 rows only slows later steps.
    DEFAULT_WRITER_BATCH_SIZE = 1 << 20

    @classproperty
    @classmethod
    def builder_configs(cls) -> dict[str, BuilderConfig]:
        """Looked up each time, since a preset may be registered after the first load."""
        return {name: BuilderConfig(name, description=kind.description) for name, kind in PRESETS.items()}

    def __init__(self, config_name: str | None = None, data_files: Any = None, data_dir: Any = None, **kwargs: Any):
        kind = preset_named(config_name)
        given = {name: kwargs.pop(name) for name in list(kwargs) if name not in BUILDER_ARGUMENTS}
        self.preset = kind(given)
        self.own: OwnFiles | None = None
        self.eager = self.fetch_again = False
        self.access = DownloadConfig(token=kwargs.get("token"), storage_options=kwargs.get("storage_options") or {})
        if data_files is None and data_dir is None:
            # These describe the user's files, and could only garble ours.
            self.preset = kind(given | {"encoding": None, "columns": None})
        elif self.preset.options.sample:
            raise ValueError("Pass either sample=True or your own files, not both.")
        else:
            self.own = find_files(data_files, data_dir, self.access, self.preset.shape.languages)
        settings = Hasher.hash((asdict(self.preset.options), kwargs.get("features"), self.own is None, kind.version))
        kwargs.update(config_id=f"{kind.name}-{settings}", hash=self._built_in_key if self.own is None else "unread")
        super().__init__(config_name=config_name, **kwargs)

    def _info(self) -> DatasetInfo:
        preset = self.preset
        features = preset.features(self.own.splits if self.own else None)
        if self.own is not None:
            return DatasetInfo(description=f"Your files, read as {preset.name}.", features=features)
        if preset.options.sample:
            description = f"A small sample in the format of {preset.name}, written for hf_textcorpora."
            return DatasetInfo(description=description, features=features, license="Apache-2.0")
        return DatasetInfo(preset.description, preset.citation, preset.homepage, preset.licence, features)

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
            self.own = downloaded(self.own, replace(self.access, cache_dir=downloads_folder(self)))
            rekey_cache(self, Hasher.hash((_content_key(self.own.splits), self.own.named)))
        try:
            super().download_and_prepare(*args, **kwargs)
        except WiderLabels as wider:
            self.preset.shape.seen_label_type = wider.label_type
            self.info.features = self._info().features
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
            raise ValueError(f"{preset.name} has no such built-in text. Pass your files as data_files= or data_dir=.")
        return [SplitGenerator(split, {"shards": members, "split": split}) for split, members in shards.items()]

    def _fetch(self) -> Files:
        return {
            split: [source.fetch(downloads_folder(self), again=self.fetch_again) for source in sources]
            for split, sources in self.preset.sources().items()
        }

    def _generate_tables(self, shards: list[Any], split: str) -> Iterator[tuple[Key, pa.Table]]:
        counts = Counts()
        tables = rebatch((table for shard in shards for table in self.preset.read(shard, counts)), 4 * BATCH_BYTES)
        # Reading goes on while `datasets` writes. A stream reads no more than it is asked for.
        for number, table in enumerate(in_background(tables, 1) if self.eager else tables):
            yield Key(0, number), table
        subject = f"{self.preset.name}, {split}" + (f", {shards[0].file}" if len(shards) == 1 else "")
        if not self.eager:
            counts.report(split, subject)
        elif counts.totals:
            files, folder = output_folder(self)
            stored = json.dumps([split, subject, counts.totals])
            files.pipe_file(f"{folder}/{COUNTS_PREFIX}{uuid.uuid4().hex}.json", stored.encode())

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
