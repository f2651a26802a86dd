"""A function to minimise over a space."""

import logging
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxopt_meta.core.evaluation import evaluate_points
from jaxopt_meta.core.objective import Objective, as_value, as_values
from jaxopt_meta.core.space import Space
from jaxopt_meta.core.tracing import TracingError
from jaxopt_meta.core.verification import trace_objective
from jaxopt_meta.errors import InvalidTypeError, InvalidValueError, real_number
from jaxopt_meta.runtime.compilation import precision

_log = logging.getLogger(__name__)


class Problem:
    """A function, and the space to search.

    Args:
        function: Takes one (dim,) point, or a dict for a named space, and returns a number.
        bounds: One (low, high) pair per coordinate, SciPy's `Bounds`, or a dict of `Int`, `Float` and `Choice`.
        name: Labels it in tables, and seeds its runs.
        optimum: Its lowest value, if known. Errors are measured from it.
        jit: True to compile it, False to call it as plain Python. By default it is compiled if its traced program
            agrees with plain calls of it.
        batch: True if it takes (n, dim) points, or a list of n dicts, and returns n numbers.
    """

    def __init__(
        self,
        function: Callable[[Any], Any],
        bounds: Any,
        *,
        name: str = "objective",
        optimum: float | None = None,
        jit: bool | None = None,
        batch: bool = False,
    ) -> None:
        if not callable(function):
            raise InvalidTypeError(f"The objective must be a function, not {function!r}.")
        self.function, self.space, self.name, self.batch = function, Space(bounds), str(name), batch
        self.optimum = None if optimum is None else real_number("optimum", optimum)
        self.requested_jit = False if jit is None and self.space.named else jit
        self.jit = self.requested_jit is None or bool(self.requested_jit)  # `select_objective` may update it
        if self.jit and self.space.named:
            raise InvalidValueError("A named space gives the objective plain Python values. Leave out jit=True.")

    @property
    def bounds(self) -> tuple[tuple[float, float], ...]:
        return self.space.bounds

    @property
    def dim(self) -> int:
        return self.space.dim

    def __repr__(self) -> str:
        return f"<Problem {self.name}, dim={self.dim}>"

    def __call__(self, x: Any) -> Any:
        """(..., dim) -> (...), in NumPy float64. Under the caller's jit, vmap or grad it keeps their precision."""
        if self.space.named:
            return self.values([x])[0]
        traced = isinstance(x, jax.core.Tracer)
        x = x.astype(jnp.result_type(x, float)) if traced else np.asarray(x, np.float64)
        if x.shape[-1:] != (self.dim,):
            raise InvalidValueError(
                f"{self.name} takes points of {self.dim} coordinates, not an array of shape {x.shape}."
            )
        points = x.reshape(-1, self.dim)
        if traced:
            return self.objective(x.dtype.name)(points.T).reshape(x.shape[:-1])
        with jax.core.eval_context(), precision("float64"):
            objective = self.select_objective("float64") if self.jit else None
            values = self.values(points) if objective is None else evaluate_points(objective, points)
        return values.reshape(x.shape[:-1])[()]

    def objective(self, dtype: str) -> Objective:
        """Return the function as a verified program. Call it inside `precision(dtype)`."""
        try:
            return trace_objective(self.function, self.space, dtype, self.batch)
        except TracingError as error:
            raise InvalidTypeError(
                f"Cannot compile {self.name}: {error}. Pass jit=False, or write it as a pure function in jax.numpy."
            ) from error
        except Exception as error:
            error.add_note("This happened while JAX traced the objective. If it is plain Python, pass jit=False.")
            raise

    def select_objective(self, dtype: str) -> Objective | None:
        """Return the program, or None if the function runs as plain Python, and set `jit` accordingly."""
        if self.requested_jit is not None and not self.jit:
            return None
        try:
            with precision(dtype):
                objective = self.objective(dtype)
        except Exception as error:
            # Plain calls would not reveal such an index, because jnp clamps it.
            if self.requested_jit or (type(error) is IndexError and "out of bounds" in str(error)):
                raise
            is_diagnosed = isinstance(error.__cause__, TracingError)
            cause = error.__cause__ if is_diagnosed else f"tracing it raised {type(error).__name__}"
            _log.warning("Running %s as plain Python: %s. jit=False skips this check.", self.name, cause)
            self.jit = False
            return None
        self.jit = True
        return objective

    def values(self, points: Any) -> np.ndarray:
        """Call the function as plain Python on decoded points."""
        if self.batch:
            return as_values(self.function(points), len(points))
        return np.array([as_value(self.function(point)) for point in points])
