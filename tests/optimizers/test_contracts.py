import jax.numpy as jnp
import numpy as np
import pytest

import jaxopt_meta as jm
from jaxopt_meta import testing
from jaxopt_meta.core.optimizer_tracing import measure_state_bytes
from jaxopt_meta.optimizers.registry import REGISTRY, resolve
from jaxopt_meta.optimizers.tpe import Parzen
from jaxopt_meta.study import limits

BUDGETS = {"tpe": 25, "bo": 12}
POPULATIONS = dict.fromkeys(["lshade", "jso", "lsrtde"], 40)  # two stages, each of which compiles
VARIANTS = ["eao:population=12", "hloa:population=37", "peao:groups=4:levy=false", "ga:population=7"]
VARIANTS += ["dohho:propose_start=true:trials=4", "cmaes:cholesky=true"]
SLOW = ("bo", "lshade")
COMPILED = [name for name, kind in REGISTRY.items() if not kind.host]


@pytest.mark.parametrize(
    "spec", [pytest.param(spec, marks=[pytest.mark.slow] * (spec in SLOW)) for spec in (*REGISTRY, *VARIANTS)]
)
def test_keeps_every_contract(spec):
    testing.check_optimizer(resolve(spec, POPULATIONS.get(spec))[1], BUDGETS.get(spec, 1010))


@pytest.mark.slow
@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize("dim", [1, 10_000])
def test_extreme_dimensions_work_or_are_refused(name, dim):
    settings = {"optimizer": name, "evaluations": 400, "population": 20}
    if (name, dim) == ("cmaes", 10_000):
        with pytest.raises(ValueError, match="dim up to 1,000"):
            jm.minimize(jnp.sum, [(-5, 5)] * dim, **settings)
        return
    result = jm.minimize(lambda x: jnp.sum((x - 1) ** 2), [(-5, 5)] * dim, **settings)
    assert result.nfev == 400
    assert result.fun == pytest.approx(np.sum((result.x - 1) ** 2), rel=1e-13, abs=1e-12)
    assert result.fun < (0.1 if dim == 1 else 9.5 * dim)  # a uniform point scores 9.33 per coordinate


@pytest.mark.parametrize("name", ["eao", "epo", "sho", "gto", "cs", "gwo", "sca", "pso", "po", "fla"])
def test_schedules_end_where_either_budget_ends(name):
    settings = {"optimizer": name, "population": 20, "jit": False}
    by_iterations = jm.minimize(testing.bowl, testing.BOUNDS, iterations=25, **settings)
    by_evaluations = jm.minimize(testing.bowl, testing.BOUNDS, evaluations=by_iterations.nfev, **settings)
    assert by_evaluations.history.equals(by_iterations.history)


@pytest.mark.parametrize("name", REGISTRY)
def test_a_misspelt_parameter_and_too_small_a_population_are_refused(name):
    with pytest.raises(TypeError, match="Did you mean 'population'"):
        resolve(f"{name}:populaton=50")
    least = REGISTRY[name].least_population
    with pytest.raises(ValueError, match=f"population must be at least {least}"):
        resolve(name, least - 1)


class Unseeded(jm.Optimizer):
    host = True

    def ask(self, state, ctx):
        return ctx.in_box(np.random.default_rng().random(state.x.shape)), state

    def tell(self, state, trial, ctx):
        return state


class Poisoned(jm.Optimizer):
    def ask(self, state, ctx):
        return state.x + 0 * state.f.sum(), state

    def tell(self, state, trial, ctx):
        return trial


class GlobalGenerator(Poisoned):
    def ask(self, state, ctx):
        return ctx.in_box(np.random.rand(*state.x.shape)), state


class OppositionInit(jm.optimizers.DE):
    def init(self, start, ctx):
        return start._replace(x=ctx.low + ctx.high - start.x)


class HostOppositionInit(jm.Optimizer):
    host = True

    def init(self, start, ctx):
        start.x[::2] = ctx.low + ctx.high - start.x[::2]
        return {"positions": start.x, "fitness": start.f}

    def ask(self, state, ctx):
        return ctx.in_box(ctx.random.numpy().random(state["positions"].shape)), state

    def tell(self, state, trial, ctx):
        return state


class AbsoluteThreshold(jm.optimizers.DE):
    scale_invariant = True

    def tell(self, state, trial, ctx):
        return super().tell(state, trial._replace(f=trial.f + 1e-12), ctx)


@pytest.mark.parametrize(
    ("kind", "failure"),
    [
        (Unseeded, "two different searches"),
        (Poisoned, "NaN has spread"),
        (GlobalGenerator, "ctx.random"),
        (OppositionInit, "kept their old values"),
        (HostOppositionInit, "kept their old values"),
        (AbsoluteThreshold, "multiplying the objective"),
    ],
)
def test_the_contracts_can_fail(kind, failure):
    with pytest.raises(AssertionError, match=failure):
        testing.check_optimizer(kind(), 200)


def test_cmaes_converges_at_a_small_scale():
    result = jm.minimize(lambda x: 1e-18 * jnp.sum((x - 1.3) ** 2), [(-5, 5)] * 10, optimizer="cmaes", evaluations=3000)
    np.testing.assert_allclose(result.x, 1.3, atol=1e-5)


def test_tpe_proposes_the_points_of_optuna_5():
    """The expected point is that of Optuna 5.0 and 5.1. Optuna 4 proposes another under the same options."""
    points = np.random.default_rng(0).random((12, 3))
    sampler = Parzen(points, ((points - 0.3) ** 2).sum(axis=1), np.random.default_rng(1))
    np.testing.assert_allclose(sampler.ask(), [0.36629424, 0.17856263, 0.1816232], rtol=1e-6)


class Branching(jm.Optimizer):
    step: float = 0.5

    def ask(self, state, ctx):
        return state.x * (self.step if self.step > 1 else 2), state


class WithNumPy(jm.Optimizer):
    def ask(self, state, ctx):
        return np.tile(np.sin(ctx.best), (self.size, 1)), state


@pytest.mark.parametrize(("kind", "line"), [(Branching, "if self.step > 1"), (WithNumPy, "np.sin")])
def test_code_that_jax_cannot_compile_gets_its_line_and_the_remedy(kind, line):
    with pytest.raises(TypeError, match=rf"test_contracts.py, line \d+: .*{line}.*jnp.where.*host = True"):
        jm.minimize(testing.bowl, testing.BOUNDS, optimizer=kind(), jit=False)


@pytest.mark.slow
@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize("dim", [1, 1000])
def test_memory_estimate_covers_the_default_state(name, dim):
    optimizer = REGISTRY[name]().for_dim(dim)
    assert measure_state_bytes(optimizer, dim, "float64") <= limits.run_bytes(optimizer, dim, "float64")
