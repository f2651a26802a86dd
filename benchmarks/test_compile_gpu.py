"""`make test-gpu-compile`: every compiled optimizer builds for an H100 and lowers for a TPU, without either device."""

import re
import subprocess
import sys

import compile_gpu
import pytest
from estimate import estimate_seconds

import jaxopt_meta as jm
from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.compilation import precision

# Phases of unequal rows, blocks, stages, library calls and an inner loop.
SAMPLE = ("peao", "eao", "jso", "cmaes", "fa")
OPTIMIZERS = [
    pytest.param(name, marks=[] if name in SAMPLE else [pytest.mark.slow]) for name in compile_gpu.COMPILED_OPTIMIZERS
]
DIMENSIONS = [("cec2017", 100), ("cec2022", 20)]
DIMENSIONS += [pytest.param("cec2017", dim, marks=pytest.mark.slow) for dim in (2, 10, 20, 30, 50)]
DIMENSIONS += [pytest.param("cec2022", dim, marks=pytest.mark.slow) for dim in (2, 10)]


@pytest.fixture(autouse=True)
def accelerator():
    with devices.simulate_platform("gpu"), precision("float64"):
        yield


def select_programs(programs, name):
    return [program for program in programs if program.call.program.name == name]


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer_compiles_without_host_sync(name):
    spec = "cmaes:doublings=1" if name == "cmaes" else name
    programs = compile_gpu.list_study_programs(spec, jm.suite("cec2017", 10), runs=30, population=50)
    assert select_programs(programs, compile_gpu.CHUNK_PROGRAM)
    for program in programs:
        if program.call.program.name == compile_gpu.OBJECTIVE_PROGRAM:  # the same for all optimizers
            continue
        report = compile_gpu.compile_program(program)
        assert report.sync_count == 0, program.label
        if program.call.program.name == compile_gpu.CHUNK_PROGRAM:
            assert "known_trip_count" in report.hlo_text
            products = [line for line in report.hlo_text.splitlines() if re.search(r" (dot|custom-call)\(", line)]
            assert sum("f64[64," in line for line in products) == 1  # the suite's 64 matrices


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer_lowers_for_tpu_in_float32(name):
    spec = "cmaes:doublings=1" if name == "cmaes" else name
    with devices.simulate_platform("tpu"), precision("float32"):
        for program in compile_gpu.list_study_programs(spec, jm.suite("cec2022", 10), 4, 50, dtype="float32"):
            text = compile_gpu.lower_for_tpu(program)
            assert "func.func" in text
            assert "f64>" not in text, program.label


@pytest.mark.parametrize(("suite", "dim"), DIMENSIONS)
def test_objective_stays_within_kernel_and_traffic_limits(suite, dim):
    programs = compile_gpu.list_study_programs("random", jm.suite(suite, dim), runs=51, population=50)
    (program,) = select_programs(programs, compile_gpu.OBJECTIVE_PROGRAM)
    report = compile_gpu.compile_program(program)
    assert report.sync_count == 0
    assert len(report.kernels) <= 60
    if dim == 100:
        assert report.passes <= 13
        assert estimate_seconds(report.kernels) / program.point_count <= 5.5e-9


def test_command_prints_and_dumps_each_program(tmp_path):
    arguments = "--optimizer sca --suite cec2022 --dim 2 --runs 3 --population 20 --dump".split()  # noqa: SIM905
    output = subprocess.check_output([sys.executable, compile_gpu.__file__, *arguments, tmp_path], text=True)
    assert "run_chunk" in output
    texts = [path.read_text() for path in tmp_path.iterdir()]
    assert len(texts) == 4
    assert all(text.startswith("HloModule") for text in texts)
