"""Compiling searches' programs in the background, while earlier searches and stages run."""

import functools
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, Self

import jax

from jaxopt_meta.engine.driver import SearchDriver
from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.compilation import ProgramCall, intercept_calls

Scope = Callable[[], AbstractContextManager[Any]]  # enters a search's thread-local precision and devices

_MAX_COMPILE_THREADS = 16

# Tracing a search again takes longer than running a small one. A stale entry only loses the parallel compilation.
_precompiled_hashes: set[int] = set()


class Precompiler:
    """Fills JAX's caches, so that a search's own calls find their programs compiled.

    One thread traces, in the order of submission, because tracing holds the interpreter's lock. The others compile.
    Errors are ignored here, since the search's own call raises them again.
    """

    def __init__(self, core_count: int) -> None:
        self._trace_pool = ThreadPoolExecutor(1)
        self._compile_pool = ThreadPoolExecutor(min(core_count, _MAX_COMPILE_THREADS))
        self._signatures: set[Hashable] = set()
        self._events: dict[int, threading.Event] = {}
        self._is_cancelled = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *details: object) -> None:
        if error_type:
            self.cancel()
        else:
            self._trace_pool.shutdown()
            self._compile_pool.shutdown()

    def submit(self, key: Hashable, create_driver: Callable[[], SearchDriver], scope: Scope) -> threading.Event | None:
        """Compile the programs of a search. Searches with an equal `key` have the same programs.

        Returns:
            An event that is set once the first stage is traced, or None if an earlier precompiler had this search.
        """
        key_hash = hash((key, devices.platform()))
        if key_hash not in _precompiled_hashes:
            _precompiled_hashes.add(key_hash)
            is_traced = self._events[key_hash] = threading.Event()
            future = self._trace_pool.submit(self._trace, create_driver, scope, is_traced)
            future.add_done_callback(lambda _: is_traced.set())
        return self._events.get(key_hash)

    def cancel(self) -> None:
        """Start no further work, and set all events."""
        self._is_cancelled = True
        for pool in (self._trace_pool, self._compile_pool):
            pool.shutdown(wait=False, cancel_futures=True)

    def _trace(self, create_driver: Callable[[], SearchDriver], scope: Scope, is_traced: threading.Event) -> None:
        with scope(), intercept_calls(functools.partial(self._lower, scope)):
            for _ in create_driver().trace_stages():
                is_traced.set()

    def _lower(self, scope: Scope, call: ProgramCall) -> None:
        if self._is_cancelled:
            raise CancelledError
        signature = (call.get_signature(), jax.sharding.get_mesh())
        if signature not in self._signatures:
            self._signatures.add(signature)
            self._compile_pool.submit(_compile, call.program.get_jitted().lower(*call.args), scope)


def _compile(lowered: jax.stages.Lowered, scope: Scope) -> None:
    with scope():
        lowered.compile()
