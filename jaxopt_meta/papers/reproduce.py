"""Running an experiment under the paper's protocol and the fair one."""

from collections.abc import Sequence
from importlib import import_module
from os import PathLike
from pathlib import Path

import pandas as pd

from jaxopt_meta.errors import InvalidValueError, unknown, whole_number
from jaxopt_meta.papers import findings
from jaxopt_meta.papers.catalogue import CATALOGUE
from jaxopt_meta.papers.experiment import Experiment, Options
from jaxopt_meta.report import write
from jaxopt_meta.study import files
from jaxopt_meta.study.csv_text import format_csv


def reproduce(
    experiment: str,
    out: str | PathLike[str],
    *,
    quick: bool = False,
    seed: int = 0,
    progress: bool | None = None,
    data: str | PathLike[str] | None = None,
    optimizers: Sequence[str] | None = None,
    runs: int | None = None,
    evaluations: int | None = None,
    classes: str | None = None,
    patches: bool = False,
    weights: str | None = None,
) -> pd.DataFrame:
    """Run one of the papers' experiments, write its report and claims.csv to `out`, and return the claims.

    The same call resumes. `quick` tries it out on a fraction of the work. The experiments on tuning and selection take
    some of the arguments from `data` on, as docs/papers.md lists.
    """
    name, out, source = experiment.lower(), Path(out), None if data is None else Path(data)
    options = Options(quick, seed, progress, source, optimizers, runs, evaluations, classes, patches, weights)
    chosen, marker = experiment_named(experiment), out / "experiment.txt"
    _check(name, chosen, options)
    what = name + " --quick" * quick
    if marker.exists() and (other := marker.read_text().strip()) != what:
        raise InvalidValueError(f"{out} holds the experiment {other}, not {what}. Choose another folder.")
    if not marker.exists() and (out / "report.html").exists():
        raise InvalidValueError(f"{out} holds the report of something else. Choose another folder.")
    out.mkdir(parents=True, exist_ok=True)
    files.write(marker, f"{what}\n".encode())
    results = {each: chosen.run(out / each, each == "fair", options) for each in ("paper", "fair")[not chosen.fair :]}
    claims = findings.judged(name, chosen, results, quick)
    report = findings.contents(CATALOGUE[name].about, chosen, results, claims, quick)
    claims.attrs["notice"] = report.notice
    marked = claims.assign(notice=report.notice) if report.notice.removeprefix(findings.QUICK) else claims
    files.write(out / "claims.csv", format_csv(marked).encode())
    write.write(report, out)
    return claims


def experiment_named(name: str) -> Experiment:
    if name.lower() not in CATALOGUE:
        raise InvalidValueError(unknown("experiment", name, CATALOGUE))
    return import_module(f"{__package__}.{CATALOGUE[name.lower()].module}").EXPERIMENTS[name.lower()]


def _check(name: str, experiment: Experiment, options: Options) -> None:
    for option, default in [*Options._field_defaults.items()][3:]:
        if getattr(options, option) is not default and option not in experiment.options:
            raise InvalidValueError(f"{name} takes no --{option}. Leave it out.")
    for option, count in (("runs", options.runs), ("evaluations", options.evaluations)):
        if count is not None:
            whole_number(option, count, 1)
