"""A log axis that shows zero, and an axis of counts."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from jaxopt_meta.report import samples
from jaxopt_meta.study.official.rules import FLOOR
from jaxopt_meta.study.records import Key
from jaxopt_meta.study.tables import Study

_LOG_LIMIT = 1e300
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def find_log_thresholds(study: Study) -> dict[Key, float]:
    """Return the error that is drawn as 0, for each problem whose errors a log axis can show.

    That leaves out the problems without an optimum, and those with runs below it.
    """
    below_optimum = samples.find_runs_below_optimum(study)
    return {
        key: float(samples.compute_tolerance(study, key, problem.optimum))
        for key, problem in study.problems.items()
        if problem.optimum is not None and key not in below_optimum
    }


def locate_zero(errors: np.ndarray, threshold: float) -> float:
    """Return where a log axis shows 0: a tenth of a suite's threshold, or else of the smallest error."""
    if threshold == FLOOR:
        return threshold / 10
    positive = errors[np.isfinite(errors) & (errors > threshold)]
    return max(positive.min(), 1 / _LOG_LIMIT) / 10 if positive.size else 1.0


def drawable(errors: np.ndarray, threshold: float, zero: float) -> np.ndarray:
    """For a log axis: errors up to `threshold` at `zero`, and nothing for a run that found no finite value."""
    clipped = np.clip(errors, 1 / _LOG_LIMIT, _LOG_LIMIT)
    return np.where(np.isfinite(errors), np.where(errors <= threshold, zero, clipped), np.nan)


def log_axis(panel: Axes, which: str, drawn: np.ndarray, zero: float, ticks: int = 5) -> None:
    """Make the "x" or the "y" axis logarithmic, for values from `drawable`."""
    finite = np.log10(drawn[np.isfinite(drawn)])
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    margin, axis = min(5.0, 0.06 * (high - low)) or 0.5, getattr(panel, f"{which}axis")
    panel.set(**{f"autoscale{which}_on": False})
    panel.set(**{f"{which}scale": "log", f"{which}lim": (10 ** (low - margin), 10 ** (high + margin))})
    if high - low > 1.8:  # each kind of mark is used where, with the margins, at least two of them fit
        places = MaxNLocator(ticks, integer=True).tick_values(low - margin, high + margin)
        marks = {10.0**n: "10" + str(int(n)).translate(_RAISED) for n in places if low - margin <= n <= high + margin}
    elif high - low > 0.9 or high == low:
        values = [step * 10.0**n for n in range(math.floor(low) - 1, math.ceil(high) + 1) for step in (1, 3)]
        marks = {value: f"{value:g}" for value in values if low - margin <= math.log10(value) <= high + margin}
    else:
        values = list(MaxNLocator(ticks - 2).tick_values(10**low, 10**high))
        marks = {value: f"{value:.6g}" for value in values if 10 ** (low - margin) <= value <= 10 ** (high + margin)}
    if (drawn == zero).any():
        marks = {zero: "0"} | {
            at: text for at, text in marks.items() if math.log10(at) - math.log10(zero) > max(0.5, 0.12 * (high - low))
        }
    axis.set_ticks(list(marks), list(marks.values()))
    axis.set_minor_locator(NullLocator())


def count_axis(axis: Axis) -> None:
    """Ticks such as 50k."""
    axis.set_major_locator(MaxNLocator(4))
    axis.set_major_formatter(
        FuncFormatter(lambda n, _: f"{n / 1e6:g}M" if n >= 1e6 else f"{n / 1e3:g}k" if n >= 1e3 else f"{n:g}")
    )
