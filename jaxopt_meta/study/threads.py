"""Running jobs in parallel in this process, over its cores and devices. XLA releases the interpreter's lock."""

import dataclasses
import functools
import itertools
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import jax

from jaxopt_meta.engine.driver import SearchDriver, SearchOptions
from jaxopt_meta.engine.precompile import Precompiler
from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.compilation import precision
from jaxopt_meta.runtime.resources import get_core_count
from jaxopt_meta.study.execute import run_batches
from jaxopt_meta.study.jobs import Job, create_driver
from jaxopt_meta.study.records import Piece

Report = Callable[[Job, float], None]  # receives the fraction of a job that is done, from any thread
Ended = tuple[Job, Piece | Exception]


class _Task(NamedTuple):
    batches: list[Job]
    devices: list[Any]  # one for each batch

    @contextmanager
    def enter_scope(self) -> Iterator[None]:
        with devices.use_devices(self.devices), precision(self.batches[0].protocol.dtype):
            yield


class _TaskRunner:
    """Runs tasks, from any number of threads."""

    def __init__(self, options: SearchOptions, report: Report) -> None:
        self._options = options
        self._report = report
        self._device_locks = {} if devices.on_cpu() else {device: threading.Lock() for device in jax.local_devices()}
        self.cancel_event = threading.Event()

    def run(self, task: _Task, is_traced: threading.Event | None = None) -> list[Ended]:
        """Return each batch with its piece or its error. `is_traced` is the precompiler's event for this task."""
        trace_seconds = 0.0
        if is_traced:
            start_time = time.perf_counter()
            is_traced.wait()
            trace_seconds = (time.perf_counter() - start_time) / len(task.batches)
        try:
            pieces = self._run_batches(task)
        except Exception as error:
            return [(job, error) for job in task.batches]
        pieces = [
            dataclasses.replace(piece, compile_seconds=(piece.compile_seconds or 0) + trace_seconds) for piece in pieces
        ]
        return list(zip(task.batches, pieces, strict=True))

    def _run_batches(self, task: _Task) -> list[Piece]:
        # Jobs compile in parallel, but take turns on an accelerator, so that each ends soon and is timed alone.
        locks = [self._device_locks[device] for device in task.devices if self._device_locks]
        held_locks = ExitStack()
        is_holding = False

        def on_pause(driver: SearchDriver) -> None:
            nonlocal is_holding
            if driver.is_compiled != is_holding and not driver.finished:
                held_locks.close()
                is_holding = driver.is_compiled
                for lock in locks if is_holding else ():
                    held_locks.enter_context(lock)
            self._check_cancelled()
            for job in task.batches:
                self._report(job, driver.fraction_done)

        self._check_cancelled()
        with held_locks, devices.use_devices(task.devices):
            return run_batches(task.batches, self._options, on_pause)

    def _check_cancelled(self) -> None:
        if self.cancel_event.is_set():
            raise CancelledError


def on_threads(
    jobs: Sequence[Job], options: SearchOptions, workers: int | None, report: Report
) -> Generator[Ended, None, None]:
    """Yield each job with its piece or its error, as they end. Closing the iterator cancels the rest."""
    runner = _TaskRunner(options, report)
    if compiled_jobs := [job for job in jobs if job.compiled]:
        yield from _run_compiled_jobs(compiled_jobs, options, workers, runner)
    for job in jobs:
        if not job.compiled:  # users' Python code stays on their own thread, since it may not be safe on others
            yield from runner.run(_Task([job], jax.local_devices()[:1]))


def _run_compiled_jobs(
    jobs: Sequence[Job], options: SearchOptions, workers: int | None, runner: _TaskRunner
) -> Generator[Ended, None, None]:
    tasks = _assign_devices(jobs)
    core_count = workers or get_core_count()
    with Precompiler(core_count) as precompiler:
        events: list[threading.Event | None] = [None] * len(tasks)
        if not devices.on_cpu() or len(tasks) < core_count:  # otherwise the jobs themselves occupy every core
            events = [_precompile(precompiler, task, options) for task in tasks]
        if len(tasks) == 1:
            yield from runner.run(tasks[0], events[0])
            return
        max_resident = devices.Device.here().memory // max(job.memory for job in jobs) * jax.local_device_count()
        thread_count = workers or max(core_count, 1 if devices.on_cpu() else 2 * jax.local_device_count())
        with ThreadPoolExecutor(max(1, min(max_resident, thread_count))) as pool:
            try:
                for future in as_completed(
                    [pool.submit(runner.run, *pair) for pair in zip(tasks, events, strict=True)]
                ):
                    ended = future.result()
                    while ended:  # the future outlives its pieces
                        yield ended.pop()
            except BaseException:
                runner.cancel_event.set()
                precompiler.cancel()
                pool.shutdown(cancel_futures=True)
                raise


def _precompile(precompiler: Precompiler, task: _Task, options: SearchOptions) -> threading.Event | None:
    key = (task.batches[0].get_program_key(), options.target is None, options.diversity, *task.devices)
    return precompiler.submit(key, functools.partial(create_driver, task.batches, options), task.enter_scope)


def _assign_devices(jobs: Sequence[Job]) -> list[_Task]:
    """Batches that differ only in their runs go over all devices as one program. The rest go each to the least busy."""
    all_devices = jax.local_devices()
    tasks = []
    remaining_jobs = []
    for _, group in itertools.groupby(jobs, lambda job: (job.label, job.group, job.owners)):
        alike = list(group)
        while len(alike) >= len(all_devices):
            tasks.append(_Task([alike.pop() for _ in all_devices], all_devices))
        remaining_jobs += alike
    load = dict.fromkeys(all_devices, 0)
    for job in sorted(remaining_jobs, key=lambda job: -job.work):
        device = min(load, key=load.__getitem__)
        load[device] += job.work
        tasks.append(_Task([job], [device]))
    return sorted(tasks, key=lambda task: (-task.batches[0].work, task.batches[0].runs.start))  # to finish together
