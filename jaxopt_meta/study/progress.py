"""A study's size, the share that is done and the time left, on standard error."""

import datetime
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console

from jaxopt_meta.errors import counted
from jaxopt_meta.study.jobs import Job

_LONG = 100_000_000  # evaluations
_LOG_SECONDS = 15  # between lines when standard error is a file or a pipe


@contextmanager
def progress_of(jobs: Sequence[Job], shown: bool | None) -> Iterator[Callable[[Job, float], None]]:
    """Yields a function to call, from any thread, with a job and its share done. `shown=None` is for long studies."""
    runs = [len(job.wanted) * job.kept_runs for job in jobs]
    evaluations = sum(count * job.schedule.expected for count, job in zip(runs, jobs, strict=True))
    if not jobs or not (evaluations >= _LONG if shown is None else shown):
        yield lambda job, share: None
        return
    console, protocol = Console(stderr=True, highlight=False), jobs[0].protocol
    bound = "up to " if protocol.official else "about " if protocol.iterations else ""
    console.print(f"To do: {counted(sum(runs), 'run')}, {bound}{evaluations:,} evaluations", soft_wrap=True)
    shares, lock, total, done = dict.fromkeys(jobs, 0.0), threading.Lock(), sum(job.work for job in jobs), 0.0
    with display(console) as show:

        def report(job: Job, share: float) -> None:
            nonlocal done
            with lock:
                done, shares[job] = done + (share - shares[job]) * job.work / total, share
                show(done)

        yield report


@contextmanager
def display(console: Console) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share that is done."""
    if console.is_terminal:
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn, TimeRemainingColumn

        columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), "elapsed,", TimeRemainingColumn(), "left"
        with Progress(*columns, console=console, transient=True, refresh_per_second=2) as bar:
            task = bar.add_task("", total=1)
            yield lambda share: bar.update(task, completed=share)
    else:
        started = logged = time.monotonic()

        def log(share: float) -> None:
            nonlocal logged
            if 0 < share < 1 and time.monotonic() - logged >= _LOG_SECONDS:
                logged = time.monotonic()
                left = datetime.timedelta(seconds=round((logged - started) * (1 - share) / share))
                console.print(f"{share:.0%} done, {left} left")

        yield log
