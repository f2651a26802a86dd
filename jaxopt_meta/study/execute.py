"""Running a search in this thread, Python objectives included."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import numpy as np

from jaxopt_meta.core.objective import as_value
from jaxopt_meta.core.problem import Problem
from jaxopt_meta.engine.driver import RunResults, SearchDriver, SearchOptions
from jaxopt_meta.engine.evaluators import EvaluationRequest, EvaluationResponse
from jaxopt_meta.runtime.compilation import get_compile_seconds, precision
from jaxopt_meta.study.jobs import Job, create_driver
from jaxopt_meta.study.records import Piece


def run_search(
    batches: Sequence[Job],
    options: SearchOptions,
    should_continue: Callable[[SearchDriver], bool],
    deadline: float = np.inf,
) -> SearchDriver:
    """Search until it finishes, is interrupted, `should_continue` returns False at a pause, or `deadline` passes."""
    driver = create_driver(batches, options)
    problem = batches[0].group[0]
    request = driver.resume()
    with precision(batches[0].protocol.dtype):  # a Python objective may use jnp too
        while not options.is_interrupted and (request is not None or (should_continue(driver) and not driver.finished)):
            request = driver.resume(request and _evaluate_request(problem, request, options, deadline))
            if time.monotonic() > deadline:
                break
    return driver


def run_batches(
    batches: Sequence[Job], options: SearchOptions, on_pause: Callable[[SearchDriver], None] = lambda driver: None
) -> list[Piece]:
    """Return a piece for each batch. `on_pause` is called between chunks, is not timed, and may raise to cancel."""
    start_time = time.perf_counter()
    initial_compile_seconds = get_compile_seconds()
    paused_seconds = 0.0

    def pause(driver: SearchDriver) -> bool:
        nonlocal paused_seconds
        pause_time = time.perf_counter()
        on_pause(driver)
        paused_seconds += time.perf_counter() - pause_time
        return True

    results = run_search(batches, options, pause).get_results()
    compile_seconds = get_compile_seconds() - initial_compile_seconds
    run_seconds = time.perf_counter() - start_time - paused_seconds - compile_seconds
    parts = zip(*(np.split(field, len(batches)) for field in results), strict=True)
    return [
        job.piece(RunResults(*part), compile_seconds / len(batches), run_seconds)
        for job, part in zip(batches, parts, strict=True)
    ]


def _evaluate_request(
    problem: Problem, request: EvaluationRequest, options: SearchOptions, deadline: float
) -> EvaluationResponse:
    """Call a Python objective. It is not called again after an interrupt, `deadline` or a run's target."""
    points = problem.space.decode(request.points)
    interrupts = options.interrupts
    has_stop_condition = options.target is not None or deadline < np.inf
    signed_target = -np.inf if options.target is None else options.sign * options.target
    runs = request.runs.tolist()
    values = [0.0] * len(points)
    is_evaluated = [False] * len(points)
    finished_runs: set[int] = set()
    with interrupts.catch() if interrupts else nullcontext():
        if problem.batch:
            return EvaluationResponse(problem.values(points), not options.is_interrupted)
        for index, point in enumerate(points):
            if finished_runs and runs[index] in finished_runs:
                continue
            values[index] = as_value(problem.function(point))
            if interrupts and interrupts.error:  # the objective caught it, so its value is not valid
                break
            is_evaluated[index] = True
            if has_stop_condition:
                if -np.inf < options.sign * values[index] <= signed_target:
                    finished_runs.add(runs[index])
                if time.monotonic() > deadline:
                    break
    return EvaluationResponse(np.array(values), all(is_evaluated) or np.array(is_evaluated))
