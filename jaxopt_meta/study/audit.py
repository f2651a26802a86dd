"""The centre-bias audit: does an optimizer do better when the optimum lies at the origin?"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jax import Array

from jaxopt_meta.core.problem import Problem
from jaxopt_meta.errors import whole_number
from jaxopt_meta.optimizers.registry import REGISTRY
from jaxopt_meta.problems import base
from jaxopt_meta.runtime.compilation import check_dtype
from jaxopt_meta.runtime.devices import Device
from jaxopt_meta.study import files, limits
from jaxopt_meta.study.benchmark import Optimizers, benchmark, resolve_optimizers
from jaxopt_meta.study.csv_text import format_csv
from jaxopt_meta.study.official.rules import FLOOR

BIASED = 10  # a smaller ratio can come from the shifted optimum's lying further from most of the box
_FUNCTIONS: dict[str, base.Base] = {
    "sphere": lambda z, n: (z**2).sum(0),
    "elliptic": base.elliptic,
    "rastrigin": base.rastrigin,
    "ackley": base.ackley,
    "griewank": base.griewank,
}


def centre_bias(
    optimizers: Optimizers | None = None, *, dim: int = 30, evaluations: int = 15_000, **settings: Any
) -> pd.DataFrame:
    """Compare optimizers on five functions, once centred and once shifted. Other arguments go to `benchmark`.

    Returns a row per optimizer, the most biased first. For each function it holds the median error when shifted over
    that when centred, with errors below 1e-8 taken as 1e-8. `ratio` is their geometric mean, and `biased` says whether
    that is above 10. By default it audits all built-in optimizers but `tpe` and `bo`, which need smaller budgets.
    """
    dim = whole_number("dim", dim, 2)
    chosen = [name for name, kind in REGISTRY.items() if not kind.host] if optimizers is None else optimizers
    chosen = resolve_optimizers(chosen, settings.get("population"))
    dtype = check_dtype(settings.get("dtype", "float64"))
    for optimizer in chosen.values():  # before the problems take memory in proportion to dim
        limits.check_memory(optimizer.for_dim(dim), dim, 1, dtype, Device.here())
    shift = 60 * np.sin(np.arange(1, dim + 1))
    shifts = {"centred": 0 * shift, "shifted": shift}
    problems = [_problem(name, variant, offset) for name in _FUNCTIONS for variant, offset in shifts.items()]
    summary = benchmark(chosen, problems, evaluations=evaluations, **settings).summary()
    medians = summary.pivot(index="optimizer", columns="problem", values="median").clip(lower=FLOOR)
    table = pd.DataFrame({name: medians[f"{name}-shifted"] / medians[f"{name}-centred"] for name in _FUNCTIONS})
    table["ratio"] = table.prod(axis=1) ** (1 / len(_FUNCTIONS))
    table = table.assign(biased=table["ratio"] > BIASED).sort_values("ratio", ascending=False)
    if settings.get("out") is not None:
        files.write(Path(settings["out"], "centre_bias.csv"), format_csv(table, index=True).encode())
    return table


def _problem(name: str, variant: str, shift: np.ndarray) -> Problem:
    function = _FUNCTIONS[name]
    rate = 0.32 if function is base.ackley else base.SHRINK_RATES.get(function, 1)  # onto each one's usual box

    def objective(x: Array) -> Array:
        return function(rate * (x - shift)[:, None], len(shift))[0]

    return Problem(objective, [(-100, 100)] * len(shift), name=f"{name}-{variant}", optimum=0)
