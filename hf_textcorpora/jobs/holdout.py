"""A validation split for rows that have none, chosen by a stable hash so that rows that belong together stay so."""

from typing import Any

import numpy as np
from datasets import Dataset

from hf_textcorpora.core.counts import logger
from hf_textcorpora.core.tables import first_tables, tables_of
from hf_textcorpora.corpora.shapes.shape import Shape
from hf_textcorpora.steps.apply import apply
from hf_textcorpora.steps.choosing import HeldOut

# A stream cannot be read in advance, so its groups are measured on its start.
STREAM_BYTES_MEASURED = 2 << 20


def hold_out(train: Any, shape: Shape, share: float) -> dict[str, Any]:
    eager = isinstance(train, Dataset)
    tables = tables_of(train) if eager else first_tables(train, STREAM_BYTES_MEASURED)
    draws = np.concatenate([np.empty(0), *(draws for _, draws in shape.with_draws(tables))])
    # Rows with the same draw are one group, and go to one side together.
    groups, sizes = np.unique(draws, return_counts=True)
    if eager and len(groups) < 2:
        logger.warning(
            "There is no validation split, because all rows are duplicates or parts of one group, so none can be "
            "held out."
        )
        return {"train": train}
    held = _within(groups < share, sizes, len(draws) // 2 if share <= 0.5 else len(draws) - 1)
    if eager and not held.any():
        held[sizes.argmin()] = True
    found = sizes[held].sum() / max(len(draws), 1)
    # A single row may be a large share of a small file, and needs no explanation.
    if not share / 2 <= found <= share * 2 and abs(found - share) * len(draws) > 1:
        logger.warning(
            "%s of the %s are held out instead of validation=%g, because related rows are kept in the same split.",
            f"{found:.1%}",
            "rows" if eager else "stream's first rows",
            share,
        )
    exceptions = groups[held != (groups < share)].tolist()
    sides = {"train": False, "validation": True}
    return {split: apply(train, HeldOut(shape, share, exceptions, held=side)) for split, side in sides.items()}


def _within(chosen: np.ndarray, sizes: np.ndarray, most: int) -> np.ndarray:
    """The chosen groups, less the largest until at most `most` rows are left."""
    smallest_first = chosen.nonzero()[0][sizes[chosen].argsort(kind="stable")]
    chosen[smallest_first[sizes[smallest_first].cumsum() > most]] = False
    return chosen
