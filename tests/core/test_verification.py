"""An objective or an optimizer is compiled only if its traced program computes what its Python code does."""

import itertools
import math
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxopt_meta as jm
from jaxopt_meta.core.optimizer_tracing import check_traceable
from jaxopt_meta.optimizers.registry import REGISTRY
from jaxopt_meta.testing import compilations

BOUNDS = [(-5, 5)] * 3
SETTINGS = {"optimizer": "de", "population": 20, "evaluations": 200}
GENERATOR = np.random.default_rng(0)
COUNTER = itertools.count()
MATRIX = np.random.default_rng(1).normal(size=(1000, 3))


def penalize_exception(x):
    try:
        return math.sqrt(abs(x[0] - 1)) + x[1] ** 2
    except Exception:
        return 1e10


def ignore_exception_in_small_region(x):
    try:
        bonus = math.sqrt(x[0] - 4.9)
    except Exception:
        bonus = 0
    return x @ x - 100 * bonus


def penalize_format_error(x):
    try:
        value = jnp.sum(x**2)
        return value + len(f"{value:.1e}")
    except Exception:
        return 1e10


def sort_in_place(x):
    x.sort()
    return x[0] - x[2]


def update_alias(x):
    alias = x
    alias -= 1
    return jnp.sum(x**2)


def integrate_chaotic_map(x):
    state = 0.5 + x / 11
    for _ in range(80):
        state = 3.9 * state - 3.9 * state * state
    return state.sum()


def use_at_inside_try(x):
    try:
        return x.at[0].set(1).sum()
    except Exception:
        return 1e10


MISTRACED = {
    "exception": penalize_exception,
    "rare exception": ignore_exception_in_small_region,
    "format": penalize_format_error,
    "sort": sort_in_place,
    "alias": update_alias,
    "isinstance": lambda x: x @ x if isinstance(x, np.ndarray) else 0.0,
    "array_equal": lambda x: x @ x + np.array_equal(x, x),
    "untraceable": lambda x: math.sin(x[0]),
}
NOISY = {
    "np.random": lambda x: x @ x + np.random.normal(),
    "random": lambda x: x @ x + random.random(),
    "tiny": lambda x: x @ x + 1e-12 * np.random.default_rng().normal(size=3) @ x,
    "rare": lambda x: x @ x + (GENERATOR.random() < 1e-9),
    "rare and unseeded": lambda x: x @ x + (np.random.default_rng().random() < 1e-9),
    "counter": lambda x: x @ x + 1e-12 * next(COUNTER),
}
FAITHFUL = {
    "jnp": lambda x: jnp.sum(x**2 - 10 * jnp.cos(2 * jnp.pi * x)),
    "at": lambda x: x.at[0].set(1).sum(),
    "at inside try": use_at_inside_try,
    "traced index": lambda x: x[jnp.argmax(x)],
    "loop": lambda x: jax.lax.fori_loop(0, 3, lambda index, total: total + x[index], jnp.zeros((), x.dtype)),
    "chaotic": integrate_chaotic_map,
    "not finite": lambda x: x[0] ** 0.5 + jnp.log(x[1]),
    "float32 inside": lambda x: (x.astype(np.float32) ** 2).sum(),
    "large array": lambda x: jnp.mean(jnp.tanh(MATRIX @ x)),
    "seeded": lambda x: x @ np.random.default_rng(0).normal(size=3),
    "key": lambda x: x @ jax.random.normal(jax.random.key(0), (3,)),
    "constant": lambda x: 1,
}


@pytest.mark.parametrize("name", MISTRACED)
def test_mistraced_objective_runs_as_python(name, caplog):
    result = jm.minimize(MISTRACED[name], BOUNDS, **SETTINGS)
    assert [message.startswith("Running objective as plain Python: ") for message in caplog.messages] == [True]
    assert "\n" not in caplog.messages[0]
    assert result.history.equals(jm.minimize(MISTRACED[name], BOUNDS, jit=False, **SETTINGS).history)


@pytest.mark.parametrize("name", [*MISTRACED, *NOISY])
def test_mistraced_objective_is_rejected_with_jit_true(name):
    with pytest.raises(TypeError, match=r"Cannot compile objective: .*jit=False"):
        jm.minimize((MISTRACED | NOISY)[name], BOUNDS, jit=True, **SETTINGS)


@pytest.mark.parametrize("dtype", ["float64", pytest.param("float32", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", FAITHFUL)
def test_faithful_objective_is_compiled(name, dtype):
    assert jm.Problem(FAITHFUL[name], BOUNDS, jit=True).select_objective(dtype) is not None


def test_noise_is_drawn_per_evaluation_in_studies_and_problem_calls():
    problem = jm.Problem(lambda x: np.random.normal(), BOUNDS)
    assert len(set(problem(np.zeros((5, 3))))) == 5
    study = jm.benchmark("de", jm.Problem(problem.function, BOUNDS), runs=3, population=20, evaluations=200)
    assert study.runs["best"].nunique() == 3


def test_noise_that_is_enabled_after_verification_is_detected():
    settings = {"sigma": 0.0}
    problem = jm.Problem(lambda x: jnp.sum(x + settings["sigma"] * np.full(3, next(COUNTER))), BOUNDS)
    assert problem.select_objective("float64") is not None
    settings["sigma"] = 0.1
    assert problem.select_objective("float64") is None


def test_batch_objective_that_mixes_rows_runs_as_python():
    problem = jm.Problem(lambda x: (x - x.mean(axis=0)).sum(axis=1) ** 2, BOUNDS, batch=True)
    assert problem.select_objective("float64") is None


def test_repeated_verification_compiles_nothing():
    def select_objective():
        return jm.Problem(lambda x: jnp.sum(jnp.sin(x)), BOUNDS).select_objective("float64")

    select_objective()
    with compilations() as names:
        assert select_objective() is not None
    assert not names


def test_out_of_bounds_index_is_an_error_not_a_fallback():
    with pytest.raises(IndexError, match="out of bounds"):
        jm.minimize(lambda x: jnp.sin(x)[3], BOUNDS, **SETTINGS)


def test_problem_is_differentiable_in_captured_values():
    gradient = jax.grad(lambda scale: jm.Problem(lambda x: scale * x @ x, BOUNDS)(scale * jnp.ones(3)))(1.0)
    assert gradient == pytest.approx(9)


@pytest.mark.parametrize(
    "draw",
    [
        lambda shape: np.random.rand(*shape),
        lambda shape: random.random(),
        lambda shape: np.random.default_rng().random(shape),
        lambda shape: GENERATOR.random() < 1e-9,
    ],
)
@pytest.mark.parametrize("method", ["init", "ask", "tell"])
def test_compiled_optimizer_with_numpy_randomness_is_rejected(draw, method):
    class Drawing(jm.Optimizer):
        def init(self, start, ctx):
            return start.x + (draw(start.x.shape) if method == "init" else 0)

        def ask(self, state, ctx):
            return state + (draw(state.shape) if method == "ask" else 0), state

        def tell(self, state, trial, ctx):
            return state + (draw(state.shape) if method == "tell" else 0)

    with pytest.raises(ValueError, match=r"Cannot compile the optimizer drawing: .*ctx\.random"):
        jm.minimize(jnp.sum, BOUNDS, optimizer=Drawing())
    with pytest.raises(ValueError, match=r"ctx\.random"):
        jm.benchmark([Drawing(), "de"], jm.cec2022(1))


@pytest.mark.parametrize(
    "repeat",
    [
        lambda draw: jax.vmap(draw)(jnp.arange(3)).sum(),
        lambda draw: jax.lax.map(draw, jnp.arange(3)).sum(),
        lambda draw: jax.lax.fori_loop(0, 3, lambda index, total: total + draw(index), 0.0),
        lambda draw: jax.lax.while_loop(lambda total: total < 3, lambda total: total + draw(total), 0.0),
    ],
)
def test_draw_inside_a_jax_loop_is_rejected_unless_forked(repeat):
    class Looping(jm.optimizers.RandomSearch):
        forked: bool = False

        def ask(self, state, ctx):
            once = jax.lax.cond(ctx.t > 1, ctx.random.uniform, lambda: ctx.t)
            step = repeat(lambda index: (ctx.random.fork(index) if self.forked else ctx.random).uniform())
            return super().ask(state, ctx).x * step * once, state

    check_traceable(Looping(forked=True), 3, "float64")
    with pytest.raises(ValueError, match=r"same numbers.*fork"):
        jm.minimize(jnp.sum, BOUNDS, optimizer=Looping())


@pytest.mark.slow
@pytest.mark.parametrize("name", REGISTRY)
def test_subclass_of_a_built_in_optimizer_is_traceable(name):
    check_traceable(type("Subclass", (REGISTRY[name],), {"__module__": __name__})().for_dim(3), 3, "float64")


def test_verification_keeps_no_stale_conversion_without_garbage_collection(script):
    """JAX reuses its float32 conversion of a captured array for as long as any trace holds that conversion."""
    code = """
import gc, jaxopt_meta as jm
from jaxopt_meta import testing
gc.disable()
class Sampler(jm.Optimizer):
    host = True
    def ask(self, state, ctx):
        return ctx.in_box(ctx.random.numpy().random(state.x.shape)), state
    def tell(self, state, trial, ctx):
        return state
testing.runs_compiled_in_both_precisions(Sampler(), 90)
result = jm.minimize(lambda x: testing.bowl(x), testing.BOUNDS, optimizer=Sampler(), evaluations=90, jit=True)
print(abs(result.fun - testing.bowl(result.x)))
"""
    assert float(script(code)) < 1e-12
