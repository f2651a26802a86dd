"""`benchmark`: optimizers x problems x runs."""

import operator
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.core.problem import Problem
from jaxopt_meta.errors import InvalidTypeError, InvalidValueError, whole_number
from jaxopt_meta.optimizers.registry import resolve
from jaxopt_meta.runtime.devices import Device
from jaxopt_meta.study import crew, plan, remote
from jaxopt_meta.study.fingerprint import current_programs
from jaxopt_meta.study.official.results import export_official
from jaxopt_meta.study.official.rules import COMPETITIONS
from jaxopt_meta.study.progress import progress_of
from jaxopt_meta.study.protocol import checked, competition_of
from jaxopt_meta.study.records import Key, Piece
from jaxopt_meta.study.request import Request
from jaxopt_meta.study.store import writing
from jaxopt_meta.study.tables import Study

Optimizers = str | Optimizer | Iterable[str | Optimizer] | Mapping[str, str | Optimizer]


class IncompleteStudy(RuntimeError):
    """Some jobs raised an error. `study` holds the runs that finished, and `failures` each optimizer's first error."""

    def __init__(self, study: Study, failures: dict[str, Exception]) -> None:
        causes = "; ".join(f"{label} raised {type(error).__name__}: {error}" for label, error in failures.items())
        super().__init__(f"{study.missing:,} runs are missing, and the others are in this error's `study`. {causes}")
        self.study, self.failures = study, failures


def benchmark(
    optimizers: Optimizers,
    problems: Problem | Iterable[Problem],
    *,
    runs: int | None = None,
    population: int | None = None,
    evaluations: int | None = None,
    iterations: int | None = None,
    official: bool = False,
    complexity: bool = False,
    seed: int = 0,
    dtype: str = "float64",
    diversity: bool = False,
    workers: int | None = None,
    client: Any = None,
    out: str | PathLike[str] | None = None,
    progress: bool | None = None,
) -> Study:
    """Run every optimizer on every problem.

    Args:
        optimizers: Names, names with parameters ("peao:groups=4") or instances; or a dict of these by your own labels.
        problems: Such as `suite("cec2017", dim=10)`, or your own `Problem`s.
        runs: Independent runs of each pair: 30 by default, or the competition's number.
        population: For each optimizer that has not been given its own.
        evaluations: The budget of each run, equal for all optimizers. The default is 10,000 per coordinate.
        iterations: The budget in iterations instead, which gives optimizers unequal numbers of evaluations.
        official: Apply the runs, budget, checkpoints and error floor of the problems' competition.
        complexity: With `official`, also time the competition's T0, T1 and T2 on this machine.
        seed: The same seed gives the same runs.
        dtype: "float64", or "float32" for TPUs.
        diversity: Also record the diversity of the populations at each checkpoint.
        workers: The cores to use; all by default. It changes the time and nothing else.
        client: A dask `Client`, or the address of a scheduler, to run on its workers instead.
        out: A folder that keeps each piece as it finishes. Runs that it already holds are not made again.
        progress: Whether to show the size, the share done and the time left on standard error; by default, if long.

    Raises:
        IncompleteStudy: After all other runs have finished, if an optimizer or an objective raised an error.
    """
    chosen, listed = resolve_optimizers(optimizers, population), _problems(problems)
    protocol = checked(30 if runs is None else runs, evaluations, iterations, seed, dtype)
    protocol = protocol._replace(diversity=bool(diversity))
    if official:
        suite = competition_of(list(listed.values()), protocol)
        protocol = protocol._replace(official=suite, runs=COMPETITIONS[suite].runs if runs is None else protocol.runs)
    elif complexity:
        raise InvalidValueError("The complexity measure belongs to the official rules. Add official=True.")
    workers = None if workers is None else whole_number("workers", workers, 1)
    if workers and client is not None:
        raise InvalidValueError("Give workers or a cluster, not both: the cluster has its own workers.")

    with ExitStack() as stack:
        client = client if client is None else stack.enter_context(remote.connected(client))
        device = Device.here() if client is None else remote.cluster_device(client)
        call = operator.call if client is None else partial(remote.call_on_cluster, client)
        request = Request(chosen, listed, protocol, device, stored=out is not None, call=call)
        store = None if out is None else stack.enter_context(writing(Path(out)))
        jobs = request.jobs(store)
        pieces, failures = store.pieces if store else list[Piece](), dict[str, Exception]()
        with current_programs(chosen.values()), progress_of(jobs, progress) as report:
            try:
                with closing(crew.carry_out(jobs, device, workers, client, report)) as ended:
                    for job, result in ended:
                        report(job, 1.0)
                        if isinstance(result, Exception):
                            failures.setdefault(job.label, result)
                        elif store:
                            request.keep(result, store)
                        else:
                            pieces.append(result)
            finally:
                if store and jobs:
                    request.forget_state(store)
        if complexity:
            request.measure_complexity(store, skipping=failures)
        if store:
            whole = store.save_tables()
            if protocol.official:
                export_official(whole, store.folder / "official")
    spaces = {key: problem.space for key, problem in listed.items()}
    study = Study(request.manifest, pieces, store.folder if store else None, spaces)
    if failures and study.runs.empty:
        raise next(iter(failures.values()))
    if failures:
        raise IncompleteStudy(study, failures) from next(iter(failures.values()))
    return study


def resolve_optimizers(specs: Optimizers, population: int | None) -> dict[str, Optimizer]:
    if isinstance(specs, Mapping):
        chosen = [(str(label), resolve(spec, population)[1]) for label, spec in specs.items()]
    else:
        chosen = [resolve(spec, population) for spec in ([specs] if isinstance(specs, str | Optimizer) else specs)]
    _require_distinct("optimizer", [label for label, _ in chosen])
    return dict(chosen)


def _problems(problems: Problem | Iterable[Problem]) -> dict[Key, Problem]:
    listed = list(problems) if isinstance(problems, Iterable) and not isinstance(problems, str) else [problems]
    for problem in listed:
        if not isinstance(problem, Problem):
            raise InvalidTypeError(
                f"A problem is cec2017(...), cec2022(...) or Problem(function, bounds, name=...), not {problem!r}."
            )
    _require_distinct("problem", [f"{problem.name} at dim={problem.dim}" for problem in listed])
    return {plan.key(problem): problem for problem in listed}


def _require_distinct(kind: str, names: list[str]) -> None:
    if not names:
        raise InvalidValueError(f"Give at least one {kind}.")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InvalidValueError(f"The {kind} {name} is listed {count} times. Each needs a name of its own.")
