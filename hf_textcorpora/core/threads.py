"""Work on threads. Arrow, NumPy and the tokenizers release the GIL, so threads serve and nothing is pickled."""

import atexit
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from itertools import chain, islice
from queue import Empty, Queue
from typing import Any, TypeVar

import pyarrow as pa

Item = TypeVar("Item")
Result = TypeVar("Result")
# Each thread holds a batch in memory, and past a few threads the GIL is the limit.
MOST_DEFAULT_THREADS = 8
_most_threads: ContextVar[int] = ContextVar("most_threads", default=MOST_DEFAULT_THREADS)


def default_threads() -> int:
    return int(min(pa.cpu_count(), os.cpu_count() or 1, _most_threads.get()))


@contextmanager
def serially() -> Iterator[None]:
    """Work that this thread starts here takes no threads of its own, and so reads nothing ahead."""
    token = _most_threads.set(1)
    try:
        yield
    finally:
        _most_threads.reset(token)


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Iterator[Result]:
    """`map`, reading a bounded number of items ahead. A single item is done on the calling thread."""
    items = iter(items)
    head = list(islice(items, 0 if threads == 1 else 2))
    threads = 1 if len(head) < 2 else threads or default_threads()
    if threads == 1:
        # The built-in `map` would take a StopIteration from the function for the end of the items.
        for item in chain(head, items):
            yield function(item)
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


def in_background(items: Generator[Item, None, None], ahead: int) -> Iterator[Item]:
    """The items, made by a thread of their own.

    At most `ahead` items wait. An error is raised in its place in the order. Closing this ends the thread.
    """
    queue: Queue[tuple[Any, BaseException | None]] = Queue(ahead)
    stop = threading.Event()

    def fill() -> None:
        try:
            with closing(items):
                for item in items:
                    queue.put((item, None))
                    if stop.is_set():
                        return
            queue.put((None, StopIteration()))
        except BaseException as error:
            queue.put((None, error))

    thread = threading.Thread(target=fill, name="hf_textcorpora prefetch", daemon=True)

    def halt() -> None:
        stop.set()
        while thread.is_alive():
            with suppress(Empty):
                queue.get_nowait()
            thread.join(0.001)

    thread.start()
    # A thread that is still inside Arrow when the interpreter shuts down aborts the process.
    atexit.register(halt)
    try:
        while True:
            item, error = queue.get()
            if isinstance(error, StopIteration):
                return
            if error is not None:
                raise error
            yield item
    finally:
        atexit.unregister(halt)
        halt()
