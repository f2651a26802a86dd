"""The accelerator's code path, executed on whichever device is present."""

import logging

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxopt_meta as jm
from jaxopt_meta import testing
from jaxopt_meta.engine import driver, fused, host
from jaxopt_meta.optimizers.registry import REGISTRY, resolve
from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.compilation import intercept_calls, precision
from jaxopt_meta.study import jobs, plan
from jaxopt_meta.study.records import Protocol

pytestmark = pytest.mark.xdist_group("accelerator")

PROBLEMS = [jm.cec2017(number) for number in (1, 11, 21)]
BOWL = jm.Problem(testing.bowl, testing.BOUNDS, name="bowl")
COMPILED = [name for name, optimizer_class in REGISTRY.items() if not optimizer_class.host]


@pytest.fixture
def accelerator():
    with devices.simulate_platform("gpu"):
        yield


@pytest.fixture
def select_engine(monkeypatch, accelerator):
    def select_engine(name):
        monkeypatch.setattr(plan, "_MIN_FUSED_STEPS", 0 if name == "fused" else np.inf)
        monkeypatch.setattr(plan, "_FUSED_STEPS_PER_FUNCTION", 0)

    return select_engine


def plan_layouts(names, problems, protocol, population=50, memory=2**36):
    optimizers = dict(resolve(name, population) for name in names)
    return plan.lay_out_study(optimizers, problems, protocol, devices.Device("gpu", "", memory))


def test_one_batch_holds_all_functions_and_runs():
    (layout,) = plan_layouts(["peao", "hloa", "gwo"], jm.suite("cec2017"), Protocol(30))
    assert layout.batches == dict.fromkeys(["peao", "hloa", "gwo"], (30, 30))
    assert layout.engine == "fused"


@pytest.mark.parametrize(("population", "runs"), [(50, 10_000), (100_000, 30)])
def test_large_study_is_split_to_fit_memory(population, runs):
    layouts = plan_layouts(["peao", "gwo"], jm.suite("cec2017"), Protocol(runs, iterations=999), population, 2**33)
    assert sum(len(layout.problems) for layout in layouts) == 30
    for problem_count, run_count in (layout.batches["peao"] for layout in layouts):
        assert 16 * 8 * problem_count * run_count * 3 * population * 10 <= 2**31


def test_short_studies_unrelated_functions_and_host_optimizers_stay_stepwise():
    unrelated = [jm.Problem(jnp.sum, [(0, 1)] * 3, name=str(index), jit=True) for index in range(40)]
    assert plan_layouts(["gwo"], jm.suite("cec2017"), Protocol(30, iterations=20))[0].engine == "stepwise"
    assert plan_layouts(["gwo"], unrelated, Protocol(30, iterations=1000))[0].engine == "stepwise"
    assert plan_layouts(["gwo"], unrelated[:3], Protocol(30, iterations=1000))[0].engine == "fused"
    assert plan_layouts(["tpe"], jm.suite("cec2017"), Protocol(30))[0].engine == "stepwise"


class GrowingState(jm.Optimizer):
    """Its state gains a field in the first iteration."""

    def init(self, start, ctx):
        return {"x": start.x}

    def ask(self, state, ctx):
        return (state["x"] + ctx.best) / 2, state

    def tell(self, state, trial, ctx):
        return {"x": trial.x, "f": trial.f}


class StableState(GrowingState):
    def init(self, start, ctx):
        return self.tell(None, start, ctx)


def test_optimizer_whose_state_changes_structure_stays_stepwise():
    assert plan_layouts([GrowingState()], PROBLEMS, Protocol(3))[0].engine == "stepwise"
    assert plan_layouts([StableState()], PROBLEMS, Protocol(3))[0].engine == "fused"


def test_accelerator_engines_match_native_study(monkeypatch, request):
    settings = {"runs": 3, "population": 20, "iterations": 11}
    expected = jm.benchmark("peao:levy=false", PROBLEMS, **settings).runs
    select_engine = request.getfixturevalue("select_engine")
    monkeypatch.setattr(plan, "_ACCELERATOR_TILE", 500)  # two tiles for the initial population, and four for a step
    for engine in ("stepwise", "fused"):
        select_engine(engine)
        runs = jm.benchmark("peao:levy=false", PROBLEMS, **settings).runs
        np.testing.assert_allclose(runs["best"], expected["best"], rtol=1e-8)
        assert runs["evaluations"].equals(expected["evaluations"])


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in ("sho", "eao") else [pytest.mark.slow]) for name in COMPILED]
)
def test_fused_engine_matches_stepwise_engine(select_engine, name):
    """Five iterations, since rounding differences grow. SHO has phases of unequal rows, and EAO has blocks."""
    population = 40 if name == "hgso" else 42  # 42 leaves masked rows in five blocks, but HGSO needs equal groups
    studies = []
    for engine in ("stepwise", "fused"):
        select_engine(engine)
        studies.append(jm.benchmark(name, BOWL, runs=3, population=population, iterations=5))
    stepwise, fused_study = studies
    assert fused_study.runs["evaluations"].equals(stepwise.runs["evaluations"])
    np.testing.assert_allclose(fused_study.history(name, "bowl"), stepwise.history(name, "bowl"), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name == "hho" else [pytest.mark.slow]) for name in COMPILED]
)
def test_fused_engine_spends_budget_and_records_diversity(select_engine, name):
    select_engine("fused")
    settings = {"runs": 3, "population": 40, "evaluations": 2000}
    study = jm.benchmark(name, BOWL, diversity=True, **settings)
    assert set(study.runs["evaluations"]) == {2000}
    np.testing.assert_allclose([testing.bowl(x) for x in study.points(name, "bowl")], study.runs["best"], atol=1e-12)
    assert len(study.diversity(name, "bowl")) >= (0 if name == "random" else 49)
    assert jm.benchmark(name, BOWL, **settings).runs.equals(study.runs)  # with chunks of another length


@pytest.mark.parametrize("name", ["peao", "eao", "gto"])
def test_chunk_has_one_objective_and_no_branch(accelerator, name):
    optimizer = resolve(name, 50)[1]
    protocol = Protocol(4)
    (layout,) = plan_layouts([name], PROBLEMS, protocol)
    problems = {plan.key(problem): problem for problem in PROBLEMS}
    (job,) = jobs.jobs_of(layout, {name: optimizer}, problems, protocol, jobs.Objectives("float64"))
    calls = []
    with precision("float64"):
        with intercept_calls(calls.append):
            list(jobs.create_driver([job], driver.SearchOptions()).trace_stages())
        program, arguments = calls[-1]
        text = str(program.get_jitted().trace(*arguments).jaxpr)
    assert program.name == "jit(_run_chunk)"
    assert text.count("name=_evaluate_group") == 1
    assert text.count("scan[") == 1
    assert not any(word in text for word in ("while[", "cond[", "callback"))


@pytest.mark.parametrize("budget", [{"iterations": 400}, {"evaluations": 10_000}])
def test_host_reads_at_most_once_per_chunk(select_engine, monkeypatch, budget):
    select_engine("fused")
    events = []
    for owner, method_name in ((driver.SearchDriver, "_read_progress"), (fused.FusedEngine, "_call")):
        method = getattr(owner, method_name)
        monkeypatch.setattr(owner, method_name, lambda *args, f=method: (events.append(f.__name__), f(*args))[1])
    jm.benchmark("hho", BOWL, runs=3, population=40, **budget)
    assert events.count("_read_progress") <= 1 + events.count("_call")
    assert events.count("_call") <= 102  # 800 steps, in chunks of 8


@pytest.mark.parametrize("name", ["jso", "dohho:trials=2", "cmaes:doublings=1"])
def test_stage_change_keeps_population_on_device(select_engine, monkeypatch, name):
    select_engine("fused")
    host_sizes = [0]
    stage_indices = []
    map_runs = host.map_runs
    begin_stage = driver.begin_stage

    def observe_map_runs(method, optimizer, config, run_state, state, runs):
        host_sizes.extend(leaf[0].size for leaf in jax.tree.leaves(state))
        return map_runs(method, optimizer, config, run_state, state, runs)

    monkeypatch.setattr(host, "map_runs", observe_map_runs)
    monkeypatch.setattr(driver, "begin_stage", lambda *args: (stage_indices.append(args[1]), begin_stage(*args))[1])
    study = jm.benchmark(name, BOWL, runs=2, population=40, evaluations=12_000)
    assert set(study.runs["evaluations"]) == {12_000}
    assert 1 in stage_indices
    assert max(host_sizes) < 40


def test_precompiled_programs_are_not_compiled_again(select_engine):
    select_engine("fused")
    with testing.compilations() as names:
        jm.benchmark(["sca", "lshade"], BOWL, runs=5, population=37, evaluations=2000)
    assert names.count("jit(_run_chunk)") == 3  # L-SHADE has two stages
    assert names.count("jit(_evaluate_group)") <= 1


def test_resume_uses_stored_engine(select_engine, tmp_path):
    select_engine("fused")
    settings = {"runs": 3, "population": 40, "evaluations": 2000, "out": tmp_path}
    expected = jm.benchmark("hho", BOWL, **settings).runs
    next((tmp_path / "pieces").glob("*.npz")).unlink()
    select_engine("stepwise")
    with testing.compilations() as names:
        assert jm.benchmark("hho", BOWL, **settings).runs.equals(expected)
    assert "jit(_ask)" not in names
    assert '"engine": "fused"' in (tmp_path / "study.json").read_text()


def test_out_of_memory_names_cause_and_keeps_finished_runs(monkeypatch, tmp_path, caplog):
    caplog.set_level(logging.ERROR)
    read_progress = driver.SearchDriver._read_progress

    def fail_for_gwo(self, optimizer):
        if optimizer.name == "gwo":
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1.2GiB")
        return read_progress(self, optimizer)

    settings = {"runs": 2, "evaluations": 90, "out": tmp_path}
    with monkeypatch.context() as patch:
        patch.setattr(driver.SearchDriver, "_read_progress", fail_for_gwo)
        with pytest.raises(jm.IncompleteStudy, match="ran out of memory in a batch of 2 runs of gwo"):
            jm.benchmark(["sca", "gwo"], BOWL, **settings)
    assert set(jm.load_study(tmp_path).runs["optimizer"]) == {"sca"}
    assert jm.benchmark(["sca", "gwo"], BOWL, **settings).missing == 0
