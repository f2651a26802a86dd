import logging
from typing import Any

import numpy as np

from jaxopt_meta.core.optimizer import Context, Population, Proposal
from jaxopt_meta.optimizers.sequential import Sequential

_STUDY_NAME = "jaxopt_meta"
# Optuna announces every study, and there is one per run.
logging.getLogger("optuna.storages._in_memory").addFilter(lambda record: _STUDY_NAME not in record.getMessage())


class Parzen:
    """An Optuna study with the TPE sampler over the unit cube, started from (n, dim) points and their values."""

    def __init__(self, points: Any, values: Any, rng: np.random.Generator) -> None:
        import optuna

        self._space: dict[str, Any] = {
            f"x{j}": optuna.distributions.FloatDistribution(0, 1) for j in range(points.shape[1])
        }
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=1,
            n_ei_candidates=24,
            multivariate=True,
            constant_liar=False,
            seed=int(rng.integers(2**32)),
        )
        self._study = optuna.create_study(sampler=sampler, study_name=_STUDY_NAME)
        for point, value in zip(np.clip(points, 0, 1).tolist(), values.tolist(), strict=True):
            parameters = dict(zip(self._space, point, strict=True))
            self._study.add_trial(optuna.trial.create_trial(params=parameters, distributions=self._space, value=value))

    def ask(self) -> np.ndarray:
        self._trial = self._study.ask(self._space)
        return np.array([self._trial.params[name] for name in self._space])

    def tell(self, value: float) -> None:
        self._study.tell(self._trial, value)


class TPE(Sequential):
    """Tree-structured Parzen Estimator, from Optuna.

    Optuna 5's multivariate `TPESampler` with 24 candidates, one point per iteration after `population` random ones. It
    runs on the host and takes milliseconds a point, so it suits budgets up to a few thousand.
    """

    def seconds(self, dim: int, evaluations: int) -> float:
        return evaluations * (3e-3 + dim * (3e-4 + 1e-6 * evaluations))

    def init(self, start: Population, ctx: Context) -> Parzen:
        return Parzen(ctx.in_unit_cube(start.x), start.f, ctx.random.numpy())

    def ask(self, state: Parzen, ctx: Context) -> Proposal:
        return Proposal(ctx.in_box(state.ask()[None]), state)

    def tell(self, state: Parzen, trial: Population, ctx: Context) -> Parzen:
        state.tell(float(trial.f[0]))
        return state
