"""`host = True` on a subclass of a built-in optimizer."""

import numpy as np
import pytest

import jaxopt_meta as jm
from jaxopt_meta import testing
from jaxopt_meta.optimizers.operators import by_value, keep_better
from jaxopt_meta.optimizers.registry import REGISTRY

QUICK = ("gwo",)
BUDGETS = {"lshade": 200, "jso": 200, "lsrtde": 200, "dohho": 200, "cmaes": 400}  # enough for a second stage
COMPILED = [name for name, cls in REGISTRY.items() if not cls.host]


def record_points(optimizer, evaluations):
    points = []
    jm.minimize(
        lambda x: points.append(x) or (0.0 if optimizer.name == "cmaes" else testing.bowl(x)),  # it restarts if flat
        testing.BOUNDS,
        optimizer=optimizer,
        evaluations=evaluations,
        runs=2,
        jit=False,
    )
    return points


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in COMPILED]
)
def test_host_subclass_evaluates_the_points_of_the_compiled_class(name):
    cls = REGISTRY[name]
    host_class = type(cls.__name__, (cls,), {"host": True, "__module__": __name__})
    population = 40 if name in ("lshade", "jso", "lsrtde") else max(10, cls.least_population)
    evaluations = BUDGETS.get(name, 60)
    expected = record_points(cls(population=population), evaluations)
    actual = record_points(host_class(population=population), evaluations)
    assert len(actual) == len(expected) == 2 * evaluations
    count = 2 * population if name == "fa" else len(expected)  # its JAX loop runs in Python, with other draws
    np.testing.assert_allclose(actual[:count], expected[:count], rtol=1e-4, atol=1e-4)  # draws round differently


class RestartingGWO(jm.optimizers.GWO):
    host = True

    def ask(self, state, ctx):
        x, state, _ = super().ask(state, ctx)
        rng = ctx.random.numpy()
        for index in range(len(x)):
            if rng.random() < 0.1:
                x[index] = ctx.in_box(rng.random(len(ctx.low)))
        return jm.Proposal(x, state)

    def tell(self, state, trial, ctx):
        state = super().tell(state, trial, ctx)
        state.x[0] = ctx.best
        return state


class HostOperators(jm.Optimizer):
    host = True

    def ask(self, state, ctx):
        return ctx.in_box(ctx.random.numpy().random(state.x.shape)), state

    def tell(self, state, trial, ctx):
        return keep_better(state, by_value(trial))


def test_host_subclass_may_write_to_inherited_results():
    assert len(record_points(RestartingGWO(population=10), 40)) == 80


@pytest.mark.slow
def test_host_subclass_keeps_every_contract():
    testing.check_optimizer(RestartingGWO(), 120)


def test_operators_accept_numpy_arrays():
    assert jm.minimize(testing.bowl, testing.BOUNDS, optimizer=HostOperators(), evaluations=90, jit=False).nfev == 90
