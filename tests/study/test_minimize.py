import math
import subprocess
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxopt_meta as jm
from jaxopt_meta.testing import compilations

BOX = [(-5, 5)] * 3
SPACE = {"units": jm.Int(32, 256), "rate": jm.Float(1e-4, 0.1, log=True), "kernel": jm.Choice(["rbf", "linear"])}
DE = {"optimizer": "de", "population": 20}


def sphere(x):
    return ((x - 1) ** 2).sum()


def recording(function, seen):
    return lambda x: (seen.append(x), function(x))[1]


def test_many_runs_at_once_in_numpy_float64():
    result = jm.minimize(jm.cec2017(3), optimizer="peao", evaluations=100_000, runs=30)
    assert (result.fun, result.nfev, result.stop, result.success) == (pytest.approx(300), 100_000, "budget", True)
    assert (type(result.x), result.x.dtype, result.points.shape) == (np.ndarray, np.float64, (30, 10))
    assert list(result.runs) == ["run", "best", "evaluations"]
    assert result.runs["run"].tolist() == list(range(1, 31))
    np.testing.assert_allclose(jm.cec2017(3)(result.points), result.runs["best"], rtol=1e-12)
    assert not jax.config.jax_enable_x64


def test_importing_loads_nothing_heavy_and_a_search_changes_no_setting():
    code = """
import sys, jaxopt_meta as jm
assert not {"jax", "pandas"} & set(sys.modules)
import jax
before = dict(jax.config.values)
jm.minimize(lambda x: x @ x, [(0, 1)], optimizer="random", evaluations=60)
assert dict(jax.config.values) == before
assert not {"pandas", "matplotlib", "sklearn", "flax", "optuna"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("optimizer", ["de", "hho", "peao"])
@pytest.mark.parametrize("budget", [{"evaluations": 137}, {"iterations": 21}])
def test_the_history_is_the_running_best_at_its_checkpoints(optimizer, budget):
    seen = []
    result = jm.minimize(recording(sphere, seen), BOX, optimizer=optimizer, population=20, jit=False, **budget)
    history = result.history[1]
    assert history.index[-1] == result.nfev == len(seen)
    np.testing.assert_array_equal(history, np.minimum.accumulate([sphere(x) for x in seen])[history.index - 1])


@pytest.mark.parametrize("optimizer", ["de", "hho"])
def test_every_kind_of_objective_drives_the_same_search(optimizer):
    settings = {"optimizer": optimizer, "population": 20, "evaluations": 210, "runs": 2}
    expected = jm.minimize(sphere, BOX, **settings).history
    sizes = []

    def rows(x):
        sizes.append(len(x))
        return ((x - 1) ** 2).sum(1)

    np.testing.assert_allclose(jm.minimize(sphere, BOX, jit=False, **settings).history, expected, rtol=1e-9)
    np.testing.assert_allclose(jm.minimize(rows, BOX, jit=False, batch=True, **settings).history, expected, rtol=1e-9)
    assert sum(sizes) == 420
    np.testing.assert_allclose(jm.minimize(rows, BOX, batch=True, **settings).history, expected, rtol=1e-9)
    search = jm.AskTell(BOX, **settings)
    while not search.done:
        search.tell(rows(search.ask()))
    np.testing.assert_allclose(search.result().history, expected, rtol=1e-9)
    study = jm.benchmark(settings.pop("optimizer"), jm.Problem(sphere, BOX), **settings)
    np.testing.assert_allclose(study.runs["best"], expected.iloc[-1], rtol=1e-9)


@pytest.mark.parametrize("optimizer", ["hho", "ca", "dohho"])
def test_the_schedule_ends_with_the_budget_when_costs_vary(optimizer):
    from jaxopt_meta.optimizers.registry import REGISTRY

    shares = []

    class Watched(REGISTRY[optimizer]):
        def ask(self, state, ctx):
            jax.debug.callback(lambda t, spent: shares.append((float(t), int(spent))), ctx.progress, ctx.spent)
            return super().ask(state, ctx)

    jm.minimize(sphere, BOX, optimizer=Watched(population=20), evaluations=2000, jit=False)
    assert all(abs(share - spent / 2000) <= 0.011 for share, spent in shares)
    assert shares[-1][0] > 0.98


def test_a_changed_global_or_captured_array_is_seen():
    settings = {"centre": 1.0, "offsets": np.zeros(3)}

    def objective(x):
        return jnp.sum((x - settings["centre"] - settings["offsets"]) ** 2)

    def centre():
        return jm.minimize(objective, BOX, evaluations=3000, **DE).x

    np.testing.assert_allclose(centre(), 1, atol=1e-3)
    settings["centre"] = -2.0
    np.testing.assert_allclose(centre(), -2, atol=1e-3)
    settings["offsets"] += [1, 2, 3]
    with compilations() as names:
        np.testing.assert_allclose(centre(), [-1, 0, 1], atol=1e-3)
    assert not names


@pytest.mark.parametrize("shape", [(3,), (1000, 3)], ids=["folded check", "eager check"])
def test_a_captured_array_follows_changes_of_precision_and_of_its_values(shape):
    centre = np.zeros(shape)
    for value, dtype in [(1 / 3, "float32"), (2 / 3, "float32"), (2 / 3, "float64"), (4 / 3, "float32")]:
        centre[:] = value
        result = jm.minimize(
            lambda x: jnp.abs(x - centre).sum(), BOX, x0=[value] * 3, evaluations=20, dtype=dtype, **DE
        )
        assert result.fun == 0


def test_objectives_that_differ_only_in_a_callback_are_told_apart():
    def around(centre):
        shape = jax.ShapeDtypeStruct((), np.float32)
        function = lambda x: np.sum((x - centre) ** 2, axis=-1, dtype=np.float32)  # noqa: E731
        objective = lambda x: jax.pure_callback(function, shape, x, vmap_method="expand_dims")  # noqa: E731
        return jm.minimize(objective, BOX, evaluations=2000, dtype="float32", **DE).x

    np.testing.assert_allclose([around(1), around(-2)], [[1] * 3, [-2] * 3], atol=0.01)


def test_float_parameters_seeds_bounds_and_budgets_share_a_compilation():
    first = jm.minimize(sphere, BOX, evaluations=2000, **DE)
    with compilations() as names:
        second = jm.maximize(sphere, [(0, 4)] * 3, optimizer="de:mutation=0.8", population=20, iterations=150, seed=3)
    assert not names
    assert first.fun < 1e-6
    assert second.fun == pytest.approx(27, abs=0.1)


def test_named_spaces_give_plain_values():
    seen = []

    def score(p):
        return -abs(p["units"] - 100) - abs(math.log10(p["rate"]) + 3) + (p["kernel"] == "linear")

    result = jm.maximize(recording(score, seen), SPACE, evaluations=1500, **DE)
    assert all((type(p["units"]), type(p["rate"]), type(p["kernel"])) == (int, float, str) for p in seen)
    assert result.x == {"units": 100, "rate": pytest.approx(1e-3, rel=0.05), "kernel": "linear"}
    assert result.fun == score(result.x)


def test_starting_points_are_evaluated_first():
    seen, start = [], {"units": 32, "rate": 0.1, "kernel": "linear"}
    jm.minimize(recording(lambda p: 0, seen), SPACE, x0=start, evaluations=20, **DE)
    assert seen[0] == start
    result = jm.minimize(sphere, BOX, x0=[[0, 0, 0], [1, 1, 1]], evaluations=20, runs=2, **DE)
    assert result.runs["best"].tolist() == [0, 0]


@pytest.mark.parametrize("jit", [True, False])
def test_each_run_stops_at_the_target(jit):
    result = jm.maximize(lambda x: -sphere(x), BOX, target=-1e-3, runs=4, jit=jit, **DE)
    assert (result.stop, result.message) == ("target", "The target was reached.")
    assert (result.runs["best"] >= -1e-3).all()
    assert result.runs["evaluations"].max() < 2000
    assert result.runs["evaluations"].nunique() > 1


def test_a_python_objective_is_not_called_again_after_the_target():
    seen = []
    result = jm.minimize(recording(sphere, seen), BOX, target=0.1, jit=False, **DE)
    assert [sphere(x) <= 0.1 for x in seen] == [False] * (result.nfev - 1) + [True]


def test_a_time_limit_stops_within_a_batch(monkeypatch):
    seen = []
    monkeypatch.setattr(time, "monotonic", lambda: float(len(seen)))  # a second per evaluation
    result = jm.minimize(recording(sphere, seen), BOX, time_limit=46.5, jit=False, **DE)
    assert (result.stop, result.nfev, len(seen), result.fun) == ("time", 47, 47, min(map(sphere, seen)))


def test_a_time_limit_stops_a_compiled_search():
    result = jm.minimize(sphere, BOX, time_limit=0.5, evaluations=2e9, **DE)
    assert (result.stop, result.success) == ("time", True)
    assert result.nfev < 2e9


@pytest.mark.parametrize("jit", [True, False])
def test_a_callback_sees_each_iteration_and_can_stop(jit):
    seen = []
    result = jm.minimize(sphere, BOX, callback=recording(lambda r: r.nfev == 100, seen), jit=jit, **DE)
    assert [(r.nfev, r.stop) for r in seen] == [(n, "running") for n in (20, 40, 60, 80, 100)]
    assert (result.stop, result.fun) == ("callback", seen[-1].fun)


@pytest.mark.parametrize("optimizer", ["lshade", "cmaes"])
def test_a_staged_run_depends_neither_on_its_companions_nor_on_pauses(optimizer):
    settings = {"optimizer": optimizer, "evaluations": 4000, "jit": False}
    together = jm.minimize(sphere, BOX, runs=3, **settings).history
    watched = jm.minimize(sphere, BOX, runs=3, callback=lambda r: None, **settings).history
    assert together.equals(watched)
    np.testing.assert_allclose(jm.minimize(sphere, BOX, **settings).history[1], together[1], rtol=1e-4, atol=1e-9)


def test_many_restarts_under_a_huge_budget_end_at_the_time_limit():
    result = jm.minimize(sphere, BOX[:2], optimizer="cmaes:doublings=0", evaluations=1e9, time_limit=8)
    assert (result.stop, result.success) == ("time", True)


def test_a_time_limit_admits_a_budget_that_would_take_hours():
    assert jm.minimize(sphere, BOX * 4, optimizer="tpe", time_limit=0.5, jit=False).stop == "time"


def test_ask_and_tell():
    search = jm.AskTell(SPACE, maximize=True, evaluations=30, **DE)
    assert search.ask() == search.ask()
    assert not jax.config.jax_enable_x64
    with pytest.raises(ValueError, match="20 real numbers for 20 points"):
        search.tell([1, 2])
    search.tell([np.nan, *range(19)])
    assert (search.result().fun, search.result().stop, search.result().not_finite) == (18, "running", 1)
    last = search.ask()
    search.tell(np.arange(10) + 100)
    assert (search.done, search.result().x, search.result().stop) == (True, last[-1], "budget")
    with pytest.raises(ValueError, match="done"):
        search.ask()


@pytest.mark.parametrize("jit", [True, False])
def test_an_exception_in_the_objective_arrives_intact(jit):
    error = KeyError("mine")

    def objective(x):
        raise error

    with pytest.raises(KeyError) as caught:
        jm.minimize(objective, BOX, jit=jit, **DE)
    assert caught.value is error


def test_a_python_objective_runs_in_the_searchs_precision_and_may_write_to_its_point():
    def objective(x):
        assert jax.config.jax_enable_x64
        x -= 1
        return x @ x

    np.testing.assert_allclose(jm.minimize(objective, BOX, jit=False, evaluations=2000, **DE).x, 1, atol=0.01)


def test_too_few_bounds_for_the_objective_are_an_error():
    with pytest.raises(IndexError, match="out of bounds"):
        jm.minimize(lambda x: x[0] + x[3], BOX)


def assigns(x):
    x[0] = 1


@pytest.mark.parametrize(
    "objective",
    [
        lambda x: math.sin(x[0]),
        lambda x: 1 if x[0] > 0 else 0,
        lambda x: np.sin(x).sum(),
        lambda x: x[x > 0].sum(),
        assigns,
    ],
)
def test_an_objective_that_cannot_be_traced_names_jit_false(objective):
    with pytest.raises(TypeError, match="jit=False"):
        jm.minimize(objective, BOX, jit=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bounds": [(0, 1), (2, 1)]}, r"bounds\[1\] has low above high"),
        ({"bounds": [(0, np.nan)]}, r"bounds\[0\] must be finite"),
        ({"bounds": [(-np.inf, 0)]}, "must be finite"),
        ({"bounds": (-5, 5)}, "one .low, high. pair"),
        ({"bounds": None}, "one .low, high. pair"),
        ({"bounds": [(0, 1e300)], "dtype": "float32"}, "too large for float32"),
        ({"population": 3}, "population must be at least 4"),
        ({"evaluations": 19}, "smaller than de's population of 20"),
        ({"evaluations": 100, "iterations": 5}, "not both"),
        ({"evaluations": 1e10}, "the limit is 2,000,000,000"),
        ({"objective": lambda x: x}, "one real number"),
        ({"objective": lambda x: x, "jit": False}, "one real number"),
        ({"objective": lambda x: None}, "one real number"),
        ({"objective": lambda x: None, "jit": False}, "one real number"),
        ({"objective": lambda x: (x[0], x[1])}, "one real number"),
        ({"objective": lambda x: 1j * x[0]}, "one real number"),
        ({"objective": lambda x: 1.0, "jit": False, "batch": True}, "20 real numbers"),
        ({"evaluation": 100}, "Did you mean 'evaluations'"),
        ({"runs": 0}, "runs must be at least 1"),
        ({"dtype": "float16"}, "dtype must be"),
        ({"x0": [0, 0, 9]}, "9.0 at coordinate 2, outside"),
        ({"x0": [0, 0]}, "3 coordinates"),
        ({"x0": np.zeros((21, 3))}, "more than the population"),
        ({"bounds": SPACE, "x0": {"units": 32}}, "a dict of units, rate, kernel"),
        ({"bounds": SPACE, "jit": True}, "Leave out jit=True"),
        ({"time_limit": 0}, "positive number of seconds"),
        ({"optimizer": "bo", "evaluations": 5000}, "hours"),
        ({"optimizer": "tpe", "evaluations": 100_000}, "hours"),
        ({"optimizer": "lshade", "population": None, "bounds": [(0, 1)] * 100_000}, "GB"),
        ({"optimizer": "jso:cells=1000000000000"}, "cells=1,000,000,000,000.* GB"),
        ({"optimizer": "lshade:archive_percent=1000000000000"}, "archive_percent=1,000,000,000,000.* GB"),
        ({"optimizer": "dohho:trials=1000000000000"}, "trials=1,000,000,000,000.* GB"),
        ({"optimizer": "cmaes:doublings=1000000000000"}, "doublings must be at most 28"),
        ({"optimizer": "cmaes", "bounds": [(0, 1)] * 10_000}, "dim up to 1,000"),
    ],
)
def test_mistakes_are_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jm.minimize(**{"objective": sphere, "bounds": BOX} | DE | change)


class Silent(jm.optimizers.RandomSearch):
    def ask(self, state, ctx):
        return super().ask(state, ctx)._replace(mask=jnp.zeros(self.size, bool))


class Short(jm.optimizers.RandomSearch):
    def ask(self, state, ctx):
        return super().ask(state, ctx).x[1:], state


@pytest.mark.parametrize(("kind", "message"), [(Silent, "requested no evaluations"), (Short, r"shape \(29, 3\)")])
def test_a_faulty_optimizer_is_named(kind, message):
    with pytest.raises(ValueError, match=message):
        jm.minimize(sphere, BOX, optimizer=kind())


@pytest.mark.parametrize(
    ("objective", "batch"),
    [
        (lambda x: np.ma.sqrt(x[0]) + 1, False),
        (lambda x: np.ma.sqrt(x[:1]) + 1, False),
        (lambda x: np.ma.sqrt(x[:, 0]) + 1, True),
        (lambda x: [np.ma.sqrt(point[0]) + 1 for point in x], True),
        (lambda x: [np.ma.sqrt(point[:1]) + 1 for point in x], True),
    ],
)
def test_masked_values_are_not_finite(objective, batch):
    result = jm.minimize(objective, BOX, evaluations=200, jit=False, batch=batch, **DE)
    assert result.fun == math.sqrt(result.x[0]) + 1
    assert result.not_finite > 0
