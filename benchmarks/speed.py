"""Our speed beside the peers', measured in one run. Needs the `benchmarks` extra and an idle machine.

    python benchmarks/speed.py objective table optimizers winners evosax minimize
    python benchmarks/speed.py table --mealpy-python .venv-mealpy/bin/python

Times are CPU nanoseconds per counted evaluation unless a unit is given; a ratio above 1 is in our favour.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import minionpy
import numpy as np
import pandas as pd
import peers
from check_device import TABLE
from timing import timed

import jaxopt_meta as jm
from jaxopt_meta.optimizers.registry import REGISTRY
from jaxopt_meta.study import store

HERE = Path(__file__).parent
OWN_SIZE = ("lshade", "jso", "lsrtde", "cmaes")  # these keep their own population and need the official budget


def show(work: str, ours: float, peer: str, theirs: float, unit: str = "ns") -> None:
    print(f"{work:<44}{ours:>9,.0f} {unit}   {peer:<22}{theirs:>9,.0f} {unit} {theirs / ours:>8,.1f}x", flush=True)


def cost(work: Callable[[], int]) -> float:
    """Nanoseconds of CPU time for each evaluation that `work` reports."""
    seconds, evaluations = timed(work)
    return seconds / evaluations * 1e9


def minion_cost(name: str, dim: int, evaluations: int, numbers: range = range(1, 31)) -> float:
    return cost(lambda: sum(peers.minion_search(name, number, dim, evaluations, 1)[1] for number in numbers))


def warm_cost(name: str, dim: int, evaluations: int, numbers: range = range(1, 31)) -> float:
    problems = [jm.cec2017(number, dim) for number in numbers]
    settings = {"population": None if name in OWN_SIZE else 50, "evaluations": evaluations, "progress": False}

    def study() -> int:
        return jm.benchmark(name, problems, runs=30, **settings).runs["evaluations"].sum()

    study()
    return cost(study)


def objective(options: argparse.Namespace) -> None:
    """Each function called from Python on an array (ours) or a list (theirs), best of five."""
    for dim, count in ((10, 15_000), (30, 5_000), (100, 1_500), (10, 1_500), (10, 50)):
        x = np.random.default_rng(0).uniform(-100, 100, (count, dim))
        ours, theirs, rows = [], [], x.tolist()
        for f in jm.suite("cec2017", dim):
            peer = minionpy.CEC2017Functions(f.number, dim)
            ours.append(min(cost(lambda f=f, x=x: sum(len(f(x)) for _ in range(4))) for _ in range(5)))
            theirs.append(min(cost(lambda peer=peer, rows=rows: len(peer(rows))) for _ in range(5)))
        show(f"objective, D = {dim}, {count:,} points a call", np.mean(ours), "minionpy", np.mean(theirs))


def table(options: argparse.Namespace) -> None:
    """The PEAO paper's table as a whole process: cold and warm on two cores, and cold on one."""
    two = sorted(os.sched_getaffinity(0))[:2]
    with tempfile.TemporaryDirectory() as scratch:

        def run(cache: str, cores: list[int], out: str) -> tuple[float, float, float]:
            command = [Path(sys.executable).with_name("jaxopt-meta"), *TABLE.split(), "--out", f"{scratch}/{out}"]
            environment, start = os.environ | {"XDG_CACHE_HOME": f"{scratch}/{cache}"}, time.perf_counter()
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            process = subprocess.Popen(["taskset", "-c", ",".join(map(str, cores)), *command], env=environment, **quiet)
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0
            evaluations = pd.read_csv(f"{scratch}/{out}/runs.csv")["evaluations"].sum()
            return (usage.ru_utime + usage.ru_stime) / evaluations * 1e9, time.perf_counter() - start, usage.ru_maxrss

        before, (cold, wall, memory) = minion_cost("de", 10, 150_000), run("a", two, "cold")
        between, (warm, warm_wall, _) = minion_cost("de", 10, 150_000), run("a", two, "warm")
        peer = (before + between + minion_cost("de", 10, 150_000)) / 3  # the machine's speed drifts
        show("table, whole process, cold cache", cold, "minionpy DE", peer)
        show("table, whole process, warm cache", warm, "minionpy DE", peer)
        if options.mealpy_python:
            sample = subprocess.check_output([options.mealpy_python, HERE / "mealpy_sample.py"])
            show("table, whole process, cold cache", cold, "mealpy with opfunu", float(sample))
        show("table, wall time on 2 cores, cold cache", wall, "on 1 core", run("b", two[:1], "one")[1], " s")
        print(f"warm wall time {warm_wall:.0f} s; peak memory {memory / 1e6:.2f} GB")
        print(
            "same bits in all three runs:", len({path.read_bytes() for path in Path(scratch).glob("*/runs.csv")}) == 1
        )
        print(f"the same command on the finished study: {run('a', two, 'warm')[1]:.1f} s")

        started, report = time.perf_counter(), [sys.executable, "-m", "jaxopt_meta", "report", f"{scratch}/warm"]
        subprocess.run(report, env=os.environ | {"XDG_CACHE_HOME": f"{scratch}/c"}, capture_output=True, check=True)
        size = Path(scratch, "warm", "report.html").stat().st_size
        print(f"its report, cold cache: {time.perf_counter() - started:.0f} s, and a page of {size / 1e6:.1f} MB")

        finished, started = store.Store(Path(scratch, "warm")), time.perf_counter()
        with store.writing(Path(scratch, "copy")) as copy:
            copy.save_manifest(finished.manifest)
            for piece in finished.pieces:
                copy.add(piece)
            copy.save_tables()
        seconds = time.perf_counter() - started
        print(f"copying its {len(copy.pieces)} pieces and tables: {seconds:.2f} s, {seconds / warm_wall:.1%} of warm")


def optimizers(options: argparse.Namespace) -> None:
    """Each optimizer warm, 30 runs of population 50."""
    numbers = range(options.every, 31, options.every)
    for dim in options.dims:
        peer = minion_cost("de", dim, 50_000, numbers)
        for name in options.only or [name for name, kind in REGISTRY.items() if not kind.host and name not in OWN_SIZE]:
            evaluations = 10_000 * dim if name == "dohho" else 15_000  # its trials cost the same at any budget
            ours = warm_cost(name, dim, evaluations, numbers)
            show(f"{name}, D = {dim}", ours, "minionpy DE", peer)
            if name == "pso":
                show(f"{name}, D = {dim}", ours, "minionpy PSO", minion_cost(name, dim, 50_000, numbers))


def winners(options: argparse.Namespace) -> None:
    """Warm, 30 runs at the official budget."""
    numbers = range(options.every, 31, options.every)
    for dim in options.dims:
        for name in options.only or OWN_SIZE:
            ours = warm_cost(name, dim, 10_000 * dim, numbers)
            for peer in {"lsrtde": ["lsrtde", "de"], "cmaes": ["cmaes", "plain cmaes"]}.get(name, [name]):
                show(
                    f"{name}, D = {dim}",
                    ours,
                    f"minionpy {peers.MINION[peer]}",
                    minion_cost(peer, dim, 10_000 * dim, numbers),
                )


def fresh(*arguments: str) -> dict[str, float]:
    """The figures that a search in a new process prints."""
    return json.loads(subprocess.check_output([sys.executable, HERE / "first_call.py", *arguments]))


def evosax(options: argparse.Namespace) -> None:
    """30 runs of 100,000 evaluations in a new process, compilation included: on our CEC2017, and on one function."""
    suite = [str(number) for number in range(options.every, 31, options.every)]
    for dim in options.dims:
        for name in options.only or ("de", "pso", "cmaes"):
            for work, numbers in (("CEC2017", suite), ("one function", [])):
                theirs = fresh("evosax", name, str(dim), *numbers)["cold"]
                for ours in (name, "cmaes:cholesky=true") if name == "cmaes" else (name,):
                    show(
                        f"{ours}, D = {dim}, {work}", fresh("ours", ours, str(dim), *numbers)["cold"], "evosax", theirs
                    )


def minimize(options: argparse.Namespace) -> None:
    """One call of 50,000 evaluations; and the overhead around a Python objective."""
    from scipy.optimize import differential_evolution

    for name in ("peao", "de", "gwo", "jso"):
        figures = fresh("single", name, "10")
        print(f"minimize with {name}: {figures['first']:.2f} s after import jax, {1e3 * figures['again']:.0f} ms again")

    def free(x: np.ndarray) -> float:
        return x[0]

    def ours() -> int:
        return jm.minimize(free, [(-5, 5)] * 10, optimizer="de", evaluations=50_000, jit=False).nfev

    def theirs(updating: str) -> int:
        settings = {"popsize": 5, "maxiter": 999, "tol": 0, "atol": -1, "polish": False, "rng": 0, "updating": updating}
        return differential_evolution(free, [(-5, 5)] * 10, strategy="rand1bin", **settings).nfev

    first, again = cost(ours), cost(ours)
    for updating in ("immediate", "deferred"):
        peer = cost(lambda updating=updating: theirs(updating))
        show("Python objective, overhead, warm", again, f"SciPy DE, {updating}", peer)
        show("Python objective, overhead, first call", first, f"SciPy DE, {updating}", peer)


def main() -> None:
    parts = {part.__name__: part for part in (objective, table, optimizers, winners, evosax, minimize)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--dims", type=int, nargs="+", default=[10, 30])
    parser.add_argument("--every", type=int, default=1, help="with 5, time only F5, F10, ... on both sides")
    parser.add_argument("--only", nargs="+", help="these optimizers")
    parser.add_argument("--mealpy-python", help="the interpreter of an environment with mealpy and opfunu")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
