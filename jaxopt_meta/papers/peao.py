"""The benchmark experiments of the PEAO paper: D = 10, 30 runs of 1,000 iterations with population 50."""

import dataclasses
import re
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxopt_meta.papers.experiment import Experiment, Measure, Options, fixed
from jaxopt_meta.problems.cec import suite
from jaxopt_meta.report import contents, samples, significance, ties
from jaxopt_meta.report.document import Contents
from jaxopt_meta.report.figures.curves import exploring
from jaxopt_meta.study.benchmark import benchmark
from jaxopt_meta.study.official.rules import FLOOR
from jaxopt_meta.study.store import load_study
from jaxopt_meta.study.tables import Study

PAPER = (
    "PEAO: a bio-inspired parallel optimizer with a multi-strategy communication mechanism for breast cancer diagnosis"
)
_POPULATION, _ITERATIONS = 50, 1000
_FOR_SCALE = {"jSO": "jso", "Random": "random"}  # in the fair tables only, with their own populations
TEN = {name.upper(): name for name in ("peao", "eao", "hloa", "po", "fla", "avoa", "hho", "woa", "sca", "mfo")}
_GROUPS = {f"PEAO-k{k}": f"peao:groups={k}" for k in (2, 4, 6, 8, 10)}
_ABLATIONS = {
    "PEAO": "peao",
    "PEAO-P": "peao:communication=false:levy=false",
    "PEAO-L": "peao:groups=1:communication=false",
    "PEAO-PM": "peao:levy=false",
    "PEAO-PL": "peao:communication=false",
}
_TIMED = {name.upper(): name for name in ("peao", "eao", "hloa", "hgso", "gwo")}
_WATCHED = (1, 8, 12, 28)  # the functions whose exploration the paper plots
_NEAR_ZERO = 2  # percent of exploration
_UNEQUAL = "In the paper, PEAO and EAO get three times the evaluations of most rivals."


class Studies(NamedTuple):
    """What was run under one protocol."""

    main: Study
    diversity: Study | None = None


def _run(optimizers: dict[str, str], name: str, out: Path, fair: bool, options: Options) -> Studies:
    """The fair protocol gives every optimizer the evaluations that PEAO has in the paper."""
    quick = options.quick
    iterations, problems = 20 if quick else _ITERATIONS, suite(name)
    budget = {"evaluations": 3 * _POPULATION * iterations} if fair else {"iterations": iterations}
    settings: dict[str, Any] = budget | {"runs": 5 if quick else 30, "seed": options.seed, "progress": options.progress}
    watched = [problems[number - 1] for number in _WATCHED] if optimizers is TEN else []
    if optimizers is _TIMED:  # one function and one optimizer at a time, so that each time is theirs alone
        settings |= {"workers": 1, "progress": False}
    for batch in [[problem] for problem in problems] if optimizers is _TIMED else [problems]:
        benchmark(optimizers, batch, population=_POPULATION, out=out, **settings)
        if fair:
            benchmark(_FOR_SCALE, batch, out=out, **settings)
    settings |= {"population": _POPULATION, "diversity": True, "out": out.with_name(f"{out.name}-diversity")}
    return Studies(load_study(out), benchmark({"PEAO": "peao"}, watched, **settings) if watched else None)


def _report(studies: Studies) -> Contents:
    report, watched = contents.contents(studies.main), studies.diversity
    more = contents.exploration(watched, list(watched.problems)) if watched else []
    sections = [
        dataclasses.replace(each, items=each.items + more * (each.title == "Figures")) for each in report.sections
    ]
    return dataclasses.replace(report, sections=sections)


def _measure(studies: Studies, subject: str, metric: str) -> Measure:
    return _figures(studies, subject, metric)._replace(runs=studies.main.settings.runs, digits=5)


def _figures(studies: Studies, subject: str, metric: str) -> Measure:
    study = studies.main
    if metric.startswith("functions_"):
        return _count(study, metric)
    if metric.startswith("wilcoxon"):
        return _wilcoxon(study, ["PO"] if subject == "PEAO vs PO" else list(TEN)[1:])
    if metric.startswith("is_"):
        return _speed(study, subject.split()[0], metric)
    label, number = subject.split()[0], int(re.findall(r"F(\d+)", subject)[0])
    if metric.startswith("approx_iteration"):
        assert studies.diversity
        return _settling(studies.diversity, number)
    if "the rise with k" in subject:
        end, runs = np.min if "low end" in subject else np.max, np.array([_runs(study, k, number) for k in _GROUPS])
        return Measure(lambda picks: end(runs[:, picks].mean(-1), axis=0), note="over k = 2 to 10")
    values = _runs(study, label, number)
    return Measure(lambda picks: _statistic(metric, values[picks]))


def _runs(study: Study, label: str, number: int) -> np.ndarray:
    runs = study.runs
    return runs["best"][(runs["optimizer"] == label) & runs["problem"].str.endswith(f"-f{number}")].to_numpy()


def _statistic(name: str, runs: np.ndarray) -> np.ndarray:
    return runs.min(-1) if name == "best" else runs.mean(-1) if name == "mean" else runs.std(-1, ddof=1)


def _ten(study: Study) -> np.ndarray:
    """(functions, optimizers, runs), with PEAO first."""
    return np.array([[cells[label] for label in TEN] for cells in samples.by_problem(study).values()])


def _count(study: Study, metric: str) -> Measure:
    runs, optima = _ten(study), np.array([[problem.optimum] for problem in study.problems.values()])

    def figures(picks: np.ndarray) -> np.ndarray:
        name = "best" if metric.endswith("optimal") else metric.rpartition("_")[2]
        values = _statistic(name, runs[..., picks])
        unit = 10 ** (np.floor(np.log10(np.maximum(values, 1e-8))) - 4)
        printed = np.rint(values / unit) * unit
        rivals = optima if metric.endswith("optimal") else printed.min(axis=1)
        return (printed[:, 0] - rivals < 1e-8).sum(axis=0)

    return Measure(figures, rounding=0, note="at the paper's five digits, ties included, among its ten optimizers")


def _wilcoxon(study: Study, rivals: list[str]) -> Measure:
    runs = _ten(study)

    def figures(picks: np.ndarray) -> np.ndarray:
        return np.array([worst_p(runs[..., own].mean(-1)) for own in picks])

    def worst_p(means: np.ndarray) -> float:
        columns = dict(zip(TEN, np.array([ties.merge_ties(row, FLOOR) for row in means]).T, strict=True))
        tests = [significance.signed_rank(columns["PEAO"], columns[rival]) for rival in rivals]
        return max(test.p if test.share > 0.5 else 1.0 for test in tests)

    return Measure(figures, at_most=True, note="read as a bound; uncorrected, and 1 where the rival is ahead")


def _settling(study: Study, number: int) -> Measure:
    shares = exploring(study.diversity("PEAO", f"cec2017-f{number}"))
    first = (shares < _NEAR_ZERO).idxmax().where((shares < _NEAR_ZERO).any(), shares.index[-1])
    iterations = np.rint(first.to_numpy(float) / (3 * _POPULATION))
    note = f"our reading: the median run's first checkpoint below {_NEAR_ZERO}%, or its last, to the nearest 100"
    return Measure(lambda picks: np.median(iterations[picks], axis=-1), rounding=50, note=note)


def _speed(study: Study, label: str, metric: str) -> Measure:
    seconds = study.cells.groupby("optimizer")["run_seconds"].sum()[list(_TIMED)]
    holds = {"is_fastest_of_five": seconds.idxmin() == label, "is_slowest_of_five": seconds.idxmax() == label}
    true = holds.get(metric, seconds[label] > seconds["EAO"])
    note = "of these compiled versions, where the paper's are in MATLAB: " + ", ".join(
        f"{name} {time:.3g} s" for name, time in seconds.sort_values().items()
    )
    return fixed(true, note=note)


def _experiment(optimizers: dict[str, str], name: str, *flaws: str) -> Experiment:
    return Experiment(PAPER, flaws, partial(_run, optimizers, name), _measure, _report)


EXPERIMENTS = {
    "peao-cec2017": _experiment(
        TEN,
        "cec2017",
        _UNEQUAL,
        "The paper counts PEAO's best means as 21 in one place and as 19 in another.",
        "Its diversity, Eq 10, lacks an absolute value, which is supplied here.",
    ),
    "peao-groups": _experiment(
        _GROUPS, "cec2022", "50 individuals do not divide into 4, 6 or 8 groups. Ours are rounded to 52, 48 and 48."
    ),
    "peao-ablation": _experiment(_ABLATIONS, "cec2022"),
    "peao-runtime": _experiment(_TIMED, "cec2022", _UNEQUAL),
}
