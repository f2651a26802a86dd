"""Figures with a row for each optimizer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxopt_meta.report import samples, summaries
from jaxopt_meta.report.figures import scales, style
from jaxopt_meta.study.records import Key
from jaxopt_meta.study.tables import Study


def error_boxes(study: Study, problems: Sequence[str | Key] | None = None) -> Figure:
    """Box plots of the runs' final errors, or of their values where no optimum is known."""
    keys = samples.chosen(study, problems)
    cells, optima = samples.by_problem(study, keys), [study.problems[key].optimum for key in keys]
    what = "Final error" if None not in optima else "Final value" if set(optima) == {None} else "Final error, or value"
    figure, panels = style.rows_sheet(samples.titles(study, keys), what, samples.labels(study))
    thresholds = scales.find_log_thresholds(study)
    for panel, key, optimum in zip(panels, keys, optima, strict=True):
        values = {label: best.to_numpy() - (optimum or 0) for label, best in cells[key].items()}
        _boxes(panel, study, values, thresholds.get(key))
    return figure


def std_boxes(study: Study) -> Figure:
    """Box plots, over the problems, of each optimizer's standard deviations."""
    groups, stds = samples.groups(study), study.summary().set_index(["problem", "dim"])
    figure, panels = style.rows_sheet(list(groups), "STD of the final values", samples.labels(study))
    for panel, keys in zip(panels, groups.values(), strict=True):
        own = stds[stds.index.isin(keys)]
        tolerances = [
            samples.compute_tolerance(study, key, best) for key, best in zip(own.index, own["best"], strict=True)
        ]
        by_optimizer = own["std"].mask(own["std"].to_numpy() <= tolerances, 0).groupby(own["optimizer"].to_numpy())
        threshold = min(map(study.get_error_threshold, keys))
        _boxes(panel, study, {str(label): values.to_numpy() for label, values in by_optimizer}, threshold)
    return figure


def runtime_bars(study: Study) -> Figure:
    """Seconds for all runs, with compilation apart."""
    times = summaries.runtime(study).groupby("optimizer", sort=False)[["run_seconds", "compile_seconds"]].sum()
    figure, (panel,) = style.rows_sheet([""], "Seconds for all runs", list(times.index))
    looks, rows = style.looks(study.optimizers), np.arange(len(times))
    searching = panel.barh(rows, times["run_seconds"], 0.6, color=[looks[label]["color"] for label in times.index])
    compiling = panel.barh(
        rows, times["compile_seconds"], 0.6, times["run_seconds"], color="white", edgecolor="#555", hatch="////", lw=0.5
    )
    texts = [f"{run:.3g} + {compiled:.2g}" for run, compiled in times.to_numpy()]
    panel.bar_label(compiling, texts, padding=3, fontsize=style.FONT)
    panel.set_xlim(0, 1.16 * times.sum(axis=1).max())
    settings: dict[str, Any] = {"ncols": 2, "fontsize": style.FONT, "frameon": False}
    figure.legend([searching[0], compiling[0]], ["searching (filled)", "compiling"], loc="upper center", **settings)
    return figure


def _boxes(panel: Axes, study: Study, values: dict[str, np.ndarray], threshold: float | None) -> None:
    """Quartiles, whiskers over all finite values, and the optimizer's marker at the median.

    With a `threshold`, the axis is logarithmic and values up to it are drawn at 0.
    """
    zero = scales.locate_zero(np.concatenate(list(values.values())), threshold or 0)
    looks, drawn = style.looks(study.optimizers), [np.empty(0)]
    for row, label in enumerate(samples.labels(study)):
        own = values.get(label, np.empty(0))
        if (own := own[np.isfinite(own)]).size:
            five = np.quantile(own, [0, 0.25, 0.5, 0.75, 1])
            drawn.append(five if threshold is None else np.maximum(zero, scales.drawable(five, threshold, zero)))
            (least, low, middle, high, most), colour = drawn[-1], looks[label]["color"]
            panel.plot([least, most], [row, row], "|-", color=colour, linewidth=0.7, markersize=3, zorder=1)
            corners = [low, high, high, low], row + 0.32 * np.array([-1, -1, 1, 1])
            panel.fill(*corners, facecolor=(colour, 0.3), edgecolor=colour, linewidth=0.7)
            panel.plot(middle, row, **style.larger(looks[label]))
    if threshold is not None:
        scales.log_axis(panel, "x", np.concatenate(drawn), zero, ticks=4)
