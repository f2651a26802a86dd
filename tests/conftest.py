import os
import signal
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import settings

from jaxopt_meta.optimizers.registry import REGISTRY, resolve
from jaxopt_meta.study.manifest import Manifest
from jaxopt_meta.study.records import Layout, OptimizerRecord, Piece, ProblemRecord, Protocol
from jaxopt_meta.study.tables import Study

jax.config.update("jax_cpu_enable_async_dispatch", False)  # the test workers already fill the cores
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C, and so would its children
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    return Path(__file__).parent / "data"


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """Settings under which the processes that tests start share their compiled programs."""
    root = tmp_path_factory.getbasetemp()
    folder = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "programs"
    return {"JAX_COMPILATION_CACHE_DIR": str(folder), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}


@pytest.fixture
def start(tmp_path, cache):
    """Start the command, in the test's folder."""
    processes = []

    def start(line, env=cache, **streams):
        command = [Path(sys.executable).with_name("jaxopt-meta"), *line.split()]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        env = os.environ | {"COLUMNS": "44", "TERM": "xterm"} | env
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=env, text=True, **streams))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def run(start):
    """Run the command. Returns its output, its messages and its exit status."""

    def run(line, **settings):
        process = start(line, **settings)
        return (*process.communicate(), process.returncode)

    return run


@pytest.fixture
def script(tmp_path, cache):
    """Run Python code in a new process, and return its output."""

    def script(code, **env):
        shell = ["sh", "-c", '"$0" "$@"; exit']  # on Linux, a direct child reports our peak memory if that is higher
        return subprocess.check_output(
            [*shell, sys.executable, "-c", code], cwd=tmp_path, env=os.environ | cache | env, text=True
        )

    return script


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def made_up():
    def made_up(errors, numbers=None, **settings):
        """A study on CEC2017 at D = 10 from each optimizer's final errors, a list of runs for each function."""
        numbers = numbers or range(1, 1 + max(map(len, errors.values())))
        runs = max(len(cell) for cells in errors.values() for cell in cells)
        manifest, pieces = Manifest(Protocol(runs, 1000)._replace(**settings), "cpu", {}), []
        for n in numbers:
            manifest.problems[f"cec2017-f{n}", 10] = ProblemRecord(100.0 * n, [[-100, 100]] * 10, {}, {}, "cec2017", n)
        manifest.layouts.append(Layout(tuple(manifest.problems), dict.fromkeys(errors, (1, runs)), None))
        for label, cells in errors.items():
            optimizer = resolve(label if label.partition(":")[0] in REGISTRY else "random")[1]
            manifest.optimizers[label] = OptimizerRecord(optimizer.name, {}, {}, optimizer.caveat)
            for (key, problem), cell in zip(manifest.problems.items(), cells, strict=True):
                best, spent = problem.optimum + np.array([cell], float), np.full((1, len(cell)), 1000)
                arrays = {"best": best, "history": best[..., None] + [9, 0], "evaluations": spent, "reached": 0 * spent}
                pieces += [Piece(label, (key,), 1, optimizer.size, (500, 1000), 1.0, 2.0, {}, arrays)] * bool(len(cell))
        return Study(manifest, pieces)

    return made_up
