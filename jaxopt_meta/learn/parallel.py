"""Using all cores for programs that each keep to one."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.resources import get_core_count

Item = TypeVar("Item")
Result = TypeVar("Result")


def workers() -> int:
    return get_core_count() if devices.on_cpu() else 1


def as_they_end(
    work: Callable[[Item, threading.Event], Result], items: Sequence[Item], threads: int | None = None
) -> Iterator[Result]:
    """The results in any order. After an error or an interrupt, the event tells work that has begun to give up."""
    abandoned, threads = threading.Event(), threads or workers()
    if len(items) < 2 or threads == 1:
        yield from (work(item, abandoned) for item in items)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from (future.result() for future in as_completed([pool.submit(work, item, abandoned) for item in items]))
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)
