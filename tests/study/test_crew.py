"""Devices, processes and clusters change the time and nothing else."""

import os
import signal
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest

import jaxopt_meta as jm
from jaxopt_meta.optimizers.registry import REGISTRY

ON_DEVICES = """
import contextlib, jax, jax.numpy as jnp, jaxopt_meta as jm
from jaxopt_meta.runtime import devices
from jaxopt_meta.study import jobs, plan
stack = contextlib.ExitStack()
stack.enter_context(devices.simulate_platform("{platform}"))
plan._MIN_FUSED_STEPS = plan._FUSED_STEPS_PER_FUNCTION = {min_fused_steps}
plan._SPLIT_BATCH, plan._FUSED_BATCH, plan._ACCELERATOR_BYTES = 300, 200, 110_000
device_ids = set()
class ObservedDriver(jobs.SearchDriver):
    def get_results(self):
        shards = self.engine.run_state.best.addressable_shards
        assert sum(len(shard.data) for shard in shards) == len(self.engine.run_state.best)
        device_ids.add(tuple(shard.device.id for shard in shards))
        return super().get_results()
jobs.SearchDriver = ObservedDriver
shift = jnp.array([1.0, 2.0])
mine = jm.Problem(lambda x: jnp.sum(jnp.clip(x - shift, -3, 3) ** 2), [(-5, 5)] * 2, name="mine")
study = jm.benchmark("{optimizer}", [jm.cec2022(4, 2), mine], population=12, runs=35, evaluations=300)
print(jm.benchmark(["{optimizer}", "{optimizer}:population=12"], mine, population=12, runs=1, iterations=9).runs)
result = jm.minimize(mine, optimizer="sca", population=12, runs=23, evaluations=300, target=1e-2)
print(study.runs.to_csv(), result.runs.to_csv(), sorted(device_ids), sep="\\n")
"""


@pytest.mark.parametrize(
    ("platform", "optimizer", "min_fused_steps"),
    [
        ("gpu", "sca", 0),
        pytest.param("cpu", "hho", 0, marks=pytest.mark.slow),
        pytest.param("gpu", "dohho", 0, marks=pytest.mark.slow),
        pytest.param("gpu", "cmaes:doublings=1", 0, marks=pytest.mark.slow),
        pytest.param("gpu", "hho", 1000, marks=pytest.mark.slow),
    ],
)
def test_several_devices_give_the_bits_of_one(script, platform, optimizer, min_fused_steps):
    code = ON_DEVICES.format(platform=platform, optimizer=optimizer, min_fused_steps=min_fused_steps)
    one, four = (script(code, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES=count).splitlines() for count in "14")
    assert one[:-1] == four[:-1]
    assert one[-1] == "[(0,)]"
    assert "(0, 1, 2, 3)" in four[-1]
    assert "(1,)" in four[-1]  # the second of the batches that were left over


MINE = """
import jaxopt_meta as jm

class Mine(jm.optimizers.SCA):
    pull: float = 0.1

    def ask(self, state, ctx):
        x, state, _ = super().ask(state, ctx)
        return x + self.pull * (ctx.best - x), state
"""
LINE = (
    "bench --suite cec2022 --functions 1-3 --optimizers sca,mine:Mine:pull=0.3 --runs 700 --population 50 "
    "--evaluations 1500"
)


def wait_for_pieces(folder, count, process):
    while len(list(folder.glob("pieces/*.npz"))) < count:
        assert process.poll() is None, process.communicate()
        time.sleep(0.005)


@pytest.fixture
def cluster(tmp_path, cache):
    """A scheduler on loopback, and two worker processes in a folder of their own."""
    from distributed import Client, LocalCluster

    (elsewhere := tmp_path / "elsewhere").mkdir()
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, processes=False, **settings) as local, Client(local) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        options = ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        workers = [subprocess.Popen(command + options, cwd=elsewhere, env=os.environ | cache) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            yield client, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_and_local_processes_give_the_bits_of_one_process(cluster, start, run, tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    client, workers = cluster
    table, _, status = run(f"{LINE} --workers 1 --out one")
    assert status == 0

    process = start(f"{LINE} --scheduler {client.scheduler.address} --out cluster")
    wait_for_pieces(tmp_path / "cluster", 4, process)
    assert all(client.processing().values())
    workers[0].kill()
    assert (process.communicate()[0], process.returncode) == (table, 0)

    process = start(f"{LINE} --workers 5 --out processes")
    wait_for_pieces(tmp_path / "processes", 2, process)
    children = psutil.Process(process.pid).children()
    process.send_signal(signal.SIGKILL)
    assert len(children) >= 5
    wait_until = time.monotonic() + 60
    while any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children):
        assert time.monotonic() < wait_until, "workers outlive their caller"
        time.sleep(0.1)
    assert run(f"{LINE} --out processes")[::2] == (table, 0)
    assert len({(tmp_path / name / "runs.csv").read_bytes() for name in ("one", "cluster", "processes")}) == 1

    def failing(x):
        raise ZeroDivisionError("mine")

    problems = [jm.Problem(f, [(1, 2)], name=name, jit=False) for name, f in (("good", sum), ("bad", failing))]
    with pytest.raises(jm.IncompleteStudy, match="ZeroDivisionError: mine") as caught:
        jm.benchmark("random", problems, runs=2, evaluations=60, client=client)
    assert caught.value.study.runs.equals(jm.benchmark("random", problems[0], runs=2, evaluations=60).runs)


@pytest.mark.slow
def test_resume_on_a_cluster_verifies_on_its_workers(cluster, tmp_path):
    caller_id = os.getpid()

    def evaluate_point(x):
        assert os.getpid() != caller_id
        return x @ x

    problem = jm.Problem(evaluate_point, [(1, 2)] * 2, jit=False)
    for _ in range(2):
        study = jm.benchmark("random", problem, runs=2, evaluations=60, client=cluster[0], out=tmp_path / "study")
    assert jm.load_study(study.directory).problems["objective", 2].samples


def test_workers_take_python_objectives_to_other_processes(script):
    code = """
import os, jaxopt_meta as jm
problem = jm.Problem(lambda x: os.getpid(), [(0, 1)], jit=False)
print(os.getpid(), *jm.benchmark("random", problem, runs=4, evaluations=30, workers=2).runs["best"].astype(int))
"""
    caller, *workers = script(code, JAX_PLATFORMS="cpu").split()
    assert (len(workers), caller in workers) == (4, False)


CRASHING = """
import os, pathlib, jaxopt_meta as jm

def crash_once(x):
    try:
        pathlib.Path("crashed").touch(exist_ok=False)
    except FileExistsError:
        return x[0]
    os._exit(1)

def run_study(functions, runs, workers):
    problems = [jm.Problem(function, [(0, 1)], name=name, jit=False) for name, function in functions.items()]
    return jm.benchmark("random", problems, runs=runs, evaluations=30, workers=workers).runs
"""


@pytest.mark.slow
def test_job_is_retried_after_its_worker_dies(script):
    code = 'print(run_study({"f": crash_once}, 20, 2).equals(run_study({"f": min}, 20, 1)), os.path.exists("crashed"))'
    assert script(CRASHING + code, JAX_PLATFORMS="cpu").split() == ["True", "True"]


@pytest.mark.slow
def test_job_that_always_kills_its_worker_fails_alone(script):
    code = """
try:
    run_study({"bad": lambda x: os._exit(1), "good": min}, 2, 2)
except jm.IncompleteStudy as error:
    print(*error.study.runs["problem"], error.study.missing)
"""
    assert script(CRASHING + code, JAX_PLATFORMS="cpu").split() == ["good", "good", "2"]


@pytest.mark.slow
def test_lost_scheduler_is_reported_in_two_lines(cluster, start, tmp_path):
    client, _ = cluster
    address = client.scheduler.address
    process = start(f"bench --functions 1 --optimizers sca --runs 90000 --iterations 50 --scheduler {address} --out o")
    wait_for_pieces(tmp_path / "o", 1, process)
    local_cluster = client.cluster
    client.close()
    local_cluster.close()
    messages = process.communicate()[1]
    assert [line for line in messages.splitlines()[1:] if "% done" not in line] == [
        f"Error: Lost the connection to the dask scheduler at {address}.",
        "The same command resumes.",
    ]
    assert process.returncode == 1


PEAK = """
import resource, jaxopt_meta as jm
study = jm.benchmark("{}", jm.suite("cec2017")[:{}], runs={}, population={}, iterations={}, out="{}")
print(len(study.runs), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.slow
def test_peak_memory_is_flat_in_runs_and_iterations_and_bounded_per_function(script):
    sizes = {"small": (3, 1000, 50, 10), "runs": (3, 10_000, 50, 10), "iterations": (3, 1000, 50, 100)}
    sizes["functions"] = (30, 1000, 50, 10)
    peaks = pd.Series({name: int(script(PEAK.format("sca", *size, name)).split()[1]) for name, size in sizes.items()})
    assert (peaks[["runs", "iterations"]] < 1.5 * peaks["small"]).all(), peaks
    assert (peaks["functions"] - peaks["small"]) / 27 < 12_000, peaks  # kB for each further function


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, kind in REGISTRY.items() if not kind.host and name != "fa"])
def test_a_population_of_100_000(script, name):
    """FA is left out, since it takes time in proportion to the square of the population."""
    runs, kilobytes = script(
        PEAK.format("cmaes:doublings=0" if name == "cmaes" else name, 1, 1, 100_000, 3, "out")
    ).split()
    assert (int(runs), int(kilobytes) < 2_000_000) == (1, True)
