"""Finding the last checkpoint that was written whole. A killed run may leave a later one cut short."""

import json
import zipfile
from pathlib import Path

from safetensors import SafetensorError, safe_open


def checkpoints_in(folder: Path) -> list[Path]:
    """The latest first."""
    found = {int(step): path for path in folder.glob("checkpoint-*") if (step := path.name[11:]).isdecimal()}
    return [found[step] for step in sorted(found, reverse=True)]


def last_whole_checkpoint(folder: Path) -> Path | None:
    return next(filter(_is_whole, checkpoints_in(folder)), None)


def _is_whole(checkpoint: Path) -> bool:
    """The first rank writes the state last, but other ranks may still have been writing their own files."""
    try:
        json.loads((checkpoint / "trainer_state.json").read_bytes())
        for weights in checkpoint.glob("*.safetensors"):
            safe_open(weights, "np")
    except (OSError, ValueError, SafetensorError):
        return False
    return all(map(zipfile.is_zipfile, [*checkpoint.glob("*.pt"), *checkpoint.glob("*.pth")]))
