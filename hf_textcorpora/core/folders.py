"""Output folders. A manifest lists the files that we wrote, and no other file is ever replaced or removed.

New files are written in a staging folder, and moved into place only once all of them are there.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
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
                raise FileExistsError(f"{folder} holds something that `{kind}` did not write. Name a new folder.")
            return None
        stored = json.loads((folder / MANIFEST).read_bytes())
        if stored.pop("format") != MANIFEST_FORMAT:
            raise ValueError(f"{folder} was written by a later hf_textcorpora. Upgrade to use it.")
        manifest = cls(**stored)
        if manifest.kind != kind:
            raise FileExistsError(f"{folder} was written by `{manifest.kind}`, not by `{kind}`. Name a new folder.")
        for name in manifest.files:
            if not (folder / name).resolve().is_relative_to(folder.resolve()):
                raise ValueError(f"{folder / name} leads out of its folder, so it is not a file that we wrote.")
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


@contextmanager
def staged(folder: str | os.PathLike[str], kind: str) -> Iterator[Staging]:
    folder = Path(folder).expanduser().resolve()
    lock = Path(tempfile.gettempdir(), f"hf_textcorpora-{xxhash.xxh3_64_hexdigest(bytes(folder))}.lock")
    with FileLock(lock):
        earlier = Manifest.read(folder, kind) or Manifest(kind)
        home = folder if folder.exists() else folder.parent
        home.mkdir(parents=True, exist_ok=True)
        # The name is the same each time, so that a run clears what a killed one left.
        staging = Staging(home / f"{STAGING_PREFIX}{folder.name}", dict(earlier.details))
        shutil.rmtree(staging.path, ignore_errors=True)
        staging.path.mkdir()
        try:
            yield staging
            _commit(staging, folder, earlier)
        finally:
            shutil.rmtree(staging.path, ignore_errors=True)


def _commit(staging: Staging, folder: Path, earlier: Manifest) -> None:
    paths = sorted(path for path in staging.path.rglob("*") if path.is_file())
    new = {path.relative_to(staging.path).as_posix(): [file_hash(path)] for path in paths}
    kept = {name: hashes for name, hashes in earlier.files.items() if staging.keeps(name)}
    final = Manifest(earlier.kind, kept | new, staging.details)
    if not folder.exists():
        final.write(staging.path)
        staging.path.rename(folder)
        return
    stale = [name for name in earlier.files if name not in final.files]
    for name in [*new, *stale]:
        path = folder / name
        if path.exists() and not (path.is_file() and file_hash(path) in earlier.files.get(name, ())):
            raise FileExistsError(f"{path} is not as `{earlier.kind}` left it. Move it away, or name a new folder.")
    either = {name: earlier.files.get(name, []) + new.get(name, []) for name in earlier.files | new}
    Manifest(earlier.kind, either, earlier.details).write(folder)
    # The deepest first, so that what lists the data comes after the data.
    for name in sorted(new, key=lambda name: -name.count("/")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (staging.path / name).replace(folder / name)
    for name in stale:
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            for parent in PurePosixPath(name).parents[:-1]:
                (folder / parent).rmdir()
    final.write(folder)
