"""The critical-difference diagram."""

import itertools

import pandas as pd
from matplotlib.figure import Figure

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.report import comparisons
from jaxopt_meta.report.figures import style
from jaxopt_meta.study.tables import Study

_WEAK = "\nToo few problems differ for some or all pairs ever to be significant, so a bar is no evidence."


def critical_difference(study: Study) -> Figure:
    """Mean ranks, with a bar over each range of optimizers in which no pair differs significantly by `pairwise`."""
    return diagram(study, comparisons.friedman(study), comparisons.pairwise(study))


def diagram(study: Study, mean_ranks: pd.DataFrame, tests: pd.DataFrame) -> Figure:
    """`critical_difference`, from tables of `friedman` and `pairwise` that are at hand."""
    groups = dict(iter(mean_ranks.groupby("problems", sort=False)))
    if not groups:
        raise InvalidValueError("Ranks need two optimizers, and a problem on which all have run.")
    looks = style.looks(study.optimizers)
    height = sum(1.45 + 0.17 * len(ranks) for ranks in groups.values())
    figure = Figure((style.WIDTH, height), layout="constrained")
    for panel, (group, table) in zip(figure.subplots(len(groups), squeeze=False)[:, 0], groups.items(), strict=True):
        ranks, count = dict(zip(table["optimizer"], table["mean_rank"], strict=True)), len(table)
        pairs = tests[tests["problems"] == group]
        own = pairs[pairs["outcome"] != "tie"]
        bars = cliques(list(ranks), set(map(frozenset, zip(own["optimizer"], own["rival"], strict=True))))
        for level, (first, last) in enumerate(bars, 1):
            ends = [ranks[first] - 0.008 * count, ranks[last] + 0.008 * count]
            panel.plot(ends, [0.45 * level] * 2, color="black", linewidth=3, solid_capstyle="butt", zorder=3)
        top, half = 0.45 * len(bars) + 1, (count + 1) // 2
        for place, (label, rank) in enumerate(ranks.items()):
            left = place < half
            edge, row = (1 - 0.03 * count, top + place) if left else (1.03 * count, top + count - 1 - place)
            panel.plot([rank, rank, edge], [0, row, row], markevery=[2], **style.larger(looks[label]))
            text, offset = f"{style.literal(label)} ({rank:.2f})", (-6 if left else 6, 0)
            side = {"ha": "right" if left else "left", "va": "center", "fontsize": style.FONT + 0.5}
            panel.annotate(text, (edge, row), offset, textcoords="offset points", **side)
        panel.set(xlim=(1 - 0.05 * count, 1.05 * count), ylim=(top + half - 0.3, 0), yticks=[])
        panel.set_xticks(range(1, count + 1, 1 + count // 20))
        panel.tick_params(top=True, labeltop=True, bottom=False, labelbottom=False, labelsize=style.FONT)
        panel.spines[["left", "right", "bottom"]].set_visible(False)
        panel.spines["top"].set_bounds(1, count)
        panel.set_title(f"Mean rank{'' if group == 'all' else f', {group!s}'}", fontsize=style.FONT + 1)
        test = "signed-rank test" + f", Holm over all {len(pairs)} pairs" * (len(pairs) > 1)
        weak = _WEAK * bool(pairs["note"].any())
        panel.set_xlabel(f"Within a bar, no pair differs at 0.05 ({test}).{weak}", fontsize=style.FONT)
    return figure


def cliques(ranked: list[str], different: set[frozenset[str]]) -> list[tuple[str, str]]:
    """The ends of the longest ranges of two or more that hold no pair that differs."""
    found, reached = [], 0
    for first in range(len(ranked)):
        last = max(
            last
            for last in range(first, len(ranked))
            if different.isdisjoint(map(frozenset, itertools.combinations(ranked[first : last + 1], 2)))
        )
        if last > max(first, reached):
            found.append((ranked[first], ranked[last]))
            reached = last
    return found
