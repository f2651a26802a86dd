"""Each optimizer against runs of its authors' program, or against the figures that its source states."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxopt_meta as jm
from jaxopt_meta.optimizers import DOHHO, EPO, HHHO, MFO, WOA, woa
from jaxopt_meta.optimizers.operators import merge
from jaxopt_meta.runtime import devices
from jaxopt_meta.study import plan

SHIFT = 60 * np.sin(np.arange(1, 11))
BOX = [(-100, 100)] * 10
LEVEL = 1e-4
WITH_RUNS = "eao hloa po fla avoa hho woa sca mfo hgso gwo sho ca gto bsa hgs mvo mvmo pso cs fa ba fpa de ga".split()  # noqa: SIM905


def sphere(x):
    return jnp.sum((x - SHIFT) ** 2)


def rastrigin(x):
    y = 0.0512 * (x - SHIFT)
    return jnp.sum(y**2 - 10 * jnp.cos(2 * jnp.pi * y) + 10)


FUNCTIONS = {"sphere": sphere, "rastrigin": rastrigin, "sphere0": lambda x: jnp.sum(x**2)}
PROBLEMS = [jm.Problem(function, BOX, name=name) for name, function in FUNCTIONS.items()]


def standard_runs(optimizer):
    return jm.benchmark(optimizer, PROBLEMS, runs=60, population=30, iterations=200).runs


def reference_runs(data, name):
    return pd.read_csv(data / "reference_runs" / f"{name}{'_sync' * (name in ('ba', 'mvmo'))}.csv")


def p_values(ours, theirs):
    def best(runs, problem):
        return runs["best"][runs["problem"] == problem].clip(lower=1e-30)

    return {problem: stats.ranksums(best(ours, problem), best(theirs, problem)).pvalue for problem in FUNCTIONS}


@pytest.fixture
def engine_path(request, monkeypatch):
    """Run on this device's own path, or on a CPU on the accelerator's path with the fused engine."""
    if request.param == "native":
        yield
        return
    if not devices.on_cpu():
        pytest.skip("the native path is the accelerator's")
    monkeypatch.setattr(plan, "_FUSED_STEPS_PER_FUNCTION", 0)
    monkeypatch.setattr(plan, "_MIN_FUSED_STEPS", 0)
    with devices.simulate_platform("gpu"):
        yield


REFERENCE_CASES = [(name, "native") for name in WITH_RUNS]
REFERENCE_CASES += [
    pytest.param(name, "accelerator", marks=[] if name in ("hho", "mfo") else [pytest.mark.slow]) for name in WITH_RUNS
]


@pytest.mark.parametrize(("name", "engine_path"), REFERENCE_CASES, indirect=["engine_path"])
def test_matches_the_reference_runs(data, name, engine_path):
    ours, theirs = standard_runs(name), reference_runs(data, name)
    assert min(p_values(ours, theirs).values()) > LEVEL
    if name == "ca":
        assert stats.ranksums(ours["evaluations"], theirs["evaluations"]).pvalue > LEVEL
    elif name != "hho":  # whose program evaluates points again, as PO's and FLA's do
        assert set(ours["evaluations"]) == ({6030} if name in ("po", "fla") else set(theirs["evaluations"]))
    if name == "gto":  # the last attack, with H exactly 0, takes the centred sphere to underflow
        assert ours["best"][ours["problem"] == "sphere0"].median() < 1e-280


class PromptMFO(MFO):
    def tell(self, state, trial, ctx):
        return state._replace(moths=trial, flames=merge(state.flames, trial))


def test_the_comparison_catches_flames_that_do_not_lag(data):
    assert p_values(standard_runs(PromptMFO()), reference_runs(data, "mfo"))["sphere"] < LEVEL


def test_the_comparison_catches_one_partner_per_whale(data, monkeypatch):
    monkeypatch.setattr(woa, "take_by_column", lambda x, rows: x[rows[:, 0]])
    broken = type("BrokenWOA", (WOA,), {})
    assert p_values(standard_runs(broken()), reference_runs(data, "woa"))["sphere"] < LEVEL


@pytest.mark.parametrize(
    ("optimizer", "median_below", "evaluations"),
    [(EPO(), 1e-3, 18_030), (HHHO(), 5, 6_700), (DOHHO(outer_loop=False), 0.5, 7_050)],
    ids=["epo", "hhho", "dohho"],
)
def test_reconstructions_meet_their_thresholds(optimizer, median_below, evaluations):
    runs = standard_runs(optimizer).query("problem == 'sphere'")
    assert runs["best"].median() < median_below
    assert runs["evaluations"].median() == pytest.approx(evaluations, rel=0.02)


def test_epos_stated_moves_alone_do_not_solve_a_shifted_sphere():
    runs = standard_runs("epo:mutation=false").query("problem == 'sphere'")
    assert runs["best"].median() > 500
    assert set(runs["evaluations"]) == {12_030}


@pytest.mark.parametrize("engine_path", ["native", pytest.param("accelerator", marks=pytest.mark.slow)], indirect=True)
def test_peao_gives_the_papers_means(engine_path):
    paper = {1: 100, 2: 200, 3: 300, 4: 400, 6: 600, 9: 900, 13: 1303.8, 26: 2900}
    study = jm.benchmark("peao", [jm.cec2017(number) for number in paper], runs=30, population=50, iterations=1000)
    summary = study.summary().set_index(np.array(list(paper)))
    for number in (1, 2, 3, 4, 6, 9):
        assert float(f"{summary['mean'][number]:.4g}") == paper[number]
        assert summary["median"][number] == pytest.approx(paper[number], abs=1e-4)
    assert summary["mean"][[13, 26]].tolist() == pytest.approx([paper[13], paper[26]], rel=0.005)
    assert study.runs["evaluations"].between(150_050, 150_150).all()


@pytest.mark.parametrize("engine_path", ["native", pytest.param("accelerator", marks=pytest.mark.slow)], indirect=True)
def test_jso_is_level_with_its_published_errors(data, engine_path):
    published = pd.read_csv(data / "jso_published.csv").query("dim == 10").set_index("function")
    numbers = [1, 5, 7, 10, 13]
    runs = jm.benchmark("jso", [jm.cec2017(number) for number in numbers], runs=25).runs
    solved, *others = runs["error"].to_numpy().reshape(len(numbers), -1)
    assert solved.max() < 1e-8
    for number, errors in zip(numbers[1:], others, strict=True):
        theirs = published.loc[number, ["mean", "std", "runs"]]
        test = stats.ttest_ind_from_stats(errors.mean(), errors.std(ddof=1), len(errors), *theirs, equal_var=False)
        assert test.pvalue > LEVEL, number


@pytest.mark.parametrize(
    "name", ["lsrtde", *(pytest.param(name, marks=pytest.mark.slow) for name in ("lshade", "cmaes"))]
)
def test_winners_are_level_with_minionpy_and_pycma(data, name):
    theirs, numbers = pd.read_csv(data / "peer_runs.csv").query("optimizer == @name"), [5, 7, 10]
    runs = jm.benchmark(name, [jm.cec2017(number) for number in numbers], runs=20).runs
    for number, errors in zip(numbers, runs["error"].to_numpy().reshape(len(numbers), -1), strict=True):
        expected = theirs["error"][theirs["function"] == number]
        assert stats.ranksums(errors.round(4), expected.round(4)).pvalue > 1e-3, number


@pytest.mark.parametrize(
    ("name", "condition", "pycma"), [("cmaes", 1, 1950), ("cmaes", 1e6, 4710), ("cmaes:cholesky=true", 1e6, 4710)]
)
def test_cmaes_converges_as_fast_as_pycma(name, condition, pycma):
    weights = condition ** (np.arange(10) / 9)
    result = jm.minimize(lambda x: jnp.sum(weights * (x - SHIFT) ** 2), BOX, optimizer=name, target=1e-8, runs=11)
    assert result.runs["evaluations"].median() == pytest.approx(pycma, rel=0.15)


@pytest.mark.parametrize(("name", "budget"), [("tpe", 80), ("bo", 22)])
def test_model_based_baselines_beat_random_search(name, budget):
    def search(optimizer, runs):
        settings = {"optimizer": optimizer, "population": 10, "evaluations": budget, "runs": runs, "jit": False}
        return jm.minimize(lambda x: np.sum((x - SHIFT[:2]) ** 2), BOX[:2], **settings).runs["best"]

    assert search(name, 3).median() < search("random", 200).quantile(0.25)
