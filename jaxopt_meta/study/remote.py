"""Running jobs in other processes: this machine's, or a dask cluster's. They share no disk with the caller."""

import inspect
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager
from typing import Any

import cloudpickle
import jax
import psutil

from jaxopt_meta.core.user_code import is_user_module
from jaxopt_meta.engine.driver import SearchOptions
from jaxopt_meta.errors import InvalidTypeError, InvalidValueError, SchedulerLostError
from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.allocator import configure_allocator
from jaxopt_meta.runtime.cache import replace_damaged_entries
from jaxopt_meta.study import noise
from jaxopt_meta.study.execute import run_batches
from jaxopt_meta.study.fingerprint import current_programs
from jaxopt_meta.study.jobs import Job
from jaxopt_meta.study.records import Piece
from jaxopt_meta.study.threads import Ended

_INHERITED = ("jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs")

_log = logging.getLogger(__name__)


def on_processes(jobs: Sequence[Job], workers: int) -> Iterator[Ended]:
    pool = _ProcessPool()
    try:
        yield from _send(jobs, pool, "cpu", lambda: workers)
    finally:
        pool.shutdown()


class _ProcessPool(Executor):
    """One single-process executor per concurrent task, so that a process that dies fails only its own task."""

    def __init__(self) -> None:
        self._last_futures: dict[Any, Future[Any]] = {}  # by executor

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        from loky import ProcessPoolExecutor

        for executor in [executor for executor, future in self._last_futures.items() if future.done()]:
            try:
                self._last_futures[executor] = executor.submit(function, *args, **kwargs)
                return self._last_futures[executor]
            except BrokenExecutor:
                del self._last_futures[executor]
                executor.shutdown()
        settings = {name.upper(): str(value) for name in _INHERITED if (value := jax.config.values[name]) is not None}
        settings |= {"JAX_PLATFORMS": "cpu"}
        executor = ProcessPoolExecutor(1, env=settings, initializer=_follow_the_caller)
        self._last_futures[executor] = executor.submit(function, *args, **kwargs)
        return self._last_futures[executor]

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for executor in self._last_futures:
            executor.shutdown(kill_workers=True)


@contextmanager
def connected(client: Any) -> Iterator[Any]:
    """A dask client, from one or from its scheduler's address."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InvalidValueError('A cluster needs dask. Install this package with the extra "cluster".') from error
    if isinstance(client, Client):
        with _detect_lost_scheduler(client):
            yield client
    elif isinstance(client, str):
        try:
            own = Client(client, set_as_default=False, timeout=10)
        except (OSError, ValueError) as error:
            raise InvalidValueError(f"No dask scheduler answers at {client}: {error}") from error
        with own, _detect_lost_scheduler(own):
            yield own
    else:
        raise InvalidTypeError(f"client must be a dask Client or a scheduler's address, not {client!r}.")


@contextmanager
def _detect_lost_scheduler(client: Any) -> Iterator[None]:
    """Replace the errors that follow from a lost connection, such as cancelled futures, by one that names the cause."""
    address = client.scheduler.address if client.scheduler else "its address"
    try:
        yield
    except Exception as error:
        if client.status == "running":
            raise
        raise SchedulerLostError(f"Lost the connection to the dask scheduler at {address}.") from error


def cluster_device(client: Any) -> devices.Device:
    """That of the first worker to answer."""
    if not client.nthreads():
        _log.warning("The cluster has no worker yet. Waiting for one.")
    return client.submit(devices.Device.here, pure=False).result()


def on_cluster(jobs: Sequence[Job], client: Any, platform: str) -> Iterator[Ended]:
    """The scheduler hands the jobs of a worker that dies to the others."""
    executor = client.get_executor(pure=False)
    for job, result in _send(jobs, executor, platform, lambda: 64 + 2 * sum(client.nthreads().values())):
        if isinstance(result, Exception) and client.status != "running":
            raise result
        yield job, result


def call_on_cluster(client: Any, function: Callable[[], Any]) -> Any:
    """Call `function` on one of the cluster's workers, which may hold data that this machine lacks."""
    with _users_code_by_value():
        packed = cloudpickle.dumps(function)
    return client.submit(_call_packed, packed, pure=False).result()


def _call_packed(packed: bytes) -> Any:
    return cloudpickle.loads(packed)()


def _send(jobs: Sequence[Job], pool: Executor, platform: str, most_out: Callable[[], int]) -> Iterator[Ended]:
    waiting = sorted(jobs, key=lambda job: -job.work)[::-1]
    out: dict[Future[Piece], Job] = {}
    retried: set[Job] = set()
    global_states = noise.get_global_states()
    try:
        while waiting or out:
            if sending := [waiting.pop() for _ in range(min(len(waiting), most_out() - len(out)))]:
                with _users_code_by_value():
                    out |= {_submit(pool, job, platform, global_states): job for job in sending}
            for future in wait(out, timeout=5, return_when=FIRST_COMPLETED).done:
                job = out.pop(future)
                error = future.exception()
                if isinstance(error, BrokenExecutor) and job not in retried:
                    _log.warning("A worker process died while running %s. Retrying in a new one.", job.label)
                    retried.add(job)
                    waiting.append(job)
                else:
                    yield job, error if isinstance(error, Exception) else future.result()
    finally:
        for future in out:
            future.cancel()


def _submit(pool: Executor, job: Job, platform: str, global_states: list[Any]) -> Future[Piece]:
    try:
        return pool.submit(_work, cloudpickle.dumps(job), platform, global_states)
    except Exception as error:
        error.add_note("This happened while the job was sent to a worker process.")
        failed: Future[Piece] = Future()
        failed.set_exception(error)
        return failed


@contextmanager
def _users_code_by_value() -> Iterator[None]:
    """Workers can import installed packages, but not the files beside a user's script."""
    known = cloudpickle.list_registry_pickle_by_value()
    loaded = [
        module
        for name, module in list(sys.modules.items())
        if inspect.ismodule(module) and name not in known and vars(module).get("__name__") == name
    ]
    own = [module for module in loaded if vars(module).get("__file__") and is_user_module(vars(module))]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


def _work(packed: bytes, platform: str, global_states: list[Any]) -> Piece:
    if devices.platform() != platform:
        raise InvalidValueError(
            f"The study is cut for a {platform}, and a worker has a {devices.platform()}. Use one kind."
        )
    job = cloudpickle.loads(packed)
    with (
        current_programs([job.optimizer]),
        noise.reject_shared_noise(job, packed),
        noise.seed_generators(job, global_states) as seeded_job,
    ):
        return run_batches([seeded_job], SearchOptions())[0]


def _follow_the_caller() -> None:
    """Leave Ctrl-C to the caller, and end when it does, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # JAX reads no environment variable for it
    configure_allocator()
    replace_damaged_entries()
    caller = psutil.Process().parent()

    def watch() -> None:
        while caller and caller.is_running() and os.getppid() == caller.pid:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
