import math
import statistics
import threading
from collections import Counter

import jax
import numpy as np
import pandas as pd
import pytest

import jaxopt_meta as jm
from jaxopt_meta.study import jobs, plan
from jaxopt_meta.testing import compilations

pytestmark = pytest.mark.xdist_group("benchmark")

PROBLEMS = [jm.cec2017(number) for number in (1, 5, 11, 21, 3, 4, 9)]
SMALL = {"runs": 4, "population": 20, "evaluations": 1010}


@pytest.fixture(scope="module")
def study():
    return jm.benchmark(["peao", "HHO", jm.optimizers.GWO()], PROBLEMS, **SMALL)


def test_runs_and_summary(study):
    assert list(study.runs) == ["optimizer", "problem", "dim", "run", "best", "error", "evaluations"]
    assert len(study.runs) == 3 * 7 * 4
    assert set(study.runs["evaluations"]) == {1010}
    cell = study.runs.query("optimizer == 'hho' and problem == 'cec2017-f5'")
    assert (cell["error"] == cell["best"] - 500).all()
    summary = study.summary()
    assert list(summary) == ["problem", "dim", "optimizer", "best", "mean", "std", "median", "worst"]
    row, values = summary.query("optimizer == 'hho' and problem == 'cec2017-f5'"), cell["best"].tolist()
    expected = [f(values) for f in (min, statistics.mean, statistics.stdev, statistics.median, max)]
    assert row.iloc[0, 3:].tolist() == pytest.approx(expected, rel=1e-13)


def test_workers_change_nothing(study):
    for workers in (1, 3):
        assert jm.benchmark(["peao", "hho", "gwo"], PROBLEMS, workers=workers, **SMALL).runs.equals(study.runs)


def test_a_run_depends_only_on_its_seed_optimizer_problem_and_number(study, monkeypatch):
    monkeypatch.setattr(plan, "_SPLIT_BATCH", 1200)  # three runs a batch, so the last batch is padded
    alone = jm.benchmark("hho", PROBLEMS[2:0:-1], **SMALL | {"runs": 5}).runs
    both = alone.merge(study.runs, on=["optimizer", "problem", "run"])
    assert (len(alone), len(both)) == (10, 8)
    np.testing.assert_allclose(both["best_x"], both["best_y"], rtol=1e-9)


def test_compilation_adds_and_does_not_multiply(study):
    with compilations() as names:
        jm.benchmark(["peao", "sca", "woa", "mfo"], PROBLEMS, **SMALL)
    assert Counter(names) == {"jit(_init)": 3, "jit(_ask)": 3, "jit(_tell)": 3}


@pytest.mark.parametrize("name", ["hho", "jso"])  # one has masks, the other stages
def test_a_short_study_agrees_with_the_programs_of_a_long_one(name, monkeypatch):
    settings = {"runs": 3, "population": 40, "evaluations": 600}
    short = jm.benchmark(name, PROBLEMS[:2], **settings).runs
    monkeypatch.setattr(jobs, "_FAST_COMPILE_MAX_WORK", 0)
    with compilations() as names:
        long = jm.benchmark(name, PROBLEMS[:2], **settings).runs
    assert "jit(_ask)" in names
    np.testing.assert_allclose(long[["best", "evaluations"]], short[["best", "evaluations"]], rtol=1e-4)


def test_the_spread_of_f2_at_d100_does_not_overflow():
    study = jm.benchmark("random", jm.cec2017(2, dim=100), runs=5, evaluations=30)
    values = study.runs["best"].tolist()
    assert min(values) > 1e155  # whose square is past float64
    assert study.summary()["std"][0] == pytest.approx(statistics.stdev(values), rel=1e-12)


def test_own_problems_of_any_dimension_and_kind():
    threads = set()

    def python(x):
        threads.add(threading.current_thread())
        return math.hypot(*x)

    problems = [
        jm.Problem(lambda x: x @ x, [(1, 2)] * 2, name="bowl", optimum=2),
        jm.Problem(lambda x: x @ x, [(3, 4)] * 3, name="bowl"),
        jm.Problem(python, [(3, 5), (4, 5)], name="python", jit=False),
        jm.Problem(lambda x: x.sum() * np.nan, [(0, 1)] * 2, name="broken"),
    ]
    study = jm.benchmark("pso", problems, runs=2, evaluations=1500)
    assert study.summary()["mean"].tolist() == pytest.approx([2, 27, 5, np.inf])
    assert study.runs["error"].isna().tolist() == [False] * 2 + [True] * 6
    assert threads == {threading.current_thread()}


def test_files_hold_full_precision(study, tmp_path):
    jm.benchmark(["peao", "hho", "gwo"], PROBLEMS, out=tmp_path / "a" / "b", **SMALL)
    exact = dict.fromkeys(["best", "error", "mean", "std", "median", "worst"], float)
    assert pd.read_csv(tmp_path / "a" / "b" / "runs.csv", converters=exact).equals(study.runs)
    assert pd.read_csv(tmp_path / "a" / "b" / "summary.csv", converters=exact).equals(study.summary())


def test_points_histories_and_times(study):
    runs, history = (
        study.runs.query("optimizer == 'hho' and problem == 'cec2017-f11'"),
        study.history("hho", "cec2017-f11"),
    )
    np.testing.assert_allclose(PROBLEMS[2](study.points("hho", "cec2017-f11")), runs["best"], rtol=1e-12)
    assert (history.index[-1], history.iloc[-1].tolist()) == (1010, runs["best"].tolist())
    assert (study.cells["runs"] == 4).all()
    assert (study.cells["run_seconds"] > 0).all()
    with pytest.raises(ValueError, match="Did you mean 'hho'"):
        study.history("hhoo", "cec2017-f11")


def test_compile_time_is_apart_from_run_time():
    def cells():
        problems = [jm.Problem(lambda x, k=k: k * x @ x, [(0, 1)] * 7, name=str(k)) for k in (1, 2)]
        return jm.benchmark(["sca", "sca:population=30"], problems, runs=2, evaluations=90).cells

    cold, warm = cells(), cells()
    assert (cold["compile_seconds"] > 2 * cold["run_seconds"]).all()  # also for the job that waited for the other's
    assert (warm["compile_seconds"] == 0).all()


class Halving(jm.Optimizer):
    """Every iteration halves the spread. A run evaluates a number of rows that is its own."""

    def ask(self, state, ctx):
        return state.x / 2, state, jax.numpy.arange(self.size) <= ctx.random.integers(self.size)

    def tell(self, state, trial, ctx):
        return trial


def test_diversity_is_measured_after_the_iteration_that_passes_each_checkpoint():
    batches = []

    def flat(x):
        batches.append(x.copy())
        return np.zeros(len(x))

    def study(runs, diversity=True):
        problem = jm.Problem(flat, [(-1, 1)] * 3, name="flat", jit=False, batch=True)
        return jm.benchmark(Halving(population=6), problem, runs=runs, evaluations=400, diversity=diversity)

    alone = study(1).diversity("halving:population=6", "flat")[1]
    first = statistics.mean(abs(x - statistics.median(column)) for column in batches[0].T for x in column)
    iterations = np.searchsorted(np.cumsum([len(batch) for batch in batches]), alone.index)
    np.testing.assert_allclose(alone, first / 2.0**iterations, rtol=1e-12)
    assert study(3).diversity("halving:population=6", "flat")[1].equals(alone)
    with pytest.raises(ValueError, match="did not record diversity"):
        study(1, diversity=False).diversity("halving:population=6", "flat")


def test_recording_diversity_changes_no_run(study):
    assert jm.benchmark(["peao", "hho", "gwo"], PROBLEMS, diversity=True, **SMALL).runs.equals(study.runs)


class Broken(jm.optimizers.SCA):
    def ask(self, state, ctx):
        raise KeyError("mine")


def test_an_optimizer_that_raises_costs_the_others_nothing(study):
    with pytest.raises(jm.IncompleteStudy, match=r"28 runs are missing.*broken raised KeyError") as caught:
        jm.benchmark([Broken(), "peao", "hho", "gwo"], PROBLEMS, **SMALL)
    assert caught.value.study.runs.equals(study.runs)
    assert isinstance(caught.value.failures["broken"], KeyError)


def test_a_changed_optimizer_is_not_served_from_its_old_program():
    step = 0.5

    def shrink(x):
        return step * x

    class Shrinker(Halving):
        rule: object = None

        def ask(self, state, ctx):
            return self.rule(state.x), state

    def best():
        return jm.minimize(lambda x: x @ x, [(-1, 1)] * 2, optimizer=Shrinker(rule=shrink), iterations=1).fun

    first, step = best(), 0.25
    assert best() == pytest.approx(first / 4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"optimizers": ["gwo", "GWO"]}, "gwo is listed 2 times"),
        ({"optimizers": []}, "at least one optimizer"),
        ({"problems": PROBLEMS[:1] * 2}, "cec2017-f1 at dim=10 is listed 2 times"),
        ({"problems": [abs]}, "A problem is"),
        ({"problems": "cec2017"}, "A problem is"),
        ({"workers": 0}, "workers must be at least 1"),
        ({"workers": 2, "client": "tcp://127.0.0.1:1"}, "not both"),
        ({"runs": 10**12}, "need about .* GB of memory"),
        ({"official": True, "evaluations": 100}, "rules set the budget"),
        ({"official": True, "dtype": "float32"}, "float32 cannot resolve"),
        ({"official": True, "problems": [jm.cec2017(1), jm.cec2022(1)]}, "one suite"),
        ({"out": __file__}, "Cannot write to the folder"),
    ],
)
def test_mistakes_are_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jm.benchmark(**{"optimizers": "gwo", "problems": PROBLEMS} | change)
