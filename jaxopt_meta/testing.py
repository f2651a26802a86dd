"""The contracts that every optimizer has to keep. `check_optimizer(MyOptimizer())` runs them all.

Each takes an optimizer and a budget in evaluations, and raises AssertionError with what went wrong.
"""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from jaxopt_meta.core.optimizer import Context, Optimizer, Population
from jaxopt_meta.core.optimizer_tracing import check_traceable
from jaxopt_meta.core.user_code import is_builtin_class
from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.numerics.random import Random
from jaxopt_meta.optimizers.indexed import IndexedPopulation
from jaxopt_meta.optimizers.registry import resolve
from jaxopt_meta.runtime.compilation import jit_with_options, precision
from jaxopt_meta.runtime.options import UNOPTIMIZED_OPTIONS
from jaxopt_meta.study.minimize import maximize, minimize
from jaxopt_meta.study.result import Result

# Very unequal sides, some away from the origin, and one coordinate that is fixed.
BOUNDS = ((-5.0, 5.0), (100.0, 1000.0), (0.3, 0.3), (-2e-3, -1e-3), (0.0, 1.0))
_LOW, _HIGH = np.array(BOUNDS).T
_RUNS = 2
_POPULATIONS = (Population, IndexedPopulation)


def bowl(x: Any) -> Any:
    """Lowest, at -1, away from the centre of the box."""
    scaled = (x - _LOW) / np.maximum(_HIGH - _LOW, 1e-3) - np.array([0.2, 0.9, 0, 0.6, 1])
    return (scaled**2).sum() - 1


class _Spy:
    """A Python objective that keeps what it saw."""

    def __init__(self, function: Callable[[np.ndarray], float] = bowl) -> None:
        self._function = function
        self.points: list[np.ndarray] = []
        self.values: list[float] = []

    def __call__(self, x: np.ndarray) -> float:
        self.points.append(x.copy())
        self.values.append(self._function(x))
        return self.values[-1]


def _search(function: Any, optimizer: Optimizer, budget: int | None, jit: bool = False, **settings: Any) -> Result:
    return minimize(function, BOUNDS, optimizer=optimizer, evaluations=budget, runs=_RUNS, jit=jit, **settings)


def _require(condition: Any, failure: str) -> None:
    if not condition:
        raise AssertionError(failure)


def stays_in_the_box_and_the_budget(optimizer: Optimizer, budget: int) -> None:
    result = _search(spy := _Spy(), optimizer, budget)
    _require(((spy.points >= _LOW) & (spy.points <= _HIGH)).all(), "the objective saw a point outside the box")
    assert_array_equal(result.runs["evaluations"], budget, "a run did not spend exactly its budget")
    assert_equal(len(spy.values), _RUNS * budget, "the calls differ from the evaluations reported")
    assert_equal(result.fun, min(spy.values), "the result is not the best value evaluated")
    assert_equal(result.fun, bowl(result.x), "the best point does not have the best value")
    history = result.history
    _require(len(history) <= 50 and (history.diff().dropna() <= 0).all(axis=None), "the history is not a best so far")


def counts_iterations_honestly(optimizer: Optimizer, budget: int) -> None:
    result = _search(spy := _Spy(), optimizer, None, iterations=max(2, budget // 3 // optimizer.for_dim(5).size))
    assert_equal(len(spy.values), result.runs["evaluations"].sum(), "the calls differ from the evaluations reported")


def counts_the_first_population(optimizer: Optimizer, budget: int) -> None:
    spy: _Spy = _Spy(lambda x: bowl(x) if spy.values else -7.0)
    assert_equal(_search(spy, optimizer, budget).fun, -7, "the first evaluation was the best, and was lost")


def repeats_and_differs_by_seed(optimizer: Optimizer, budget: int) -> None:
    first, again, other = _Spy(), _Spy(), _Spy()
    result = _search(first, optimizer, budget, seed=1)
    _search(again, optimizer, budget, seed=1)
    _search(other, optimizer, budget, seed=2)
    assert_array_equal(first.points, again.points, "one seed gave two different searches")
    _require(not np.array_equal(first.points, other.points), "two seeds gave the same search")
    _require(not result.history[1].equals(result.history[2]), "two runs are the same")


def maximises_in_the_users_sign(optimizer: Optimizer, budget: int) -> None:
    highest = maximize(lambda x: -bowl(x), BOUNDS, optimizer=optimizer, evaluations=budget, runs=_RUNS, jit=False)
    assert_array_equal(highest.history, -_search(bowl, optimizer, budget).history, "maximize does not mirror minimize")


def survives_values_that_are_not_finite(optimizer: Optimizer, budget: int) -> None:
    def holed(x: np.ndarray) -> float:
        return np.nan if x[0] > 1 else np.inf if x[1] < 200 else -np.inf if x[4] < 0.1 else bowl(x)

    result = _search(spy := _Spy(holed), optimizer, budget)
    finite = np.isfinite(spy.values)
    assert_equal(result.fun, np.min(spy.values, where=finite, initial=np.inf), "the best finite value was lost")
    assert_equal(result.not_finite, (~finite).sum(), "values that are not finite were miscounted")
    hopeless = _search(lost := _Spy(lambda x: np.nan), optimizer, budget)
    # The loop sends a NaN coordinate to its lower bound, so a state full of NaN asks for that corner alone.
    _require(all((seen.points[-5:] != _LOW).any() for seen in (spy, lost)), "NaN has spread through the state")
    _require(not hopeless.success and "no finite value" in hopeless.message, "a search with no finite value succeeded")


def runs_compiled_in_both_precisions(optimizer: Optimizer, budget: int) -> None:
    for dtype, tolerance in (("float64", 1e-12), ("float32", 1e-5)):
        result = _search(lambda x: bowl(jnp.asarray(x)), optimizer, budget, jit=True, dtype=dtype)
        _require(((result.points >= _LOW) & (result.points <= _HIGH)).all(), f"a {dtype} result is outside the box")
        assert_array_equal(result.runs["evaluations"], budget, f"a {dtype} run did not spend exactly its budget")
        assert_allclose(result.fun, bowl(result.x), atol=tolerance, err_msg=f"the best {dtype} point has another value")
        assert_equal(result.fun, np.dtype(dtype).type(result.fun), f"the search did not run in {dtype}")


def compiles_once(optimizer: Optimizer, budget: int) -> None:
    for jit in (True, False):
        _search(lambda x: bowl(x), optimizer, budget, jit=jit)
        with compilations() as names:
            _search(lambda x: bowl(x), dataclasses.replace(optimizer), budget, jit=jit)
        _require(not names, f"an equal optimizer on an equal objective compiled again: {names}")


def check_random_source(optimizer: Optimizer, budget: int) -> None:
    """A compiled optimizer must draw from `ctx.random`."""
    try:
        check_traceable(optimizer.for_dim(len(BOUNDS)), len(BOUNDS), "float64")
    except InvalidValueError as error:
        raise AssertionError(str(error)) from error


def check_scale_invariance(optimizer: Optimizer, budget: int) -> None:
    """If it is `scale_invariant`, multiplying the objective by a power of two, which is exact, changes no point."""
    if not vars(type(optimizer)).get("scale_invariant", is_builtin_class(type(optimizer))):
        return

    def record_points(scale: float) -> list[np.ndarray]:
        spy = _Spy(lambda x: scale * bowl(x))
        _search(spy, optimizer, budget)
        return spy.points

    expected = record_points(1.0)
    for scale in (2.0**-80, 2.0**80):
        assert_array_equal(record_points(scale), expected, f"multiplying the objective by {scale:g} changed the search")


def check_initial_values(optimizer: Optimizer, budget: int) -> None:
    """Where `init` keeps a value of the initial population, the point in the same row must be the evaluated one."""
    optimizer = optimizer.for_dim(len(BOUNDS))
    points = np.random.default_rng(0).uniform(_LOW, _HIGH, (optimizer.size, len(BOUNDS)))
    values = np.array(list(map(bowl, points)))
    state = _call_init(optimizer, points.copy(), values.copy())
    unit_points = (points - _LOW) / np.where(_HIGH > _LOW, _HIGH - _LOW, 1)
    encodings = points, unit_points, 2 * unit_points - 1
    for state_values, candidates in _iterate_populations(state, len(BOUNDS)):
        rows, sources = np.nonzero(state_values[:, None] == values)
        matches = (
            np.allclose(candidate[rows][:, _HIGH > _LOW], encoded[sources][:, _HIGH > _LOW], rtol=1e-6, atol=1e-9)
            for candidate in candidates
            for encoded in encodings
        )
        _require(any(matches), "init changed points and kept their old values. Propose new points in ask instead")


def _call_init(optimizer: Optimizer, points: Any, values: Any) -> Any:
    def call(start: Population, key: Any) -> Any:
        best = start.f.argmin()
        size = np.int32(optimizer.size)
        counters = np.float64(1), np.float64(100), size, 100 * size, np.int32(0)  # t, T, spent, budget, block
        fields = _LOW.copy(), _HIGH.copy(), start.x[best], start.f[best], *counters
        ctx = Context(Random(key, "float64"), *(fields if optimizer.host else map(jnp.asarray, fields)))
        return optimizer.init(start, ctx)

    run = call if optimizer.host else jit_with_options(cpu=UNOPTIMIZED_OPTIONS)(call)
    with precision("float64"):
        return run(Population(points, values), np.array([1, 2], np.uint32))


def _iterate_populations(state: Any, dim: int) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Yield (n,) values of a state, each with the (n, dim) arrays that may hold their points.

    Those are the values of its `Population`s, and each other (n,) array unless a `Population` has that size.
    """
    nodes = jax.tree.leaves(getattr(state, "__dict__", state), is_leaf=lambda node: isinstance(node, _POPULATIONS))
    population_sizes = set()
    for node in nodes:
        if isinstance(node, _POPULATIONS) and np.shape(node.x) == (*np.shape(node.f), dim):
            population_sizes.add(np.size(node.f))
            yield np.ravel(node.f), [np.reshape(node.x, (-1, dim))]
    arrays = [node for node in nodes if isinstance(node, np.ndarray | jax.Array) and jnp.issubdtype(node.dtype, float)]
    for values in arrays:
        candidates = [np.asarray(array) for array in arrays if array.shape == (values.size, dim)]
        if values.ndim == 1 and candidates and values.size not in population_sizes:
            yield np.asarray(values), candidates


CONTRACTS = (
    check_random_source,
    stays_in_the_box_and_the_budget,
    counts_iterations_honestly,
    counts_the_first_population,
    check_initial_values,
    repeats_and_differs_by_seed,
    maximises_in_the_users_sign,
    check_scale_invariance,
    survives_values_that_are_not_finite,
    runs_compiled_in_both_precisions,
    compiles_once,
)


def check_optimizer(optimizer: Optimizer | str, evaluations: int = 1010) -> None:
    """Run every contract, with this budget for each run. Raises AssertionError at the first that is broken."""
    for contract in CONTRACTS:
        contract(resolve(optimizer)[1], evaluations)


@contextmanager
def compilations() -> Iterator[list[str]]:
    """Yields a list that collects the names of the programs compiled meanwhile."""
    names: list[str] = []

    def listen(event: str, duration_secs: float, **details: str | int) -> None:
        if event.endswith("backend_compile_duration"):
            names.append(str(details["fun_name"]))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
