"""From `data_files` and `data_dir` to the files of each split."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

from datasets import DownloadConfig
from datasets.data_files import resolve_pattern
from datasets.utils.file_utils import is_remote_url

from hf_textcorpora.core.arguments import as_names
from hf_textcorpora.core.counts import Counts, logger
from hf_textcorpora.core.strings import printable
from hf_textcorpora.corpora.archives import is_archive, members_of
from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.remote import fetch_anew, with_retries, without_secrets
from hf_textcorpora.corpora.shapes.shape import Files, Shape
from hf_textcorpora.corpora.splits import SPLIT_WORDS, Found, has_data_suffix, named_splits

# What operating systems and editors leave in a folder.
LITTER = re.compile(r"^(\.|~\$|(__MACOSX|__pycache__|thumbs\.db|desktop\.ini|_SUCCESS)$)|~$", re.IGNORECASE)
ABOUT_THE_DATA = re.compile(r"_?(readme|licen[cs]e|copying|_about|dataset_(infos?|dict))(\.|$)", re.IGNORECASE)
NAMES_LOGGED = 4


@dataclass(frozen=True)
class OwnFiles:
    splits: Files
    # False where the files fell into `train` because nothing said otherwise.
    named: bool
    left_out: Counts


def check_split_name(split: object) -> None:
    if not re.fullmatch(r"\w+(\.\w+)*", str(split)):
        raise ValueError(f"The split name {split!r} may hold only letters, digits and '_'.")


def find_files(data_files: Any, data_dir: Any, shape: Shape, config: DownloadConfig) -> OwnFiles:
    """A dict decides the splits, and a file that is named is train. In a folder, an archive or a glob, names decide."""
    finder, fields = _Finder(shape, config), shape.options.field
    base = os.getcwd() if data_dir is None else _location(data_dir, os.getcwd())
    if isinstance(data_files, Mapping):
        splits = {str(split): [file for file, _ in finder.matching(names, base)] for split, names in data_files.items()}
    else:
        found = finder.in_folder(base) if data_files is None else finder.matching(data_files, base)
        splits = finder.by_names(found)
    if isinstance(fields, Mapping):
        if list(splits) != ["train"]:
            raise ValueError(
                "field= defines the splits here, so the files must not define any. Pass the files as a list."
            )
        splits = {str(split): _with_fields(splits["train"], names) for split, names in fields.items()}
    elif fields is not None:
        splits = {split: _with_fields(files, fields) for split, files in splits.items()}
    for split in splits:
        check_split_name(split)
    return OwnFiles(splits, isinstance(data_files, Mapping) or list(splits) != ["train"], finder.left_out)


def _with_fields(files: list[InputFile], fields: str | Iterable[str]) -> list[InputFile]:
    """A file of a kind that has fields is read once for each."""
    return [
        replace(file, declared_field=name)
        for file in files
        for name in (as_names(fields) if file.format in ("json", "xlsx") else as_names(fields)[:1])
    ]


def on_disk(own: OwnFiles, config: DownloadConfig) -> OwnFiles:
    """The same files on the local disk, where they must now stay as they are."""
    urls = {file.location for files in own.splits.values() for file in files if file.download_config}
    copies = {url: fetch_anew(url, config) for url in sorted(urls)}
    splits = {
        split: [
            (
                replace(file, location=copies[file.location], download_config=None) if file.download_config else file
            ).stamped()
            for file in files
        ]
        for split, files in own.splits.items()
    }
    return replace(own, splits=splits)


def _location(name: Any, base: str) -> str:
    name = os.path.expanduser(os.fspath(name))
    if is_remote_url(name):
        return name
    return f"{base.rstrip('/')}/{name}" if is_remote_url(base) else os.path.normpath(os.path.join(base, name))


def _natural_order(found: Found) -> list[Any]:
    """`chunk2` before `chunk10`."""
    parts = re.split(r"([0-9]+)", found.file.member or found.file.name)
    return [(int(part), part) if index % 2 else part for index, part in enumerate(parts)]


@dataclass
class _Finder:
    shape: Shape
    config: DownloadConfig
    left_out: Counts = field(default_factory=Counts)

    def matching(self, names: Any, base: str) -> list[Found]:
        found: list[Found] = []
        for name in [names] if isinstance(names, str | os.PathLike) else names:
            location = _location(name, base)
            if os.path.isdir(location):
                found += self.in_folder(location)
            # A file that exists is meant as it is, even with brackets in its name.
            elif os.path.isfile(location) or (is_remote_url(location) and "*" not in location.partition("?")[0]):
                found += self._unpacked(Found(self._file(location, named=True)))
            else:
                found += self._data_among(self._glob(location), any_suffix=True)
        if not found:
            raise FileNotFoundError(f"data_files={without_secrets(repr(names))} names no data file.")
        return found

    def in_folder(self, folder: str) -> list[Found]:
        if is_remote_url(folder):
            found = self._glob(f"{folder.rstrip('/')}/**")
        elif os.path.isdir(folder):
            found = list(self._walk(folder, (), {os.path.realpath(folder)}))
        else:
            raise FileNotFoundError(f"{folder} is not a folder. Pass a single file as data_files.")
        if not (found := self._data_among(found)):
            raise FileNotFoundError(
                f"{without_secrets(folder)} holds no data file with a known extension. "
                f"List the files in data_files, or pass format=."
            )
        return found

    def by_names(self, found: list[Found]) -> Files:
        named = named_splits(found, self.shape.file_role, self.shape.languages)
        if self.shape.file_role == "document":
            if "train" not in named:
                if suspects := [entry.file for entry, split in zip(found, named, strict=True) if split]:
                    logger.warning(
                        "No top-level file or folder is named train, so every file is in the train split, including "
                        "%s. To choose the splits yourself, pass a dict as data_files.",
                        suspects[0],
                    )
                return {"train": [file for file, _ in found]}
            # Beside named splits, a README describes them.
            is_data = [bool(split) or not _is_about(entry.file) for entry, split in zip(found, named, strict=True)]
            found, named = list(compress(found, is_data)), list(compress(named, is_data))
        splits: Files = {split: [] for split in SPLIT_WORDS}
        for (file, _), split in zip(found, named, strict=True):
            splits[split or "train"].append(file)
        splits = {split: files for split, files in splits.items() if files}
        if any(named):
            shown = {entry.file: "/".join([*entry.folders, entry.file.basename]) for entry in found}
            where = (f"{split}: {_some([shown[file] for file in files])}" for split, files in splits.items())
            logger.warning(
                "The splits were taken from the file names. %s. To choose them yourself, pass a dict as data_files.",
                "; ".join(where),
            )
        return splits

    def _file(self, path: str, *, named: bool = False) -> InputFile:
        config = with_retries(self.config) if is_remote_url(path) else None
        return InputFile(path, path, named=named, declared_format=self.shape.options.format, download_config=config)

    def _walk(self, folder: str, folders: tuple[str, ...], above: set[str]) -> Iterator[Found]:
        with os.scandir(folder) as scanned:
            entries = [entry for entry in scanned if not LITTER.search(entry.name)]
        for entry in entries:
            if entry.is_file():
                yield Found(self._file(entry.path), folders)
            elif not entry.is_dir():
                self.left_out.add("broken links skipped")
            elif (real := os.path.realpath(entry.path)) not in above:
                yield from self._walk(entry.path, (*folders, entry.name), above | {real})

    def _glob(self, pattern: str) -> list[Found]:
        """Only the folders below the pattern's fixed start count as names."""
        if is_remote_url(pattern):
            root = pattern.partition("*")[0].rpartition("/")[0]
            try:
                paths = resolve_pattern(pattern, base_path="", download_config=with_retries(self.config))
            except OSError as error:
                raise FileNotFoundError(without_secrets(error)) from None
        else:
            # A folder that exists is meant as it is too.
            root = os.path.dirname(pattern)
            while not os.path.isdir(root):
                root = os.path.dirname(root)
            matches = glob.glob(os.path.relpath(pattern, root), root_dir=root, recursive=True)
            if not (paths := [path for match in matches if os.path.isfile(path := os.path.join(root, match))]):
                raise FileNotFoundError(f"No file matches {printable(pattern)}.")
        below = {path: path.removeprefix(root).replace(os.sep, "/").strip("/").split("/") for path in paths}
        return [
            Found(self._file(path), tuple(parts[:-1]))
            for path, parts in below.items()
            if not any(map(LITTER.search, parts))
        ]

    def _unpacked(self, found: Found) -> list[Found]:
        archive = found.file
        if not is_archive(archive):
            return [found]
        if archive.download_config is not None:
            archive = replace(archive, location=fetch_anew(archive.location, self.config), download_config=None)
        # An archive that was found counts as a folder.
        above = () if archive.named else (*found.folders, archive.stem)
        members = []
        for member in members_of(archive, str(self.config.cache_dir)):
            parts = [part for part in str(member.member).replace("\\", "/").split("/") if part not in ("", ".")]
            if not any(map(LITTER.search, parts)):
                members.append(Found(member, (*above, *parts[:-1])))
        if not (members := self._data_among(members)) and archive.named:
            raise CorpusError(f"{archive} holds no data file.")
        return members

    def _data_among(self, found: list[Found], *, any_suffix: bool = False) -> list[Found]:
        """In order, with archives opened. What only describes the data is left out, unless it is a document too."""
        found = sorted(found, key=_natural_order)
        documents = self.shape.file_role == "document"
        if not documents or not any(
            file.format == "text" and not is_archive(file) and not _is_about(file) for file, _ in found
        ):
            found = [entry for entry in found if not _is_about(entry.file)] or (found if documents else [])
        if not documents:
            found = [
                entry
                for entry in found
                if not any(name.startswith("__") for name in (*entry.folders, entry.file.basename))
            ]
        if not (documents or any_suffix or self.shape.options.format):
            is_data = [
                has_data_suffix(file, self.shape.languages) and file.stem.lower() != "vocab" for file, _ in found
            ]
            if others := [entry.file.basename for entry, wanted in zip(found, is_data, strict=True) if not wanted]:
                self.left_out.add(
                    f"files with unknown extensions skipped ({_some(others)}); list them in data_files to read them",
                    len(others),
                )
            found = list(compress(found, is_data))
        return [member for entry in found for member in self._unpacked(entry)]


def _is_about(file: InputFile) -> bool:
    return bool(ABOUT_THE_DATA.match(file.basename))


def _some(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_LOGGED:,} more" if len(names) > NAMES_LOGGED else ""
    return printable(", ".join(names[:NAMES_LOGGED])) + more
