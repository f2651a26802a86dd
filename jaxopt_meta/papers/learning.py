"""What the experiments on tuning and selection share. Their results are an assessment for each data set."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxopt_meta.errors import InvalidValueError, unknown
from jaxopt_meta.learn import metrics
from jaxopt_meta.learn.assess import assess
from jaxopt_meta.learn.assessment import Assessment, Name
from jaxopt_meta.learn.data.dataset import Labelled
from jaxopt_meta.learn.data.splits import Plan
from jaxopt_meta.learn.method import Method
from jaxopt_meta.learn.search import Searcher
from jaxopt_meta.papers.experiment import Experiment, Measure, Options, Untestable
from jaxopt_meta.report.document import Contents
from jaxopt_meta.report.learning.contents import contents
from jaxopt_meta.report.table import Table

Results = dict[str, Assessment]
NOT_RUN = Untestable("this optimizer was left out of the run")
CHANCE = "many settings tie, so the one that a search returns is chance"
_FAIR = "equal evaluations and unseen test samples"


def experiment(paper: str, flaws: tuple[str, ...], **parts: Any) -> Experiment:
    usual: dict[str, Any] = {"report": _report, "fair": _FAIR, "gaps": gaps}
    return Experiment(paper, flaws, **usual | parts)


def held_out(
    data: Labelled,
    methods: Sequence[Method],
    rivals: Sequence[Searcher],
    out: Path,
    options: Options,
    *,
    share: float,
    runs: int,
) -> Assessment:
    """Tested on a share of the samples, in so many runs unless the user wants others. No model is saved."""
    plan = Plan(share, 0, options.runs or runs, options.seed)
    return assess(data, methods, rivals, plan, out, bool(options.progress), final=False)


def searchers(optimizers: Mapping[str, str], population: int, evaluations: int, iterations: int = 0) -> list[Searcher]:
    """With equal iterations if there are any, as in the papers, and otherwise with equal evaluations."""
    return [
        Searcher(spec, None if iterations else evaluations, population, iterations or None, label)
        for label, spec in optimizers.items()
    ]


def chosen(optimizers: Mapping[str, str], options: Options) -> dict[str, str]:
    """Those of the paper's optimizers, by their labels, that the user wants."""
    known = {name.lower(): label for label, spec in optimizers.items() for name in (spec, label)}
    for name in options.optimizers or ():
        if name.lower() not in known:
            raise InvalidValueError(unknown("optimizer in this experiment", name, map(str.lower, optimizers)))
    wanted = {known[name.lower()] for name in options.optimizers or known}
    return {label: spec for label, spec in optimizers.items() if label in wanted}


def files(source: Path | None, names: tuple[str, ...]) -> dict[str, Path]:
    """Of a folder's files, those named after one of the data sets, like Colon.arff.xz; or the file that is given."""
    if source is None:
        return {}
    if not source.is_dir():
        return {source.name.partition(".")[0].lower(): source}
    found = {path.name.partition(".")[0].lower(): path for path in sorted(source.iterdir(), reverse=True)}
    if not found.keys() & set(names):
        raise InvalidValueError(f"{source} has no file that is named after one of these data sets: {', '.join(names)}.")
    return {name: found[name] for name in names if name in found}


def of_samples(assessment: Assessment, name: Name, metric: str, note: str = "") -> Measure:
    """A score that the paper took from one split. A metric that ends in _pct is in percent."""
    rows, probabilities = assessment.together(name)
    y, drawn = assessment.y[rows], round(len(rows) / len(assessment.entries[name]))

    def figures(picks: np.ndarray) -> np.ndarray:
        weights = np.array([np.bincount(own, minlength=len(y)) for own in picks])
        score = metrics.measure(metric.removesuffix("_pct"), y, probabilities, weights)
        return np.nan_to_num(score) * (100 if metric.endswith("_pct") else 1)

    # Resampling finds no doubt in a perfect score. Up to 5.3 errors are expected where none occur once in 200 times.
    perfect = figures(np.arange(len(y))[None])[0] == 100
    return Measure(figures, len(y), drawn, rounding=100 * 5.3 / len(y) if perfect else None, note=note)


def of_splits(values: Any, note: str = "") -> Measure:
    """A figure of which each split gives one, and the paper had one."""
    return Measure(lambda picks: np.asarray(values, float)[picks].mean(-1), len(values), 1, note=note)


def _report(results: Results) -> Contents:
    reports = {name: contents(each) for name, each in results.items()}
    sections = [section.prefixed(name, name) for name, each in reports.items() for section in each.sections]
    return Contents(
        "",
        [f"{name}: {line}" for name, each in reports.items() for line in each.findings],
        [f"{name}: {line}" for name, each in reports.items() for line in each.limits + each.notes],
        sections,
        [line for each in reports.values() for line in each.references],
        " ".join(dict.fromkeys(filter(None, (each.notice for each in reports.values())))),
    )


def gaps(paper: Results, fair: Results) -> list[Table]:
    def means(results: Results) -> pd.DataFrame:
        frames = {name: each.metrics.groupby(["optimizer", "model"], sort=False) for name, each in results.items()}
        return pd.concat(
            {name: own[["accuracy", "evaluations"]].mean() for name, own in frames.items()}, names=["data"]
        )

    own, other = means(paper).astype(float), means(fair).astype(float)
    frame = 100 * pd.DataFrame({"Paper's protocol": own["accuracy"]}).assign(Fair=other["accuracy"])
    frame["Gap"] = frame["Paper's protocol"] - frame["Fair"]
    frame = frame.round(2).assign(
        **{"Evaluations": own["evaluations"].round(), "Fair ones": other["evaluations"].round()}
    )
    frame = frame[~frame.index.get_level_values("optimizer").str.startswith("filter")]
    return [Table("protocols", "Mean accuracy in % under both protocols", frame, [], None, "g")]
