"""Which random draw a collator is on."""

import copy
import multiprocessing
import sys
from multiprocessing.context import get_spawning_popen
from typing import Any

from hf_textcorpora.core.arguments import check_count
from hf_textcorpora.core.hashing import salt_of

UNSET = -1


class EpochClock:
    """The epoch lives in shared memory, so that it reaches a DataLoader's persistent workers."""

    def __init__(self, seed: int, epoch: int = UNSET) -> None:
        self.seed, self._calls = seed, 0
        self._epoch = multiprocessing.RawValue("q", epoch)

    def set(self, epoch: int) -> None:
        check_count("epoch", epoch, least=0)
        self._epoch.value = epoch

    def salt(self) -> int:
        if self._epoch.value != UNSET:
            return salt_of(self.seed, self._epoch.value)
        # A persistent worker keeps counting. Any other starts each pass from a copy, but with a new seed.
        self._calls += 1
        worker = sys.modules["torch"].utils.data.get_worker_info() if "torch" in sys.modules else None
        return salt_of(self.seed, self._calls, worker.seed if worker else 0)

    def __getstate__(self) -> tuple[int, int, Any]:
        # Shared memory can be pickled only for a process that is being started. Any other copy gets its own.
        return self.seed, self._calls, self._epoch if get_spawning_popen() else self._epoch.value

    def __setstate__(self, state: tuple[int, int, Any]) -> None:
        self.seed, self._calls, epoch = state
        self._epoch = multiprocessing.RawValue("q", epoch) if isinstance(epoch, int) else epoch


class Seeded:
    """For collators that draw at random."""

    clock: EpochClock

    def set_epoch(self, epoch: int) -> None:
        """From now on a row's draw depends only on the seed, this epoch and the row."""
        self.clock.set(epoch)


def at_epoch(collator: Any, epoch: int = UNSET) -> Any:
    """A copy with a clock of its own, at this epoch. A collator that draws nothing is returned as it is."""
    if isinstance(collator, Seeded):
        collator = copy.copy(collator)
        collator.clock = EpochClock(collator.clock.seed, epoch)
    return collator
