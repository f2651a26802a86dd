"""The figures of an assessment."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from jaxopt_meta.learn import metrics
from jaxopt_meta.learn.assessment import Assessment, Name
from jaxopt_meta.report.figures import style
from jaxopt_meta.report.learning.tables import by_split, get_unit, label, spell_metric, title

_GRID = np.linspace(0, 1, 201)
_MOST_MATRICES = 6


def bars(assessment: Assessment) -> Figure:
    summary, looks = assessment.summary, _looks(assessment)
    figure, panels = style.rows_sheet(list(map(title, metrics.SIX)), "%", _labels(assessment))
    for panel, metric in zip(panels, metrics.SIX, strict=True):
        mean, low, high = 100 * summary[summary["metric"] == metric][["mean", "low", "high"]].to_numpy().T
        colours = [look["color"] for look in looks.values()]
        panel.barh(range(len(mean)), mean, 0.7, xerr=[mean - low, high - mean], color=colours, error_kw={"lw": 0.7})
        panel.set_xlim(0, 101)
    return figure


def splits(assessment: Assessment) -> Figure:
    figure, (panel,) = style.rows_sheet([""], _label_score(assessment, " of each split"), _labels(assessment))
    scores = get_unit(assessment.metric)[0] * by_split(assessment)
    for row, (name, look) in enumerate(_looks(assessment).items()):
        own = scores[name].dropna().to_numpy()
        panel.plot(own, row + np.linspace(-0.25, 0.25, len(own)), **look)[0].set_linestyle("")
        panel.plot([own.mean()] * 2, [row - 0.4, row + 0.4], color="black", linewidth=1)
    return figure


def curves(assessment: Assessment, precision: bool) -> Figure:
    """ROC or precision-recall curves, averaged over the splits and, if there are more than two, the classes."""
    figure, panels = _by_model(assessment, *(("Recall", "Precision") if precision else ("1 - specificity", "Recall")))
    classes = range(len(assessment.classes) == 2, len(assessment.classes))
    for model, panel in panels.items():
        for place, (name, look) in enumerate(_looks(assessment, searched=True).items()):
            if name[1] == model:
                pairs = [
                    (assessment.y[o.rows] == c, o.probabilities[:, c])
                    for o in assessment.entries[name]
                    for c in classes
                ]
                heights = [_curve(true, scores, precision) for true, scores in pairs if 0 < true.sum() < len(true)]
                if heights:
                    panel.plot(_GRID, np.mean(heights, axis=0), markevery=(3 + 5 * place % 40, 40), **look)
        if not precision:
            panel.plot([0, 1], [0, 1], ":", color="#999", linewidth=0.7)
        panel.set(xlim=(-0.01, 1.01), ylim=(0, 1.02))
    return figure


def convergence(assessment: Assessment) -> Figure:
    figure, panels = _by_model(assessment, "Evaluations", "Lowest cost so far")
    for place, (name, look) in enumerate(_looks(assessment, searched=True).items()):
        histories = [outcome.history for outcome in assessment.entries[name]]
        at = np.unique(np.linspace(1, max(map(len, histories)), 200).round().astype(int))
        mean = np.mean([own[np.minimum(at, len(own)) - 1] for own in histories], axis=0)
        step = max(1, len(at) // 5)
        panels[name[1]].plot(at, mean, drawstyle="steps-post", markevery=(3 * place % step, step), **look)
    return figure


def costs(assessment: Assessment) -> Figure:
    figure, panels = _by_model(assessment, "Seconds of a search", _label_score(assessment))
    factor, _ = get_unit(assessment.metric)
    grouped = assessment.metrics.groupby(["optimizer", "model"])
    for name, look in _looks(assessment, searched=True).items():
        own = grouped.get_group(name)
        panels[name[1]].plot(own["seconds"].median(), factor * own[assessment.metric].mean(), **style.larger(look))
    for panel in panels.values():
        panel.set_xlim(0, 1.05 * panel.get_xlim()[1])
    return figure


def confusions(assessment: Assessment) -> Figure:
    names, classes = list(assessment.searched)[:_MOST_MATRICES], list(map(_short, assessment.classes))
    titles = [label(assessment, name) for name in names]
    figure, panels = style.sheet(titles, "Predicted", "True", left=0.3 + style.label_room(classes), gap=0.9)
    for panel, name in zip(panels, names, strict=True):
        own = assessment.entries[name]
        counts = np.sum(
            [metrics.confusion(assessment.y[o.rows], o.probabilities.argmax(1), len(classes)) for o in own], 0
        )
        panel.imshow(counts, cmap="Blues", vmin=0)
        panel.set_xticks(range(len(classes)), classes if len(classes) < 4 else map(str, range(1, len(classes) + 1)))
        panel.set_yticks(
            range(len(classes)), [f"{text} ({n})" if len(classes) > 3 else text for n, text in enumerate(classes, 1)]
        )
        for (row, column), count in np.ndenumerate(counts) if len(classes) <= 12 else ():
            colour = "white" if count > counts.max() / 2 else "black"
            panel.text(column, row, f"{count:,.0f}", ha="center", va="center", fontsize=style.FONT, color=colour)
    return figure


def densities(assessment: Assessment) -> Figure:
    shown, looks = assessment.exhibits["densities"], style.looks(assessment.classes)
    figure, panels = style.sheet([_cut(each["name"], 32) for each in shown], "", "Density", looks, height=1.1)
    for panel, each in zip(panels, shown, strict=True):
        named = any(isinstance(place, str) for place in each["at"])
        at = np.arange(len(each["at"])) if named else each["at"]
        for heights, look in zip(each["heights"], looks.values(), strict=True):
            panel.plot(at, heights, **look | ({"linestyle": ""} if named else {"markevery": 8}))
            panel.fill_between(at, heights, color=look["color"], alpha=0.12 * (not named), linewidth=0)
        if named:
            panel.set_xticks(at, [_short(text, 9) for text in each["at"]], rotation=30, fontsize=style.FONT - 2)
    return figure


def correlations(assessment: Assessment) -> Figure:
    names = [_short(row[0]) for row in assessment.exhibits["relevance"]]
    figure = Figure((style.WIDTH, 0.9 * style.WIDTH), layout="constrained")
    panel, size = figure.add_subplot(), min(style.FONT, 300 / len(names))
    image = panel.imshow(assessment.exhibits["correlations"], cmap="RdBu_r", vmin=-1, vmax=1)
    panel.set_xticks(range(len(names)), names, rotation=90, fontsize=size)
    panel.set_yticks(range(len(names)), names, fontsize=size)
    figure.colorbar(image, shrink=0.6).ax.tick_params(labelsize=style.FONT)
    return figure


def relevance(assessment: Assessment) -> Figure:
    names, chosen, chi_square, _, f, information = zip(*assessment.exhibits["relevance"], strict=True)
    figure, panels = style.rows_sheet(["Chi-square", "F", "Mutual information"], "", [name[:24] for name in names])
    for panel, values in zip(panels, (chi_square, f, information), strict=True):
        panel.barh(
            range(len(names)), np.minimum(values, 1e9), 0.7, color=["#0072b2" if own else "#ccc" for own in chosen]
        )
    return figure


def grad_cam(assessment: Assessment) -> Figure:
    shown, classes = assessment.exhibits["grad_cam"], list(map(_short, assessment.classes))
    figure = Figure((style.WIDTH, 2.9), layout="constrained")
    grid = figure.subplots(2, len(shown["images"]), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    columns = zip(grid.T, shown["images"], shown["heat"], shown["true"], shown["probabilities"], strict=True)
    for (above, below), image, heat, true, chances in columns:
        for panel in (above, below):
            panel.imshow(image, extent=(0, 1, 0, 1))
        below.imshow(heat, cmap="inferno", alpha=0.55, extent=(0, 1, 0, 1), interpolation="bilinear", vmin=0, vmax=1)
        above.set_title(classes[true], fontsize=style.FONT)
        below.set_xlabel(f"{classes[chances.argmax()]}, {chances.max():.0%}", fontsize=style.FONT)
    return figure


def energy() -> Figure:
    from jaxopt_meta.optimizers.hhho import escaping_energy

    looks, share = style.looks(["DO-H-HHO", "H-HHO", "HHO, at most"]), np.linspace(0, 1, 101)
    figure, (panel,) = style.sheet([""], "Share of a search", "Escaping energy", looks)
    lines = escaping_energy(share, True), escaping_energy(share, False), 2 * (1 - share)
    for line, look in zip(lines, looks.values(), strict=True):
        panel.plot(share, line, markevery=10, **look)
    panel.axhline(1, color="#999", linewidth=0.7, linestyle=":")
    return figure


def _curve(true: np.ndarray, scores: np.ndarray, precision: bool) -> np.ndarray:
    if not precision:
        return np.interp(_GRID, *roc_curve(true, scores)[:2])
    heights, recalls, _ = precision_recall_curve(true, scores)
    return heights[np.searchsorted(-recalls, -_GRID, side="right") - 1]


def _by_model(assessment: Assessment, x: str, y: str) -> tuple[Figure, dict[str, Axes]]:
    models = list(dict.fromkeys(model for _, model in assessment.searched))
    legend = {optimizer: look for (optimizer, _), look in _looks(assessment, searched=True).items()}
    figure, panels = style.sheet(models, x, y, legend)
    return figure, dict(zip(models, panels, strict=True))


def _looks(assessment: Assessment, searched: bool = False) -> dict[Name, dict[str, Any]]:
    """An optimizer looks the same with every model."""
    looks = style.looks(dict.fromkeys(optimizer for optimizer, _ in assessment.entries))
    return {name: looks[name[0]] for name in (assessment.searched if searched else assessment.entries)}


def _label_score(assessment: Assessment, suffix: str = "") -> str:
    _, unit = get_unit(assessment.metric)
    return f"Test {spell_metric(assessment.metric)}{suffix}{f', {unit}' if unit else ''}"


def _labels(assessment: Assessment) -> list[str]:
    return [label(assessment, name) for name in assessment.entries]


def _short(text: str, length: int = 20) -> str:
    return style.literal(_cut(text, length))


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
