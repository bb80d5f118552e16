"""Built-in sources: fetched from a pinned URL or a mirror, and checked against their size and SHA-256."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from datasets import DownloadConfig, DownloadManager
from datasets.utils.file_utils import is_remote_url
from filelock import FileLock

from hf_textcorpora.corpora.errors import SourceError
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.remote import with_retries, without_secrets

MIRROR_VARIABLE = "HF_TEXTCORPORA_MIRROR"
GITHUB = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Source:
    # Its place in a mirror.
    path: str
    url: str
    size: int
    sha256: str
    member: str | None = None

    def fetch(self, downloads: str, *, again: bool = False) -> InputFile:
        mirror = os.environ.get(MIRROR_VARIABLE)
        location = f"{os.path.expanduser(mirror).rstrip('/')}/{self.path}" if mirror else self.url
        if not is_remote_url(location):
            if not os.path.isfile(location):
                raise self._unreachable(location, "no such file")
            self.check(location, location)
            return InputFile(os.path.abspath(location), self.path, self.member)
        # A folder for each source, so that a failure can remove all that it left.
        folder = Path(downloads, "hf_textcorpora", self.sha256)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            try:
                path = self._download(location, folder, again)
                self.check(path, location)
            except SourceError:
                shutil.rmtree(folder, ignore_errors=True)
                raise
        return InputFile(path, self.path, self.member)

    def _download(self, url: str, folder: Path, again: bool) -> str:
        import aiohttp

        config = DownloadConfig(cache_dir=str(folder), force_download=again, use_etag=False, download_desc=self.path)
        try:
            return str(DownloadManager(download_config=with_retries(config)).download(url))
        except (OSError, aiohttp.ClientError) as error:
            cause = error.__cause__ or error
            raise self._unreachable(url, f"{type(cause).__name__}: {cause}") from None

    def check(self, path: str, origin: str) -> None:
        size = os.path.getsize(path)
        if size != self.size:
            raise self._wrong(origin, f"it has {size:,} bytes, not {self.size:,}")
        with open(path, "rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        if digest != self.sha256:
            raise self._wrong(origin, f"its SHA-256 is {digest}, not {self.sha256}")

    def _wrong(self, origin: str, difference: str) -> SourceError:
        return SourceError(
            f"{without_secrets(origin)} is not the pinned {self.path}: {difference}. Try again, or set "
            f"{MIRROR_VARIABLE} to a good copy. To load a changed file on purpose, pass it as data_files."
        )

    def _unreachable(self, location: str, cause: str) -> SourceError:
        pinned = "" if location == self.url else f" Its pinned source is {self.url}."
        return SourceError(
            f"Could not fetch {without_secrets(location)} ({without_secrets(cause)}).{pinned} "
            f"Set {MIRROR_VARIABLE} to a folder or base URL that holds {self.path} (`hf-textcorpora mirror` makes "
            "one), or pass sample=True for a small built-in sample."
        )


def mirror(sources: Iterable[Source], folder: Path) -> Iterator[str]:
    """Fills a folder for machines with no network, and yields a line for each source.

    A file that is there already is checked, and never replaced.
    """
    for source in dict.fromkeys(sources):
        path = folder / source.path
        if path.exists():
            source.check(str(path), str(path))
            yield f"checked {source.path}"
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as downloads:
            partial = shutil.copyfile(source.fetch(downloads).location, Path(downloads, "partial"))
            partial.replace(path)
        yield f"fetched {source.path}"
