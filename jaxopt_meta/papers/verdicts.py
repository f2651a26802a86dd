"""The one rule by which a claim is judged."""

from decimal import Decimal
from typing import NamedTuple

import numpy as np

from jaxopt_meta.papers.experiment import Measure, Untestable
from jaxopt_meta.study.official.rules import FLOOR

RULE = (
    "A figure is reproduced if, within its rounding and 1e-8, it lies between low and high: the central 99% of 1,000 "
    "imagined repeats of the experiment. Each resamples our runs, splits or test samples twice, for our sampling error "
    "and for the paper's. A bound, or a statement that is true or false, is reproduced if it holds for our runs."
)
_REPEATS = 1000


class Verdict(NamedTuple):
    measured: float | bool | None
    low: float | None
    high: float | None
    reproduced: bool | None  # None if it is not testable

    @property
    def words(self) -> str:
        return "not testable" if self.reproduced is None else "reproduced" if self.reproduced else "not reproduced"


def judge(paper: str, measure: Measure | Untestable) -> Verdict:
    if isinstance(measure, Untestable):
        return Verdict(measure.measured, None, None, None)
    runs = measure.runs
    measured = measure.figures(np.arange(runs)[None])[0].item()
    if paper in ("true", "false"):
        return Verdict(measured, None, None, measured == (paper == "true"))
    claimed = float(paper)
    if measure.at_most:
        return Verdict(measured, None, None, measured <= claimed)
    once, twice = np.random.default_rng(0).integers(runs, size=(2, _REPEATS, runs))
    repeats = measure.figures(np.take_along_axis(once, twice[:, : measure.drawn], axis=1))
    low, high = np.quantile(repeats, [0.005, 0.995], method="nearest").tolist()
    low, high = min(low, measured), max(high, measured)
    written = Decimal(paper)
    place = written.adjusted() + 1 - (measure.digits or len(written.as_tuple().digits))
    last_digit = 10.0**place if claimed else 0
    slack = max(FLOOR, last_digit / 2 if measure.rounding is None else measure.rounding)
    return Verdict(measured, low, high, low - slack <= claimed <= high + slack)
