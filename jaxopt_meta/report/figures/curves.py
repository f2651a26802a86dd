"""Figures against the evaluations spent."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.report import samples
from jaxopt_meta.report.figures import scales, style
from jaxopt_meta.study.records import Key
from jaxopt_meta.study.tables import Study

TARGETS = np.logspace(-8, 4, 61)


def convergence(study: Study, problems: Sequence[str | Key] | None = None) -> Figure:
    """The median error so far, in a band from the lower to the upper quartile. Values, where no optimum is known."""
    keys, looks, cells = samples.chosen(study, problems), style.looks(study.optimizers), samples.entered(study)
    optima = [study.problems[key].optimum for key in keys]
    what = "Error" if None not in optima else "Value" if set(optima) == {None} else "Error, or value"
    figure, panels = style.sheet(samples.titles(study, keys), "Evaluations", what, _legend(study))
    thresholds = scales.find_log_thresholds(study)
    for panel, key, optimum in zip(panels, keys, optima, strict=True):
        histories = {label: study.history(label, *key) for label in cells[key]}
        quartiles = {label: _compute_quartiles(history - (optimum or 0)) for label, history in histories.items()}
        if key in thresholds:
            zero = scales.locate_zero(np.hstack(list(quartiles.values())), thresholds[key])
            quartiles = {label: scales.drawable(rows, thresholds[key], zero) for label, rows in quartiles.items()}
        for index, (label, history) in enumerate(histories.items()):
            low, middle, high = quartiles[label]
            panel.fill_between(history.index, low, high, color=looks[label]["color"], alpha=0.1, linewidth=0)
            panel.plot(
                history.index, middle, markevery=_marks(index, len(middle)), zorder=3 - index / 999, **looks[label]
            )
        if key in thresholds:
            scales.log_axis(panel, "y", np.hstack(list(quartiles.values())), zero)
        scales.count_axis(panel.xaxis)
        panel.set_xlim(left=0)
    return figure


def _compute_quartiles(history: pd.DataFrame) -> np.ndarray:
    """Return (3, checkpoints) quartiles. Runs without a finite value count as the worst."""
    quartiles = np.quantile(np.nan_to_num(history.to_numpy()), [0.25, 0.5, 0.75], axis=1)
    return np.where(quartiles > 1e305, np.nan, quartiles)


def exploration(study: Study, problems: Sequence[str | Key] | None = None) -> Figure:
    """Diversity as a share of the run's highest, averaged over the runs. The rest of 100% is exploitation."""
    keys, looks, cells = samples.chosen(study, problems), style.looks(study.optimizers), samples.entered(study)
    legend = _legend(study)
    alone = len(legend) == 1
    if alone:
        ((label, look),) = legend.items()
        legend = {f"{label}, exploration": look, f"{label}, exploitation": _exploiting(look)}
    what = "Share, %" if alone else "Exploration, %"
    figure, panels = style.sheet(samples.titles(study, keys), "Evaluations", what, legend)
    for panel, key in zip(panels, keys, strict=True):
        for place, label in enumerate(cells[key]):
            share = exploring(study.diversity(label, *key)).mean(axis=1)
            panel.plot(share.index, share, markevery=_marks(place, len(share)), **looks[label])
            if alone:
                panel.plot(share.index, 100 - share, markevery=_marks(1, len(share)), **_exploiting(looks[label]))
        panel.set(ylim=(-3, 103), xlim=(0, None))
        scales.count_axis(panel.xaxis)
    return figure


def exploring(diversity: pd.DataFrame) -> pd.DataFrame:
    """Each run's diversity in percent of its highest."""
    return 100 * diversity / diversity.max().replace(0, 1)


def ecdf(study: Study) -> Figure:
    """The share of (problem, run, target) that is reached, for 61 errors on a log scale.

    They run from 1e4 down to 1e-8 on a suite's functions, and over the range of all runs on other problems. It covers
    the problems that all optimizers have, whose optimum is known and has no run below it.
    """
    groups, looks = comparable(study), style.looks(study.optimizers)
    if not groups:
        raise InvalidValueError(
            "The study has no problem on which all its optimizers have run, with a known optimum that no run is below."
        )
    figure, panels = style.sheet(list(groups), "Evaluations", "Share of targets reached", _legend(study))
    for panel, keys in zip(panels, groups.values(), strict=True):
        targets = {key: _choose_targets(study, key) for key in keys}
        for place, label in enumerate(samples.labels(study)):
            shares = {}
            for key in keys:
                errors = study.history(label, *key) - (study.problems[key].optimum or 0)
                shares[key] = pd.Series((errors.to_numpy()[..., None] <= targets[key]).mean(axis=(1, 2)), errors.index)
            share = pd.DataFrame(shares).sort_index().ffill().fillna(0).mean(axis=1)
            panel.plot(share.index, share, markevery=(0.01 * place, 0.12), **looks[label])
        panel.set(xscale="log", ylim=(0, None))
        panel.tick_params(which="minor", labelsize=style.FONT)
    return figure


def _choose_targets(study: Study, key: Key) -> np.ndarray:
    if study.get_error_threshold(key):
        return TARGETS
    optimum = study.problems[key].optimum or 0
    errors = np.concatenate(
        [study.history(label, *key).to_numpy().ravel() - optimum for label in samples.labels(study)]
    )
    tolerance = samples.compute_tolerance(study, key, optimum)
    unsolved = errors[np.isfinite(errors) & (errors > tolerance)]
    if not unsolved.size:
        return np.array([tolerance])
    targets = np.geomspace(unsolved.min(), unsolved.max(), len(TARGETS))
    if (errors <= tolerance).any():
        targets[0] = tolerance  # so that only solved runs reach every target
    return targets


def comparable(study: Study) -> dict[str, list[Key]]:
    cells, count = samples.entered(study), len(samples.labels(study))
    thresholds = scales.find_log_thresholds(study)
    groups = {
        group: [key for key in keys if key in thresholds and len(cells[key]) == count]
        for group, keys in samples.groups(study).items()
    }
    return {group: keys for group, keys in groups.items() if keys}


def _legend(study: Study) -> dict[str, dict[str, Any]]:
    looks = style.looks(study.optimizers)
    return {label: looks[label] for label in samples.labels(study)}


def _exploiting(look: dict[str, Any]) -> dict[str, Any]:
    return look | {
        "linestyle": "--",
        "markerfacecolor": "white",
        "markeredgecolor": look["color"],
        "markeredgewidth": 0.7,
    }


def _marks(place: int, points: int) -> slice:
    """About four markers a line, at other places for each."""
    step = max(1, points // 4)
    return slice((5 * place + 1) % step, None, step)
