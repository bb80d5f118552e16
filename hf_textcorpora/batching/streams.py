"""`StreamBatches`: shuffled batches from a dataset or a stream, in bounded memory, that resume exactly.

All ranks share one order and each takes its own part of every step. So they need not talk to stay disjoint and in
step, and one state serves any number of them.
"""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import asdict
from itertools import count
from typing import Any

from datasets import Dataset, IterableDataset

from hf_textcorpora.batching.collator import collate_columns
from hf_textcorpora.batching.epochs import at_epoch
from hf_textcorpora.batching.orders import DatasetOrder, FirstFormatOrder, Order, Position, StreamOrder
from hf_textcorpora.batching.rows import BatchColumns
from hf_textcorpora.batching.tensors import TensorKind, check_tensor_kind, with_tensor_kind
from hf_textcorpora.core.arguments import check_count
from hf_textcorpora.core.counts import logger
from hf_textcorpora.core.datasets_internals import undistributed
from hf_textcorpora.core.threads import in_background


class StreamBatches:
    """Shuffled batches from a dataset or a stream, which can be resumed exactly with `state_dict`.

    Each loop starts at the beginning, or at the state that was last loaded. A state can be resumed with a different
    number of ranks, as long as `batch_size * world_size` stays the same.

    Args:
        stream: One split, as a stream or a dataset.
        collator: A function that turns a list of rows into a batch.
        batch_size: The number of rows per batch on each rank.
        shuffle: A dataset is shuffled completely. A stream is shuffled in a buffer that is filled from up to 32 files.
        seed: The random seed. The order depends only on it and the epoch.
        epochs: The number of passes over the data. None repeats forever.
        prefetch: The number of batches that a background thread prepares in advance.
        rank: The index of this process. Ranks get different rows and the same number of batches.
        world_size: The number of processes.
        return_tensors: "pt", "np" or "jax", instead of the collator's setting.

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
        # Splitting a stream that is already split by rank would lose most of it.
        self._rows = undistributed(stream) if world_size > 1 and isinstance(stream, IterableDataset) else stream
        self.collator, self.batch_size, self.shuffle, self.seed = collator, batch_size, shuffle, seed
        self.epochs, self.prefetch, self.rank, self.world_size = epochs, prefetch, rank, world_size
        self._order = self._order_of(Order.format)
        self._position = self._start = Position()

    def _order_of(self, state_format: int) -> Order:
        rows, seed = self._rows, self.seed if self.shuffle else None
        if state_format == FirstFormatOrder.format:
            return FirstFormatOrder(rows.to_iterable_dataset() if isinstance(rows, Dataset) else rows, seed)
        return DatasetOrder(rows, seed) if isinstance(rows, Dataset) else StreamOrder(rows, seed)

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

    @property
    def _parts(self) -> list[range]:
        """The rows of a step that this rank makes batches of."""
        return [range(self.rank * self.batch_size, (self.rank + 1) * self.batch_size)]

    @property
    def _gives_short_steps(self) -> bool:
        return self.world_size == 1

    def _batches(self, collator: Any, rows_in_step: int, parts: list[BatchColumns]) -> list[Any]:
        return [collate_columns(collator, columns) for columns in parts]

    def _steps(self, at: Position) -> Generator[tuple[Position, list[Any]], None, None]:
        """The position after each step, with this rank's batches if the step has any."""
        size = self.batch_size * self.world_size
        for epoch in count(at.epoch) if self.epochs is None else range(at.epoch, self.epochs):
            collator, start, left, short = at_epoch(self.collator, epoch), at, 0, []
            for after, rows, parts in self._order.steps(start, size, self._parts):
                if rows == size:
                    at = after
                    yield at, self._batches(collator, rows, parts)
                elif self._gives_short_steps:
                    short = self._batches(collator, rows, parts)
                else:
                    left = rows
            if not short and (at.shard, at.row) == (start.shard, start.row) == (0, 0):
                raise ValueError(f"The stream has {left} rows, too few for one step of {size} over all ranks.")
            if left and self.rank == 0:
                logger.warning("Epoch %d: %d rows were left over, too few for a batch on every rank.", epoch, left)
            at = Position(epoch + 1, rows_left_over=at.rows_left_over + left)
            yield at, short

    def _settings(self) -> dict[str, Any]:
        clock = getattr(self.collator, "clock", None)
        return {
            "batch_size": int(self.batch_size),
            "world_size": int(self.world_size),
            "shuffle": bool(self.shuffle),
            "seed": int(self.seed),
            "collator_seed": clock and int(clock.seed),
        }

    def state_dict(self) -> dict[str, Any]:
        """Plain JSON that counts the batches delivered, not those prefetched."""
        identity = self._settings() | self._order.identity(self._position)
        return {"format": self._order.format, "position": asdict(self._position), "identity": identity}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop go on from a state. A stream is read up to that place now, to check it."""
        try:
            if state["format"] not in (FirstFormatOrder.format, Order.format):
                raise ValueError(f"This state has format {state['format']!r}. Upgrade hf_textcorpora to read it.")
            position, theirs = Position(**state["position"]), dict(state["identity"])
            step = theirs["batch_size"] * theirs["world_size"]
        except (KeyError, TypeError):
            raise ValueError("This is not a state from StreamBatches.state_dict().") from None
        for name, number in asdict(position).items():
            check_count(f"The state's {name}", number, least=0, most=2**63)
        for name, ours in self._settings().items():
            of_step = name in ("batch_size", "world_size")
            if theirs.get(name) != ours and not (of_step and step == self.batch_size * self.world_size):
                rule = f" The rows of a step over all ranks must stay {step}." * of_step
                raise ValueError(f"This state was saved with {name}={theirs.get(name)!r}, not {ours!r}.{rule}")
        order = self._order_of(state["format"])
        order.verify(position, theirs)
        self._order, self._position, self._start = order, position, position
