"""Tracing a user's objective, and verifying that the program agrees with plain calls of the function."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import subjaxprs

from jaxopt_meta.core.evaluation import evaluate_unoptimized
from jaxopt_meta.core.objective import Objective, TracedFormula, as_values
from jaxopt_meta.core.space import Space
from jaxopt_meta.core.tracing import (
    TRACER_ERRORS,
    ExceptionRecord,
    Program,
    TracingError,
    build_program,
    check_repeatable,
    check_static_indices,
    monitor_calls,
    trace_function,
)
from jaxopt_meta.core.user_code import find_generators
from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.runtime.compilation import jit_with_options
from jaxopt_meta.runtime.options import UNOPTIMIZED_OPTIONS

_POINT_COUNT = 3
_RELATIVE_TOLERANCES = {"float64": 1e-6, "float32": 1e-2}  # a float64 objective may use float32 internally
_PERTURBATION_ULPS = 8
_SENSITIVITY_FACTOR = 100  # times the change of the value under that perturbation, which rounding may also cause
_MAX_FOLDED_ARRAY_SIZE = 2000  # XLA folds constants with an interpreter, which is slow for larger arrays

# By the function's code and the program's digest: the digest of the captured arrays at the last verification.
_verified_data: dict[tuple[object, object], bytes] = {}


def trace_objective(function: Callable[[Any], Any], space: Space, dtype: str, batch: bool) -> Objective:
    """Trace a function of one (dim,) point, or with `batch` of (n, dim) points, as it is now.

    The result is equal to an earlier one only if the program is, so an identical lambda never compiles again.

    Raises:
        TracingError: If JAX cannot trace it, or if the program does not compute what plain calls return.
    """
    generators = find_generators(function)

    def trace_point() -> tuple[Any, list[ExceptionRecord]]:
        point = jax.ShapeDtypeStruct((space.dim,), dtype)
        try:
            with check_static_indices():
                return trace_function((lambda x: function(x[None])) if batch else function, [point], generators)
        except TRACER_ERRORS as error:
            raise TracingError(f"JAX cannot trace it ({type(error).__name__})") from error

    closed_jaxpr, caught_exceptions = trace_point()
    _check_output(closed_jaxpr.out_avals)
    program = build_program(closed_jaxpr)
    objective = Objective(TracedFormula(program.digest, program.jaxpr), program.data)
    if any(isinstance(array, jax.core.Tracer) for array in program.data):  # it has no values under the caller's grad
        return objective

    with jax.core.eval_context():
        is_cacheable = isinstance(program.digest, bytes) and not caught_exceptions
        key = (_identify_code(function), program.digest) if is_cacheable else None
        verified_digest = _verified_data.get(key) if key else None
        data_digest = program.hash_data()
        if data_digest != verified_digest:
            check_repeatable(program, build_program(trace_point()[0]))
        if verified_digest is None:
            eager = bool(caught_exceptions) or not _is_small(program)
            _compare_values(function, objective, space.sample_probe_points(_POINT_COUNT, dtype), batch, eager)
    if key:
        _verified_data[key] = data_digest
    return objective


def _identify_code(function: Callable[[Any], Any]) -> object:
    """Return a key that is equal for equal lambdas, on whatever line they are."""
    code = getattr(function, "__code__", None)
    return (code.co_code, code.co_names) if code else type(function)


def _check_output(avals: Any) -> None:
    if len(avals) != 1 or avals[0].size != 1 or avals[0].dtype.kind == "c":
        shapes = ", ".join(aval.str_short() for aval in avals)
        raise InvalidValueError(f"The objective must return one real number for a point, not {shapes or None}.")


def _is_small(program: Program) -> bool:
    jaxprs = [program.jaxpr.jaxpr]
    for jaxpr in jaxprs:
        jaxprs += subjaxprs(jaxpr)
    variables = (variable for jaxpr in jaxprs for eqn in jaxpr.eqns for variable in (*eqn.invars, *eqn.outvars))
    return all(getattr(variable.aval, "size", 0) <= _MAX_FOLDED_ARRAY_SIZE for variable in variables)


def _compare_values(
    function: Callable[[Any], Any], objective: Objective, points: np.ndarray, batch: bool, eager: bool
) -> None:
    """Raise TracingError unless plain calls of `function` at the (n, dim) `points` return the program's values.

    Unless `eager`, the jnp operations of those calls are collected into one constant expression with the program's.
    XLA folds it in about 20 ms, whereas each distinct eager operation compiles for that long.
    """
    perturbed = points * (1 + _PERTURBATION_ULPS * np.finfo(points.dtype).eps)
    columns = np.concatenate([points, perturbed]).T
    if eager:
        plain_values = _call_plainly(function, points, batch)
        traced_values = evaluate_unoptimized(objective, columns)
    else:

        def evaluate_both() -> tuple[Array, Array]:
            return _call_plainly(function, points, batch), objective(jnp.asarray(columns))

        plain_values, traced_values = jit_with_options(cpu=UNOPTIMIZED_OPTIONS)(evaluate_both)()

    expected = np.asarray(plain_values, np.float64)
    actual, nearby = np.asarray(traced_values, np.float64).reshape(2, -1)
    with np.errstate(invalid="ignore"):
        tolerance = _RELATIVE_TOLERANCES[points.dtype.name] * abs(actual) + _SENSITIVITY_FACTOR * abs(nearby - actual)
        agrees = abs(expected - actual) <= np.nan_to_num(tolerance, nan=0, posinf=0)
    agrees |= ~np.isfinite(actual) & ~(abs(expected) <= np.finfo(points.dtype).max)  # both rank worst
    if not agrees.all():
        index = agrees.argmin()
        raise TracingError(f"its traced program gives {actual[index]:.9g}, but a plain call {expected[index]:.9g}")


def _call_plainly(function: Callable[[Any], Any], points: np.ndarray, batch: bool) -> Any:
    """Return the (n,) values for NumPy arguments, or for JAX arguments if the function needs those (as for `x.at`)."""

    def call(convert: Callable[[np.ndarray], Any]) -> Any:
        results = [function(convert(points))] if batch else [function(convert(point)) for point in points]
        count = len(points) if batch else 1
        return jnp.concatenate([_flatten_values(result, count) for result in results])

    with np.errstate(all="ignore"):
        try:
            with monitor_calls() as record:
                values = call(np.array)
            if not any(map(_is_caused_by_numpy_argument, record.exceptions)):
                return values
        except (AttributeError, TypeError, AssertionError):
            pass
        return call(jnp.asarray)


def _is_caused_by_numpy_argument(error: ExceptionRecord) -> bool:
    return issubclass(error.cls, TRACER_ERRORS) or (error.cls is AttributeError and error.name == "at")


def _flatten_values(values: Any, count: int) -> Any:
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values)):
        return as_values(values, count)
    array = jnp.asarray(values)
    as_values(np.empty(array.shape, array.dtype), count)  # validates the shape
    return array.ravel()
