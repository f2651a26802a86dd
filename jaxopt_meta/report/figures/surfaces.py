"""Three-dimensional landscapes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxopt_meta.core.evaluation import evaluate_unoptimized
from jaxopt_meta.core.problem import Problem
from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.problems.cec import CECProblem
from jaxopt_meta.report.figures import style
from jaxopt_meta.runtime.compilation import precision

_GRID = 48


def landscapes(problems: Problem | Sequence[Problem]) -> Figure:
    """Each problem over its first two coordinates. Others are held at a CEC function's shift, or mid-box."""
    listed = list(problems) if isinstance(problems, Sequence) else [problems]
    columns = min(3, len(listed))
    rows, side = math.ceil(len(listed) / columns), min(4.0, style.WIDTH / columns)
    figure = Figure((side * columns, 0.9 * side * rows + 0.3))
    figure.subplots_adjust(0.0, 0.3 / figure.get_figheight(), 0.93, 1 - 0.35 / figure.get_figheight(), 0.12, 0.33)
    for place, problem in enumerate(listed, 1):
        if problem.dim < 2 or problem.space.named:
            raise InvalidValueError(f"A landscape needs two real coordinates, which {problem.name} lacks.")
        grid = np.meshgrid(*(np.linspace(low, high, _GRID) for low, high in problem.bounds[:2]))
        centre = problem.shift if isinstance(problem, CECProblem) else np.mean(problem.bounds, axis=1)
        points = np.tile(centre, (_GRID, _GRID, 1))
        points[..., :2] = np.stack(grid, axis=-1)
        values = _values(problem, points)
        exponent = int(np.log10(np.abs(values[np.isfinite(values)]).max(initial=1)))
        exponent *= exponent > 3
        panel: Any = figure.add_subplot(rows, columns, place, projection="3d")
        surface = {"cmap": "viridis", "linewidth": 0, "antialiased": False, "rasterized": True}
        panel.plot_surface(*grid, np.where(np.isfinite(values), values, np.nan) / 10.0**exponent, **surface)
        title = style.literal(problem.name) + f", a slice of D = {problem.dim}" * (problem.dim > 2)
        panel.set_title(title + f"\nin units of 1e{exponent}" * bool(exponent), fontsize=style.FONT, y=1, pad=1)
        panel.tick_params(labelsize=style.FONT - 1.5, pad=-2)
        panel.tick_params(axis="z", pad=1)
        for axis in (panel.xaxis, panel.yaxis, panel.zaxis):
            axis.set_major_locator(MaxNLocator(3))
    return figure


def _values(problem: Problem, points: np.ndarray) -> np.ndarray:
    """`problem(points)`, without tuning a program that runs once."""
    if not problem.jit:
        return problem(points)
    with precision("float64"):
        columns = points.reshape(-1, problem.dim).T
        return np.asarray(evaluate_unoptimized(problem.objective("float64"), columns)).reshape(points.shape[:2])
