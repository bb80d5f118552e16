"""An ordered map over threads. Arrow, NumPy and the tokenizers release the GIL, so threads need no pickling."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import pyarrow as pa

Item = TypeVar("Item")
Result = TypeVar("Result")
# Each thread holds a batch in memory, and past a few threads the GIL is the limit.
MOST_DEFAULT_THREADS = 8


def default_threads() -> int:
    return int(min(pa.cpu_count(), os.cpu_count() or 1, MOST_DEFAULT_THREADS))


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Iterator[Result]:
    """`map`, reading a bounded number of items ahead. A single item is done on the calling thread."""
    items = iter(items)
    head = list(islice(items, 0 if threads == 1 else 2))
    threads = 1 if len(head) < 2 else threads or default_threads()
    if threads == 1:
        yield from map(function, chain(head, items))
        return
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="hf_textcorpora")
    try:
        for item in chain(head, items):
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
