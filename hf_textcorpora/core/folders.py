"""Output folders. A manifest lists the files that we wrote, and no other file is ever replaced or removed.

New files are written in a staging folder, and moved into place only once all of them are there.
"""

import ctypes
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import xxhash
from filelock import FileLock

from hf_textcorpora.core.hashing import file_hash

MANIFEST = ".hf_textcorpora.json"
MANIFEST_FORMAT = 1
STAGING_PREFIX = ".hf_textcorpora-staging-"
# Arguments of Linux's `renameat2`.
AT_FDCWD, RENAME_EXCHANGE = -100, 2


@dataclass
class Manifest:
    kind: str
    # The hashes that each file may have: two while it is being replaced.
    files: dict[str, list[str]] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path, kind: str) -> "Manifest | None":
        """None for a folder that is missing or empty. Any other that is not ours of this kind is refused."""
        if not (folder / MANIFEST).is_file():
            if folder.exists() and (folder.is_file() or any(map(_is_content, folder.iterdir()))):
                raise FileExistsError(f"{folder} contains something that `{kind}` did not write. Choose a new folder.")
            return None
        stored = json.loads((folder / MANIFEST).read_bytes())
        if stored.pop("format") != MANIFEST_FORMAT:
            raise ValueError(f"{folder} was written by a later hf_textcorpora. Upgrade to use it.")
        manifest = cls(**stored)
        if manifest.kind != kind:
            raise FileExistsError(f"{folder} was written by `{manifest.kind}`, not by `{kind}`. Choose a new folder.")
        for name in manifest.files:
            if not (folder / name).resolve().is_relative_to(folder.resolve()):
                raise ValueError(f"{folder / name} points outside its folder, so hf_textcorpora did not write it.")
        return manifest

    def write(self, folder: Path) -> None:
        partial = folder / f"{STAGING_PREFIX}manifest"
        partial.write_text(json.dumps({"format": MANIFEST_FORMAT, **vars(self)}, indent=1), encoding="utf-8")
        partial.replace(folder / MANIFEST)


def _is_content(path: Path) -> bool:
    return path.name not in (".DS_Store", ".git", ".gitattributes") and not path.name.startswith(STAGING_PREFIX)


@dataclass
class Staging:
    path: Path
    # Starts as that of the earlier manifest.
    details: dict[str, Any]
    # Which earlier files stay, unless a new one takes their name.
    keeps: Callable[[str], bool] = lambda name: False
    # Files into which the user's edits were merged, with the hash that they would have without those.
    merged: dict[str, str] = field(default_factory=dict)


def lock_for(path: Path) -> FileLock:
    """Shared by the processes of one machine. It lies elsewhere, so that nothing is left beside `path`."""
    return FileLock(Path(tempfile.gettempdir(), f"hf_textcorpora-{xxhash.xxh3_64_hexdigest(bytes(path))}.lock"))


@contextmanager
def staged(folder: str | os.PathLike[str], kind: str, *, as_one: bool = False) -> Iterator[Staging]:
    """With `as_one`, the files only make sense together, so no kill may leave a mix of old and new that opens."""
    folder = Path(folder).expanduser().resolve()
    with lock_for(folder):
        earlier = Manifest.read(folder, kind) or Manifest(kind)
        home = folder if folder.exists() and not (as_one and _is_replaceable(folder)) else folder.parent
        home.mkdir(parents=True, exist_ok=True)
        # The name is the same each time, so that a run clears what a killed one left.
        staging = Staging(home / f"{STAGING_PREFIX}{folder.name}", dict(earlier.details))
        shutil.rmtree(staging.path, ignore_errors=True)
        staging.path.mkdir()
        try:
            yield staging
            _commit(staging, folder, earlier, as_one)
        finally:
            shutil.rmtree(staging.path, ignore_errors=True)


def _is_replaceable(folder: Path) -> bool:
    """A shell that stands in the folder would be left in a deleted one."""
    return not (os.path.ismount(folder) or Path.cwd().is_relative_to(folder)) and os.access(folder.parent, os.W_OK)


def _exchange(new: Path, folder: Path, earlier: Manifest) -> bool:
    """Swaps two folders in one step, with the user's own files in both. False where the system cannot."""

    def ours(parent: str, names: list[str]) -> list[str]:
        paths = {name: Path(parent, name).relative_to(folder).as_posix() for name in names}
        return [name for name, path in paths.items() if path in (*earlier.files, MANIFEST)]

    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if swap is None or new.parent != folder.parent:
        return False
    with suppress(OSError):
        shutil.copytree(folder, new, symlinks=True, ignore=ours, copy_function=os.link, dirs_exist_ok=True)
        _remove_empty_parents(new, earlier.files)
        return bool(swap(AT_FDCWD, bytes(new), AT_FDCWD, bytes(folder), RENAME_EXCHANGE) == 0)
    return False


def _remove_empty_parents(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        with suppress(OSError):
            for parent in PurePosixPath(name).parents[:-1]:
                (folder / parent).rmdir()


def _commit(staging: Staging, folder: Path, earlier: Manifest, as_one: bool) -> None:
    paths = sorted(path for path in staging.path.rglob("*") if path.is_file())
    new = {path.relative_to(staging.path).as_posix(): [file_hash(path)] for path in paths}
    new |= {name: [unedited] for name, unedited in staging.merged.items()}
    kept = {name: hashes for name, hashes in earlier.files.items() if staging.keeps(name)}
    final = Manifest(earlier.kind, kept | new, staging.details)
    final.write(staging.path)
    if not folder.exists():
        staging.path.rename(folder)
        return
    stale = [name for name in earlier.files if name not in final.files]
    for name in {*new, *stale} - staging.merged.keys():
        path = folder / name
        if path.exists() and not (path.is_file() and file_hash(path) in earlier.files.get(name, ())):
            raise FileExistsError(
                f"{path} was added or changed after `{earlier.kind}` wrote this folder. "
                f"Move it away, or choose a new folder."
            )
    if as_one and _exchange(staging.path, folder, earlier):
        return
    either = {name: earlier.files.get(name, []) + new.get(name, []) for name in earlier.files | new}
    Manifest(earlier.kind, either, earlier.details).write(folder)
    for name in sorted(earlier.files, key=lambda name: name.count("/")) if as_one else ():
        (folder / name).unlink(missing_ok=True)
    # The deepest first, so that what lists the data comes after the data.
    for name in sorted(new, key=lambda name: -name.count("/")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (staging.path / name).replace(folder / name)
    for name in stale:
        (folder / name).unlink(missing_ok=True)
    _remove_empty_parents(folder, stale)
    final.write(folder)
