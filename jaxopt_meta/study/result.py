"""What `minimize` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxopt_meta.core.budget import checkpoints_up_to
from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.core.space import Space
from jaxopt_meta.engine.driver import RunResults

if TYPE_CHECKING:
    import pandas as pd

_MESSAGES = {
    "budget": "The budget was spent.",
    "target": "The target was reached.",
    "time": "The time limit was reached.",
    "callback": "The callback stopped the search.",
    "interrupt": "The search was interrupted.",
    "running": "The search has not finished.",
}


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """The runs of one search. `x`, `fun` and `nfev` belong to the best run."""

    optimizer: Optimizer
    _outcome: RunResults
    _checkpoints: np.ndarray
    _space: Space
    _sign: int
    _ended_by: str

    @property
    def x(self) -> Any:
        """A (dim,) array, or a dict for a named space. It means nothing without `success`."""
        return self.points[self._best]

    @property
    def fun(self) -> float:
        return float(self._outcome.best[self._best])

    @property
    def nfev(self) -> int:
        return int(self._outcome.evaluations[self._best])

    @property
    def not_finite(self) -> int:
        """The evaluations, over all runs, that gave NaN or an infinity. They rank worst."""
        return int(self._outcome.not_finite.sum())

    @property
    def success(self) -> bool:
        return bool(np.isfinite(self.fun))

    @property
    def stop(self) -> str:
        """Why the best run ended: "budget", "target", "time", "callback" or "interrupt"; or "running"."""
        return "target" if self._outcome.reached[self._best] else self._ended_by

    @property
    def message(self) -> str:
        return _MESSAGES[self.stop] + ("" if self.success else " The objective gave no finite value.")

    @property
    def points(self) -> Any:
        """The best point of each run: a (runs, dim) array, or a list of dicts."""
        return self._space.decode(self._outcome.x)

    @property
    def runs(self) -> pd.DataFrame:
        """One row per run: run (from 1), best, evaluations."""
        import pandas as pd

        outcome = self._outcome
        return pd.DataFrame({"run": self._numbers, "best": outcome.best, "evaluations": outcome.evaluations})

    @property
    def history(self) -> pd.DataFrame:
        """The best value so far, with evaluations as the index and one column per run."""
        import pandas as pd

        at = checkpoints_up_to(self._checkpoints, self._outcome.evaluations.max())
        values = self._outcome.history[:, : len(at)].T
        return pd.DataFrame(values, pd.Index(at, name="evaluations"), pd.Index(self._numbers, name="run"))

    @property
    def _best(self) -> int:
        return int(np.argmin(self._sign * self._outcome.best))

    @property
    def _numbers(self) -> np.ndarray:
        return np.arange(1, len(self._outcome.best) + 1)

    def __repr__(self) -> str:
        return f"Result(fun={self.fun!r}, x={self.x!r}, nfev={self.nfev}, message={self.message!r})"
