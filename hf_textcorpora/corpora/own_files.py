"""From `data_files` and `data_dir` to the files of each split."""

import os
import re
import zipfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from datasets import DownloadConfig, DownloadManager
from datasets.data_files import resolve_pattern
from datasets.utils.file_utils import is_remote_url

from hf_textcorpora.core.counts import logger
from hf_textcorpora.core.strings import printable
from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.files import FORMATS, InputFile

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "validation", "val", "dev", "eval"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
TEXT_SUFFIXES = {"", ".txt", ".text", ".md", ".tokens", ".raw", ".zip", *FORMATS}
# What operating systems and editors leave in a folder.
LITTER = re.compile(r"^(\.|__|~\$|thumbs\.db$|desktop\.ini$)|~$", re.IGNORECASE)
ABOUT_THE_DATA = re.compile(r"_?(readme|licen[cs]e|copying|_about|dataset_infos?)(\.|$)", re.IGNORECASE)


@dataclass(frozen=True)
class OwnFiles:
    splits: dict[str, list[InputFile]]
    # False where the files fell into `train` because nothing said otherwise.
    named: bool


def find_files(data_files: Any, data_dir: Any, config: DownloadConfig, languages: Collection[str] = ()) -> OwnFiles:
    """`languages` are the suffixes of parallel files, as in `train.en`."""
    finder = _Finder(config, languages)
    base = _location(data_dir, os.getcwd()) if data_dir is not None else os.getcwd()
    # Read as a plain path, a folder's test files would be trained on.
    if isinstance(data_files, str | os.PathLike) and os.path.isdir(folder := _location(data_files, base)):
        base, data_files = folder, None
    if isinstance(data_files, Mapping):
        for split in data_files:
            if not re.fullmatch(r"\w+(\.\w+)*", str(split)):
                raise ValueError(f"The split name {split!r} in data_files may hold only letters, digits and '_'.")
        return OwnFiles({str(split): finder.matching(names, base) for split, names in data_files.items()}, named=True)
    if data_files is not None:
        return OwnFiles({"train": finder.matching(data_files, base)}, named=False)
    splits: dict[str, list[InputFile]] = {"train": [], "validation": [], "test": []}
    for file in finder.in_folder(base):
        inner = "/".join(filter(None, [file.name.removeprefix(base).replace(os.sep, "/"), file.member]))
        folders = PurePosixPath(inner).parent.parts[::-1]
        found = (_split_named(name, languages) for name in (file.basename, *folders))
        splits[next(filter(None, found), "train")].append(file)
    splits = {split: files for split, files in splits.items() if files}
    return OwnFiles(splits, named=list(splits) != ["train"])


def downloaded(own: OwnFiles, config: DownloadConfig) -> OwnFiles:
    """The same files on the local disk. Remote ones are fetched anew, since only their content says if they changed."""
    manager = DownloadManager(download_config=replace(config, force_download=True, use_etag=False))
    remote = {file.location for files in own.splits.values() for file in files if is_remote_url(file.location)}
    local = {}
    for url in sorted(remote):
        try:
            local[url] = str(manager.download(url))
        except Exception as error:  # Each file system has errors of its own.
            raise CorpusError(f"{printable(url)} cannot be fetched: {error}") from error
    splits = {
        split: [replace(file, location=local.get(file.location, file.location)) for file in files]
        for split, files in own.splits.items()
    }
    return replace(own, splits=splits)


def _location(name: Any, base: str) -> str:
    name = os.path.expanduser(os.fspath(name))
    if is_remote_url(name):
        return name
    return f"{base.rstrip('/')}/{name}" if is_remote_url(base) else os.path.normpath(os.path.join(base, name))


def _split_named(name: str, languages: Collection[str]) -> str | None:
    """`ptb.valid.txt` and `test_001.txt` name a split; `the-great-train-robbery.txt` does not."""
    for part in name.lower().split("."):
        words = [word for word in re.findall("[a-z]+", part) if word != "of" and word not in languages]
        for word in words[:1] + words[-1:]:
            if word in SPLIT_WORDS:
                return SPLIT_WORDS[word]
    return None


def _natural_order(path: str) -> list[Any]:
    """`chunk2` before `chunk10`."""
    return [(int(part), part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", path))]


@dataclass
class _Finder:
    config: DownloadConfig
    languages: Collection[str]

    def matching(self, names: Any, base: str) -> list[InputFile]:
        files: list[InputFile] = []
        for name in [names] if isinstance(names, str | os.PathLike) else names:
            location = _location(name, base)
            if os.path.isdir(location):
                files += self.in_folder(location)
            else:
                # A file that exists is meant as it is, even with brackets in its name.
                paths = [location] if os.path.isfile(location) else self._glob(location)
                files += (member for path in paths for member in self._unpacked(self._file(path)))
        if not files:
            raise FileNotFoundError(f"data_files={names!r} names no data file.")
        return files

    def in_folder(self, folder: str) -> list[InputFile]:
        if is_remote_url(folder):
            paths = self._glob(f"{folder.rstrip('/')}/**")
        elif os.path.isdir(folder):
            paths = sorted(_walk(folder), key=_natural_order)
        else:
            raise FileNotFoundError(f"{folder} is not a folder. Pass a single file as data_files.")
        files = [member for file in self._data_among(list(map(self._file, paths))) for member in self._unpacked(file)]
        if not files:
            raise FileNotFoundError(f"{folder} holds no data file. Name files of other kinds in data_files.")
        return files

    def _file(self, path: str) -> InputFile:
        return InputFile(path, path, download_config=self.config if is_remote_url(path) else None)

    def _glob(self, pattern: str) -> list[str]:
        paths = resolve_pattern(pattern, base_path="", download_config=self.config)
        if paths == [pattern]:
            return paths
        return sorted((path for path in paths if not LITTER.search(os.path.basename(path))), key=_natural_order)

    def _unpacked(self, file: InputFile) -> list[InputFile]:
        if file.suffix != ".zip":
            return [file]
        with file.open() as stream, zipfile.ZipFile(stream) as archive:
            names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
        names = [name for name in names if not any(map(LITTER.search, name.split("/")))]
        members = self._data_among([replace(file, member=name) for name in sorted(names, key=_natural_order)])
        if not members:
            raise CorpusError(f"{file} holds no data file.")
        return members

    def _data_among(self, files: list[InputFile]) -> list[InputFile]:
        data, others = [], []
        for file in files:
            ending = file.suffix[1:]
            if ABOUT_THE_DATA.match(file.basename):
                continue
            known = file.suffix in TEXT_SUFFIXES or ending.isdigit() or ending in (*SPLIT_WORDS, *self.languages)
            if known and file.stem.lower() != "vocab":
                data.append(file)
            else:
                others.append(printable(file.basename))
        if others:
            logger.warning(
                "Left out %d files that do not look like text, such as %s. data_files reads any.",
                len(others),
                others[0],
            )
        return data


def _walk(folder: str) -> Iterator[str]:
    for entry in Path(folder).iterdir():
        if not LITTER.search(entry.name):
            yield from _walk(str(entry)) if entry.is_dir() else [str(entry)]
