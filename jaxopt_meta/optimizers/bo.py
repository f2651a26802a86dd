from typing import Any

import jax
import numpy as np

from jaxopt_meta.core.optimizer import Context, Population, Proposal
from jaxopt_meta.optimizers.sequential import Sequential


class BO(Sequential):
    """Bayesian optimisation with a Gaussian process, from the bayesian-optimization package.

    That package's defaults (a Matern 5/2 kernel and the upper confidence bound) over the unit cube, one point per
    iteration after `population` random ones. The model takes a value that is not finite as the worst one seen. It runs
    on the host and takes tenths of a second a point, so it suits budgets up to a few hundred.
    """

    def seconds(self, dim: int, evaluations: int) -> float:
        return evaluations * (0.3 + 0.02 * dim + 1e-5 * evaluations**2)

    def ask(self, state: Population, ctx: Context) -> Proposal:
        from bayes_opt import BayesianOptimization

        points, first = np.unique(ctx.in_unit_cube(state.x).astype(np.float64), axis=0, return_index=True)
        values = np.asarray(state.f, np.float64)[first]
        finite = values[np.isfinite(values)]
        values = (
            np.minimum(values, finite.max()) / (np.abs(finite).max() or 1) if len(finite) else np.zeros(len(values))
        )
        cube = {f"x{j}": (0.0, 1.0) for j in range(len(ctx.low))}
        model = BayesianOptimization(None, cube, random_state=int(ctx.random.numpy().integers(2**32)), verbose=0)
        for point, value in zip(points, values, strict=True):
            model.register(dict(zip(cube, point, strict=True)), -value)
        suggestion = model.suggest()
        return Proposal(ctx.in_box(np.array([[suggestion[name] for name in cube]])), state)

    def tell(self, state: Population, trial: Population, ctx: Context) -> Any:
        return jax.tree.map(lambda *parts: np.concatenate(parts), state, trial)
