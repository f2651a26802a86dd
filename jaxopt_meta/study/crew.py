"""Choosing who runs a study's jobs: threads, processes or a cluster."""

from collections.abc import Generator, Sequence
from typing import Any

from jaxopt_meta.engine.driver import SearchOptions
from jaxopt_meta.runtime.devices import Device
from jaxopt_meta.runtime.resources import get_core_count
from jaxopt_meta.study import noise, remote
from jaxopt_meta.study.jobs import Job
from jaxopt_meta.study.records import Piece
from jaxopt_meta.study.threads import Ended, Report, on_threads

_MOST_THREADS = 4  # a sixth of a job's time holds the interpreter's lock, so many more would wait for each other
_WORTH_PROCESSES = 2e10  # `Job.work`, some minutes of one core; each process has to start and compile
_PROCESS_BYTES = 1e9


def carry_out(
    jobs: Sequence[Job], device: Device, workers: int | None, client: Any, report: Report
) -> Generator[Ended, None, None]:
    """Each job with its piece or its error, as they end."""
    if client is not None:
        yield from remote.on_cluster(jobs, client, device.platform)
        return
    if workers is None:  # Python code leaves this process only on request
        sent = [job for job in jobs if job.compiled]
        processes = get_core_count() > _MOST_THREADS and sum(job.work for job in sent) > _WORTH_PROCESSES
    else:
        sent = list(jobs)
        processes = workers > (_MOST_THREADS if all(job.compiled for job in jobs) else 1)
    if processes and len(sent) > 1 and device.platform == "cpu":
        fitting = int(device.memory / (_PROCESS_BYTES + max(job.memory for job in sent)))
        yield from remote.on_processes(sent, max(1, min(workers or get_core_count(), len(sent), fitting)))
        jobs = [job for job in jobs if not job.compiled and workers is None]
    yield from on_threads([job for job in jobs if job.compiled], SearchOptions(), workers, report)
    for job in jobs:
        if not job.compiled:
            yield job, _run_python_job(job, report)


def _run_python_job(job: Job, report: Report) -> Piece | Exception:
    with noise.seed_generators(job, noise.get_global_states()) as seeded_job:
        ((_, result),) = on_threads([seeded_job], SearchOptions(), 1, lambda _, fraction: report(job, fraction))
    return result
