import hashlib
import json
from importlib import resources

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxopt_meta as jm
from jaxopt_meta.engine.objective_group import ObjectiveGroup, group_objectives
from jaxopt_meta.problems.definitions import SUITES
from jaxopt_meta.runtime import compilation, devices

GROUPS = [("cec2017", dim) for dim in (2, 10, 20, 30, 50, 100)] + [("cec2022", dim) for dim in (2, 10, 20)]


def golden(data, problem):
    with np.load(data / f"golden_{problem.suite}.npz") as file:
        return [file[f"F{problem.number}_D{problem.dim}_{key}"] for key in ("x", "f", "kind")]


@pytest.mark.parametrize(
    ("suite", "dim"), [pytest.param(*group, marks=[pytest.mark.slow] * (group[1] == 50)) for group in GROUPS]
)
def test_values_match_the_organisers_code(data, suite, dim):
    for problem in jm.suite(suite, dim):
        x, expected, _ = golden(data, problem)
        np.testing.assert_allclose(problem(x), expected, rtol=1e-10, atol=0, err_msg=problem.name)


@pytest.mark.parametrize(("suite", "count"), [("cec2017", 157), ("cec2022", 33)])
def test_the_defined_pairs_are_those_with_golden_values(data, suite, count):
    ours = {f"F{p.number}_D{dim}_f" for name, dim in GROUPS if name == suite for p in jm.suite(suite, dim)}
    with np.load(data / f"golden_{suite}.npz") as file:
        assert ours == {key for key in file if key.endswith("_f")}
    assert len(ours) == count


@pytest.mark.parametrize("suite", SUITES)
def test_tables_have_the_official_digests(data, suite):
    digests = json.loads((data / "table_digests.json").read_text())[suite]["used"]
    with np.load(resources.files("cec_data") / f"{suite}.npz") as tables:
        found = {
            name: {"shape": list(a.shape), "dtype": a.dtype.str, "sha256": hashlib.sha256(a.tobytes()).hexdigest()}
            for name, a in tables.items()
        }
    assert found == digests


@pytest.mark.parametrize("suite", SUITES)
def test_the_optimum_is_the_value_at_the_minimiser(data, suite):
    for problem in jm.suite(suite, 10):
        x, _, kind = golden(data, problem)
        values = problem(x)
        assert values[np.isin(kind, ["shift", "minimiser"])].min() == pytest.approx(problem.optimum, abs=1e-11)


@pytest.mark.parametrize(
    ("suite", "dim"), [pytest.param(*group, marks=[pytest.mark.slow] * (group[1] not in (10, 100))) for group in GROUPS]
)
def test_accelerator_formula_matches_golden_values(data, x64, suite, dim):
    problems = jm.suite(suite, dim)
    x, expected, _ = zip(*(golden(data, problem) for problem in problems), strict=True)
    points = np.array([np.resize(rows, (30, dim)) for rows in x])
    with devices.simulate_platform("gpu"):
        group = group_objectives([problem.objective("float64") for problem in problems], dim, "float64", combine=True)
        values = compilation.jit_with_options()(ObjectiveGroup.__call__)(group, points)
    np.testing.assert_allclose(values, [np.resize(row, 30) for row in expected], rtol=1e-10, atol=0)


@pytest.mark.parametrize("number", [5, 17, 22])
def test_a_callers_jit_and_vmap_keep_their_precision(data, number):
    problem = jm.cec2017(number)
    x, expected, kind = golden(data, problem)
    values = jax.jit(jax.vmap(problem))(jnp.asarray(x))
    assert values.dtype == jnp.float32
    np.testing.assert_allclose(values[kind != "far"], expected[kind != "far"], rtol=1e-4)


def test_gradients_agree_with_differences(x64):
    problem, x = jm.cec2017(5), np.linspace(-50, 50, 10)
    steps = 1e-5 * np.eye(10)
    np.testing.assert_allclose(jax.grad(problem)(x), (problem(x + steps) - problem(x - steps)) / 2e-5, rtol=1e-5)


def test_any_leading_shape_gives_numpy_float64():
    problem = jm.cec2022(6, dim=20)
    assert (problem.name, problem.dim, problem.optimum, problem.bounds) == ("cec2022-f6", 20, 1800, ((-100, 100),) * 20)
    x = np.random.default_rng(0).uniform(-100, 100, (3, 2001, 20))
    values = problem(x)
    assert (type(values), values.dtype, values.shape) == (np.ndarray, np.float64, (3, 2001))
    for index in [(0, 0), (1, 1234), (2, 2000)]:
        assert problem(x[index].tolist()) == pytest.approx(values[index], rel=1e-14)
    assert isinstance(problem(jnp.zeros(20, int)), np.float64)
    assert problem(np.zeros((0, 20))).shape == (0,)
    assert jax.jit(lambda y: y + problem(x[0, 0]))(0.0) == pytest.approx(values[0, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jm.cec2017(11, dim=20), "F11 is not defined at dim=20. Its dimensions are 10, 30, 50, 100"),
        (lambda: jm.cec2022(6, dim=2), "Its dimensions are 10, 20"),
        (lambda: jm.cec2017(31), "functions 1 to 30"),
        (lambda: jm.suite("cec2022", 30), "Its dimensions are 2, 10, 20"),
        (lambda: jm.suite("cec2071"), "Did you mean 'cec2017'"),
        (lambda: jm.cec2017(1)(np.zeros(9)), "10 coordinates"),
    ],
)
def test_undefined_requests_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
