"""What a paper's file provides for each of its experiments."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxopt_meta.report.document import Contents
from jaxopt_meta.report.table import Table

# From (samples, runs) indices, which pick the runs of each imagined repeat of the experiment, to (samples,) figures.
Figures = Callable[[np.ndarray], np.ndarray]


class Measure(NamedTuple):
    """How one claim is measured."""

    figures: Figures
    runs: int = 1  # that there are to pick from: runs, splits or test samples
    drawn: int | None = None  # those behind the paper's figure, if it is not as many
    at_most: bool = False  # the paper's figure is a bound
    rounding: float | None = None  # of the paper's figure; by default half of its last digit
    note: str = ""
    digits: int = 0  # significant ones, if the paper means more than it writes


def fixed(value: float, **details: Any) -> Measure:
    """A figure that resampling does not change."""
    return Measure(lambda picks: np.full(len(picks), value), **details)


class Untestable(NamedTuple):
    note: str  # the reason
    measured: float | None = None  # the nearest thing that we have


class Options(NamedTuple):
    quick: bool = False
    seed: int = 0
    progress: bool | None = None
    data: Path | None = None
    optimizers: Sequence[str] | None = None
    runs: int | None = None
    evaluations: int | None = None
    classes: str | None = None
    patches: bool = False
    weights: str | None = None


class Experiment(NamedTuple):
    paper: str
    flaws: tuple[str, ...]
    run: Callable[[Path, bool, Options], Any]  # in a folder, under the fair protocol or the paper's
    measure: Callable[[Any, str, str], Measure | Untestable]  # from those results, and a claim's subject and metric
    report: Callable[[Any], Contents]
    fair: str = "equal evaluations"  # what the fair protocol is; empty if the paper's own is fair
    options: tuple[str, ...] = ()  # that it takes, beyond the first three
    gaps: Callable[[Any, Any], list[Table]] = lambda paper, fair: []  # between the protocols
