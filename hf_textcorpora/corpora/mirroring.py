"""A folder of checked sources, for machines with no network."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from hf_textcorpora.corpora.sources import Source


def mirror(sources: Iterable[Source], folder: Path) -> Iterator[str]:
    """Yields a line for each source. A file that is there already is checked, and never replaced."""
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
