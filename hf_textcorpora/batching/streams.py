"""`StreamBatches`: shuffled batches from a stream, in bounded memory, that resume exactly.

The order of an epoch is a function of the seed and the epoch alone. Every rank walks that one order and takes its
own part of each step, so ranks need not talk to stay disjoint and in step, and one state serves them all.
"""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from itertools import chain, count, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset, IterableDataset

from hf_textcorpora.batching.collator import collate_table
from hf_textcorpora.batching.epochs import at_epoch
from hf_textcorpora.batching.shards import Shards
from hf_textcorpora.batching.tensors import TensorKind, check_tensor_kind, with_tensor_kind
from hf_textcorpora.core.arguments import check_count
from hf_textcorpora.core.counts import logger
from hf_textcorpora.core.datasets_internals import undistributed
from hf_textcorpora.core.hashing import salt_of
from hf_textcorpora.core.randomness import permutation
from hf_textcorpora.core.threads import in_background

STATE_FORMAT = 1


@dataclass(frozen=True)
class Position:
    epoch: int = 0
    # How many shards of this epoch's order are finished, and how many rows of the next.
    shard: int = 0
    row: int = 0
    rows_left_over: int = 0


class StreamBatches:
    """Shuffled batches from a stream, which resume exactly. A loop starts at the beginning, or at the loaded state.

    Args:
        stream: One split, as a stream or a dataset.
        collator: Makes a batch from a list of rows.
        batch_size: The rows of a batch on one rank.
        shuffle: Whether to shuffle the files, and the rows within a window of each.
        seed: With the epoch, it decides the order.
        epochs: The number of passes. None never ends.
        prefetch: How many batches a background thread makes ahead.
        rank: This process's number among `world_size`. Ranks get disjoint rows and equally many steps.
        world_size: The number of processes.
        return_tensors: Overrides the collator's setting.

    Example:
        >>> list(StreamBatches(Dataset.from_dict({"n": range(5)}), len, batch_size=2))
        [2, 2, 1]
    """

    def __init__(
        self,
        stream: IterableDataset | Dataset,
        collator: Callable[[list[dict[str, Any]]], Any],
        batch_size: int,
        *,
        shuffle: bool = True,
        seed: int = 0,
        epochs: int | None = 1,
        prefetch: int = 10,
        rank: int = 0,
        world_size: int = 1,
        return_tensors: TensorKind | None = None,
    ) -> None:
        if not isinstance(stream, IterableDataset | Dataset):
            raise TypeError(f"StreamBatches takes one split, such as stream['train'], not a {type(stream).__name__}.")
        check_count("batch_size", batch_size)
        check_count("epochs", epochs, optional=True)
        check_count("prefetch", prefetch, least=0)
        check_count("rank", rank, least=0)
        check_count("world_size", world_size, least=rank + 1)
        if return_tensors is not None:
            check_tensor_kind(return_tensors)
            collator = with_tensor_kind(collator, return_tensors)
        stream = stream.to_iterable_dataset() if isinstance(stream, Dataset) else stream
        # Splitting a stream that is already split by rank would lose most of it.
        self._shards = Shards(undistributed(stream) if world_size > 1 else stream)
        self.collator, self.batch_size, self.shuffle, self.seed = collator, batch_size, shuffle, seed
        self.epochs, self.prefetch, self.rank, self.world_size = epochs, prefetch, rank, world_size
        self._position = self._start = Position()

    @property
    def rows_left_over(self) -> int:
        """Rows, over all ranks and the finished epochs, that were too few for a last step."""
        return self._position.rows_left_over

    def __iter__(self) -> Iterator[Any]:
        self._position, self._start = self._start, Position()
        steps = self._steps(self._position)
        return self._deliver(in_background(steps, self.prefetch) if self.prefetch else steps)

    def _deliver(self, steps: Any) -> Iterator[Any]:
        with closing(steps):
            for self._position, batches in steps:
                yield from batches

    def _order(self, size: int, *place: int) -> np.ndarray:
        return permutation(size, salt_of(self.seed, *place)) if self.shuffle else np.arange(size)

    def _steps(self, at: Position) -> Generator[tuple[Position, list[Any]], None, None]:
        """The position after each step, with this rank's batch if the step has one."""
        step, mine = self.batch_size * self.world_size, self.batch_size * self.rank
        for epoch in count(at.epoch) if self.epochs is None else range(at.epoch, self.epochs):
            collator = at_epoch(self.collator, epoch)
            start, rest = at, None
            for window, place, row, last in self._windows(at):
                held = 0 if rest is None else len(rest)
                rows = pa.concat_tables([rest, window], promote_options="permissive") if held else window
                for stop in range(step, len(rows) + 1, step):
                    finished = last and stop == len(rows)
                    at = replace(at, shard=place + finished, row=0 if finished else row + stop - held)
                    yield at, [collate_table(collator, rows.slice(stop - step + mine, self.batch_size))]
                rest = rows.slice(len(rows) - len(rows) % step)
            left = 0 if rest is None else len(rest)
            short = [collate_table(collator, rest)] if left and self.world_size == 1 else []
            if not short and (at.shard, at.row) == (start.shard, start.row) == (0, 0):
                raise ValueError(f"The stream has {left} rows, too few for one step of {step} over all ranks.")
            if left and not short and self.rank == 0:
                logger.warning("Epoch %d: %d rows were left over, too few for a batch on every rank.", epoch, left)
            at = Position(epoch + 1, rows_left_over=at.rows_left_over + (0 if short else left))
            yield at, short

    def _windows(self, start: Position) -> Iterator[tuple[pa.Table, int, int, bool]]:
        """Shuffled windows, with their shard's place in the epoch, their first row in it, and if they end it."""
        order = self._order(self._shards.count, start.epoch).tolist()
        for place in range(start.shard, len(order)):
            skip, row = start.row if place == start.shard else 0, 0
            for window, following in pairwise(chain(self._shards.windows(order[place]), [None])):
                assert window is not None
                if (done := max(skip - row, 0)) < len(window):
                    rows = self._order(len(window), start.epoch, order[place], row)[done:]
                    yield window.take(rows), place, row + done, following is None
                row += len(window)

    def _identity(self, at: Position) -> dict[str, Any]:
        shards = self._shards
        unfinished = self._order(shards.count, at.epoch)[at.shard :].tolist()
        clock = getattr(self.collator, "clock", None)
        return {
            "batch_size": int(self.batch_size),
            "world_size": int(self.world_size),
            "shuffle": bool(self.shuffle),
            "seed": int(self.seed),
            "collator_seed": clock and int(clock.seed),
            "files": shards.listing,
            "rows": shards.checksum(unfinished[0]) if unfinished else None,
        }

    def state_dict(self) -> dict[str, Any]:
        """Plain JSON that counts the batches delivered, not those prefetched."""
        return {"format": STATE_FORMAT, "position": asdict(self._position), "identity": self._identity(self._position)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        try:
            if state["format"] != STATE_FORMAT:
                raise ValueError(f"This state has format {state['format']!r}. Upgrade hf_textcorpora to read it.")
            position, theirs = Position(**state["position"]), dict(state["identity"])
        except (KeyError, TypeError):
            raise ValueError("This is not a state from StreamBatches.state_dict().") from None
        for name, number in asdict(position).items():
            check_count(f"The state's {name}", number, least=0, most=2**63)
        for name, ours in self._identity(position).items():
            if theirs.get(name) != ours and name in ("files", "rows"):
                raise ValueError("This state is from other data: the files, the tokenizer or the steps differ.")
            if theirs.get(name) != ours:
                raise ValueError(f"This state was saved with {name}={theirs.get(name)!r}, not {ours!r}.")
        self._position = self._start = position
