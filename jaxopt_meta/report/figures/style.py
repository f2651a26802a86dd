"""What all figures share: each optimizer's look, and sheets of panels."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D

WIDTH, FONT = 7.2, 7.5  # inches and points, for the text width of a page
# The lengths share no factor, so that looks do not repeat. Markers and dashes tell lines apart in greyscale.
_COLOURS = (
    "#d62728",
    "#0072b2",
    "#009e73",
    "#e69f00",
    "#7b3294",
    "#56b4e9",
    "#8c510a",
    "#e377c2",
    "#222222",
    "#999933",
    "#332288",
    "#888888",
    "#17807e",
)
_MARKERS = "os^Dv+*x<d>p"
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))


def looks(labels: Iterable[str]) -> dict[str, dict[str, Any]]:
    """The arguments of each label's line, by its place among them."""
    cycles = zip(labels, *map(itertools.cycle, (_COLOURS, _MARKERS, _DASHES)), strict=False)
    thin = {"linewidth": 1.0, "markersize": 3.4, "markeredgewidth": 0.8}
    return {label: {"color": c, "marker": m, "linestyle": d} | thin for label, c, m, d in cycles}


def larger(look: dict[str, Any]) -> dict[str, Any]:
    """For a marker that stands alone."""
    return look | {"markersize": 5}


def literal(text: str) -> str:
    """Return users' text for a figure: never mathematics, and with code points for characters that its fonts lack."""
    escaped = " ".join(text.split()).replace("$", r"\$")
    if escaped.isascii():
        return escaped
    families = FontProperties().get_family()
    fonts = [get_font(findfont(FontProperties(family=[family]))) for family in families]
    return "".join(
        char if any(font.get_char_index(ord(char)) for font in fonts) else f"[U+{ord(char):04X}]" for char in escaped
    )


def sheet(
    names: Sequence[str],
    x: str,
    y: str,
    legend: dict[str, dict[str, Any]] | None = None,
    left: float = 0.62,
    height: float = 1.45,
    gap: float = 0.5,
) -> tuple[Figure, list[Axes]]:
    """A panel for each name, three abreast. Margins are in inches and fixed, since fitting them takes long."""
    columns = 2 if len(names) == 4 else min(3, len(names))
    rows, height = math.ceil(len(names) / columns), max(height, {1: 3.0, 2: 2.1}.get(columns, 0))
    across = max(1, min(6, int(WIDTH / (0.6 + 0.062 * max(map(len, legend)))))) if legend else 1
    top, bottom, between = 0.3 + (0.1 + 0.16 * math.ceil(len(legend) / across) if legend else 0), 0.6, 0.5
    total = top + bottom + rows * height + (rows - 1) * between
    figure, width = Figure((WIDTH, total)), (WIDTH - left - 0.2 - (columns - 1) * gap) / columns
    box = {"left": left / WIDTH, "right": 1 - 0.2 / WIDTH, "top": 1 - top / total, "bottom": bottom / total}
    grid = figure.add_gridspec(rows, columns, wspace=gap / width, hspace=between / height, **box)
    panels = [figure.add_subplot(grid[place]) for place in range(len(names))]
    for place, (panel, name) in enumerate(zip(panels, names, strict=True)):
        panel.set_title(literal(name), fontsize=FONT + 1, y=1, pad=4)
        panel.tick_params(labelsize=FONT, length=2, pad=2)
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_xlabel(x if place + columns >= len(names) else "", fontsize=FONT)
        panel.set_ylabel(y if place % columns == 0 else "", fontsize=FONT)
    if legend:
        handles = [Line2D([], [], **larger(look)) for look in legend.values()]
        settings: dict[str, Any] = {"ncols": across, "fontsize": FONT, "frameon": False, "handlelength": 3.2}
        figure.legend(handles, list(map(literal, legend)), loc="upper center", **settings)
    return figure, panels


def rows_sheet(names: list[str], x: str, labels: list[str]) -> tuple[Figure, list[Axes]]:
    """A sheet whose panels have a row for each label."""
    height = max(0.9, 0.15 * len(labels))
    figure, panels = sheet(names, x, "", left=label_room(labels), height=height, gap=0.25)
    for panel in panels:
        first = bool(panel.get_position().x0 == panels[0].get_position().x0)
        panel.set_yticks(range(len(labels) * first), list(map(literal, labels)) * first)
        panel.set_ylim(len(labels) - 0.4, -0.6)
    return figure, panels


def label_room(labels: Sequence[str]) -> float:
    """Inches for optimizers' names beside a panel."""
    return min(WIDTH / 2, 0.25 + 0.068 * max(map(len, labels)))
