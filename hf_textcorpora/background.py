"""An iterator that is filled by a thread of its own."""

import atexit
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from queue import Empty, Queue
from typing import Any, TypeVar

Item = TypeVar("Item")


def in_background(items: Generator[Item, None, None], ahead: int) -> Iterator[Item]:
    """At most `ahead` items wait. An error is raised in its place in the order. Closing this ends the thread."""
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
