"""One optimizer on one objective, in any number of runs: `minimize`, `maximize` and `AskTell`."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any, TypedDict, Unpack

import numpy as np

from jaxopt_meta.core.objective import as_values
from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.core.problem import Problem
from jaxopt_meta.engine.driver import RunResults, SearchDriver, SearchOptions
from jaxopt_meta.engine.evaluators import EvaluationResponse
from jaxopt_meta.errors import InvalidTypeError, InvalidValueError, real_number, unknown
from jaxopt_meta.optimizers.registry import resolve
from jaxopt_meta.runtime.devices import Device
from jaxopt_meta.runtime.interrupt import InterruptHandler
from jaxopt_meta.study import limits, plan
from jaxopt_meta.study.execute import run_search
from jaxopt_meta.study.fingerprint import current_programs
from jaxopt_meta.study.jobs import Job, Objectives, create_driver, jobs_of
from jaxopt_meta.study.protocol import checked
from jaxopt_meta.study.result import Result
from jaxopt_meta.study.threads import on_threads


class SearchSettings(TypedDict, total=False):
    """The keyword arguments of `AskTell`."""

    optimizer: str | Optimizer
    population: int | None
    evaluations: int | None
    iterations: int | None
    runs: int
    seed: int
    dtype: str
    x0: Any
    target: float | None


class Settings(SearchSettings, total=False):
    """The keyword arguments of `minimize` and `maximize`."""

    jit: bool | None
    batch: bool
    time_limit: float | None
    callback: Callable[[Result], bool | None] | None


def minimize(objective: Callable[[Any], Any], bounds: Any = None, **settings: Unpack[Settings]) -> Result:
    """Search for the lowest value of a function or a problem.

    Args:
        objective: A `Problem` such as `cec2017(5)`, or a function that takes one point and returns a number.
        bounds: One (low, high) pair per coordinate, SciPy's `Bounds`, or a dict of `Int`, `Float` and `Choice`.
            A problem has its own.
        optimizer: A name, a name with parameters ("peao:groups=4") or an instance. The default is "peao".
        population: For an optimizer that has not been given its own.
        evaluations: The budget of each run, which is never exceeded. The default is 10,000 per coordinate.
        iterations: The budget in iterations instead, as most papers give it.
        runs: Independent runs, made at once. The default is 1.
        seed: The same seed gives the same runs. The default is 0.
        dtype: "float64", or "float32" for TPUs.
        x0: A starting point, or a list of them, to put into the initial population.
        target: A run stops once it has reached this value.
        jit: True to compile the function, False to call it as plain Python. By default it is compiled if its traced
            program agrees with plain calls of it.
        batch: True if the function takes many points and returns as many numbers.
        time_limit: Seconds after which the search stops, compilation included.
        callback: Gets the result so far after the initial population and each iteration. True stops the search.

    Raises:
        KeyboardInterrupt: After Ctrl-C, with the result so far in its attribute `result`. That is None if the search
            had not begun, or after a second Ctrl-C.
    """
    return _search(1, objective, bounds, settings)


def maximize(objective: Callable[[Any], Any], bounds: Any = None, **settings: Unpack[Settings]) -> Result:
    """Search for the highest value, with the arguments of `minimize`. Results are in the objective's own sign."""
    return _search(-1, objective, bounds, settings)


class AskTell:
    """A search whose evaluations are made elsewhere. It takes `minimize`'s arguments, up to `target`.

    >>> search = AskTell([(-5, 5)] * 2, optimizer="de", evaluations=500)
    >>> while not search.done:
    ...     search.tell([x @ x for x in search.ask()])
    >>> search.result().nfev
    500
    """

    def __init__(self, bounds: Any, *, maximize: bool = False, **settings: Unpack[SearchSettings]) -> None:
        _check_names(settings, SearchSettings)
        problem = Problem(self.tell, bounds, jit=False)  # its function is never called
        (self._job,), self._goal = _prepare(-1 if maximize else 1, problem, settings, watched=False)
        self._search = create_driver([self._job], self._goal)
        self._advance(None)

    @property
    def done(self) -> bool:
        return self._request is None

    def ask(self) -> Any:
        """The points to evaluate next: an (n, dim) array, or a list of dicts. They stay the same until `tell`."""
        if self._request is None:
            raise InvalidValueError("The search is done. Call result().")
        return self._job.problems[0].space.decode(self._request.points)

    def tell(self, values: Any) -> None:
        """Give the values of the asked points, in their order. NaN stands for an evaluation that failed."""
        self._advance(EvaluationResponse(as_values(values, len(self.ask()))))

    def result(self) -> Result:
        """The result so far."""
        return _result(self._job, self._goal, self._search.get_results(), "budget" if self.done else "running")

    def _advance(self, answer: EvaluationResponse | None) -> None:
        self._request = self._search.resume(answer)
        while self._request is None and not self._search.finished:
            self._request = self._search.resume()


def _search(sign: int, objective: Callable[[Any], Any], bounds: Any, settings: Settings) -> Result:
    try:
        return _prepare_and_run(sign, objective, bounds, settings)
    except KeyboardInterrupt as error:
        vars(error).setdefault("result", None)
        raise


def _prepare_and_run(sign: int, objective: Callable[[Any], Any], bounds: Any, settings: Settings) -> Result:
    _check_names(settings, Settings)
    callback, limit = settings.get("callback"), settings.get("time_limit")
    if limit is not None and real_number("time_limit", limit) <= 0:
        raise InvalidValueError(f"time_limit must be a positive number of seconds, not {limit!r}.")
    deadline = time.monotonic() + (limit or np.inf)
    problem = _problem(objective, bounds, settings.get("jit"), settings.get("batch", False))
    jobs, goal = _prepare(sign, problem, settings, watched=callback is not None)
    interrupts = InterruptHandler()
    options = goal._replace(interrupts=interrupts)
    with current_programs([jobs[0].optimizer]), interrupts.install():
        if callback is None and limit is None:
            results, stop_reason = _run_all_jobs(jobs, options), "budget"
        else:
            results, stop_reason = _run_with_pauses(jobs[0], options, callback, deadline)
    if interrupts.error is None:
        return _result(jobs[0], options, results, stop_reason)
    result = _result(jobs[0], options, results, "interrupt")
    vars(interrupts.error)["result"] = result
    interrupts.error.add_note(f"This exception's `result` holds the search so far: {result!r}")
    raise interrupts.error


def _run_with_pauses(
    job: Job, options: SearchOptions, callback: Callable[[Result], bool | None] | None, deadline: float
) -> tuple[RunResults, str]:
    """Return the results of a single job, and why it stopped."""
    stop_reason = "time"

    def should_continue(driver: SearchDriver) -> bool:
        nonlocal stop_reason
        assert options.interrupts
        if callback:
            result = _result(job, options, driver.get_results(), "budget" if driver.finished else "running")
            with options.interrupts.catch():
                if callback(result):
                    stop_reason = "callback"
        return stop_reason != "callback" and not options.is_interrupted

    driver = run_search([job], options, should_continue, deadline)
    return driver.get_results(), "budget" if driver.finished else stop_reason


def _run_all_jobs(jobs: list[Job], options: SearchOptions) -> RunResults:
    parts = {}
    with closing(on_threads(jobs, options, None, lambda job, fraction: None)) as ended:
        for job, result in ended:
            if isinstance(result, Exception):
                raise result
            parts[job] = result.arrays
            if options.is_interrupted and len(parts) == len(jobs):
                break  # closing the iterator cancels the compilation of later stages
    return RunResults(*(np.concatenate([parts[job][name][0] for job in jobs]) for name in RunResults._fields))


def _problem(objective: Callable[[Any], Any], bounds: Any, jit: bool | None, batch: bool) -> Problem:
    if not isinstance(objective, Problem):
        return Problem(objective, bounds, jit=jit, batch=batch)
    if bounds is None and jit in (None, objective.requested_jit) and not batch:
        return objective
    jit = objective.requested_jit if jit is None else jit
    bounds = (objective.space.named or objective.bounds) if bounds is None else bounds
    return Problem(objective.function, bounds, name=objective.name, jit=jit, batch=batch or objective.batch)


def _prepare(
    sign: int, problem: Problem, settings: Mapping[str, Any], watched: bool
) -> tuple[list[Job], SearchOptions]:
    get = settings.get
    label, optimizer = resolve(get("optimizer", "peao"), get("population"))
    protocol = checked(get("runs", 1), get("evaluations"), get("iterations"), get("seed", 0), get("dtype", "float64"))
    limits.check_results(protocol.runs, problem.dim, stored=False)
    device, objectives = Device.here(), Objectives(protocol.dtype)
    limits.check_optimizer(optimizer.for_dim(problem.dim), problem.dim, protocol.dtype, device)
    objectives.prepare(problem)
    together = watched or get("time_limit") is not None or not problem.jit
    layout = plan.lay_out_search(label, optimizer, problem, protocol, device, together)
    limits.check_memory(optimizer.for_dim(problem.dim), problem.dim, layout.batches[label][1], protocol.dtype, device)
    jobs = list(jobs_of(layout, {label: optimizer}, {plan.key(problem): problem}, protocol, objectives))
    first, seconds = jobs[0], get("time_limit") or np.inf
    limits.check_time(first.optimizer, problem.dim, first.schedule.evaluations, protocol.runs, seconds)
    starts = None if get("x0") is None else problem.space.encode(get("x0"))
    if starts is not None and len(starts) > jobs[0].optimizer.size:
        raise InvalidValueError(f"x0 has {len(starts)} points, more than the population of {jobs[0].optimizer.size}.")
    target = None if get("target") is None else real_number("target", get("target"))
    return jobs, SearchOptions(sign, target, starts, watched)


def _result(job: Job, goal: SearchOptions, outcome: RunResults, ended_by: str) -> Result:
    return Result(
        job.optimizer, outcome, np.array(job.schedule.checkpoints), job.problems[0].space, goal.sign, ended_by
    )


def _check_names(settings: Mapping[str, Any], known: type) -> None:
    for name in settings:
        if name not in known.__annotations__:
            raise InvalidTypeError(unknown("argument", name, known.__annotations__))
