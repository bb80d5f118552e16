"""The members of zip and tar archives, each as a file that can be read on its own."""

import io
import os
import posixpath
import shutil
import tarfile
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

from hf_textcorpora.core.hashing import file_hash
from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.files import InputFile

ENCRYPTED = 1


def is_archive(file: InputFile) -> bool:
    return file.member is None and file.suffix in (".zip", ".tar")


def members_of(archive: InputFile, cache: str) -> list[InputFile]:
    """Of a local archive. One that is compressed as a whole is first unpacked into `cache`, to allow any order."""
    location = _unpacked(archive, cache) if archive.compression else archive.location
    member = replace(archive, location=location, named=False).stamped()
    with replace(member, name=archive.basename if archive.compression else archive.name).open() as stream:
        if archive.suffix == ".zip":
            entries = [entry for entry in zipfile.ZipFile(stream).infolist() if not entry.filename.endswith("/")]
            if any(entry.flag_bits & ENCRYPTED for entry in entries):
                raise CorpusError(f"{archive} is encrypted. Unpack it with its password, and pass that folder.")
            return [replace(member, member=name) for name in dict.fromkeys(entry.filename for entry in entries)]
        try:
            return [replace(member, member=name, span=span) for name, span in _tar_spans(stream).items()]
        except (tarfile.TarError, KeyError, ValueError) as error:
            raise CorpusError(f"{archive} cannot be read as a tar archive: {error}") from None


def _tar_spans(stream: io.BufferedReader) -> dict[str, tuple[int, int]]:
    spans = {}
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        for entry in archive:
            if entry.issparse():
                raise ValueError(f"{entry.name!r} is a sparse file, so unpack the archive first")
            if entry.isreg():
                spans[posixpath.normpath(entry.name)] = entry.offset_data, entry.size
            elif entry.islnk():
                spans[posixpath.normpath(entry.name)] = spans[posixpath.normpath(entry.linkname)]
        # `tarfile` takes a header that is damaged or missing for the end.
        stream.seek(archive.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise ValueError("it is incomplete or damaged")
    return spans


def _unpacked(archive: InputFile, cache: str) -> str:
    archive = archive.stamped()
    path = Path(cache, "hf_textcorpora", f"{file_hash(archive.location)}{archive.suffix}")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            with archive.open() as stream, open(partial := Path(folder, path.name), "wb") as copy:
                shutil.copyfileobj(stream, copy, 1 << 20)
            # Another process may have got there first, and be reading that file.
            if not path.exists():
                os.replace(partial, path)
    return str(path)
