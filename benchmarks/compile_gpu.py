"""Compile the programs that a study would run on an H100, without a GPU, and print what limits their speed.

    make .venv-gpu/.installed
    .venv-gpu/bin/python benchmarks/compile_gpu.py --optimizer de --suite cec2017 --dim 100 --runs 51 --population 50

A chunk's figures are those of one step of its loop. A pass is the size of the program's batch of candidates. The times
under "estimate" come from counting kernels and bytes, and are not measurements.
"""

import argparse
import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
from estimate import Kernel, compile_for_h100, estimate_seconds, list_kernels

import jaxopt_meta as jm
from jaxopt_meta.engine import steps
from jaxopt_meta.engine.driver import SearchOptions
from jaxopt_meta.errors import InputError
from jaxopt_meta.optimizers.registry import REGISTRY, resolve
from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.compilation import ProgramCall, intercept_calls, jit_with_options, precision
from jaxopt_meta.study import plan
from jaxopt_meta.study.jobs import Objectives, create_driver, jobs_of
from jaxopt_meta.study.protocol import checked

H100 = devices.Device("gpu", "NVIDIA H100 80GB HBM3", 63 * 10**9)  # JAX takes three quarters of the memory
COMPILED_OPTIMIZERS = [name for name, optimizer_class in REGISTRY.items() if not optimizer_class.host]
CHUNK_PROGRAM = "jit(_run_chunk)"
OBJECTIVE_PROGRAM = "jit(_evaluate_group)"
_HEADER = f"{'program':<34}{'points':>11}{'kernels':>9}{'host syncs':>12}{'passes':>8}{'estimate':>13}{'a point':>10}"


class StudyProgram(NamedTuple):
    label: str
    call: ProgramCall
    point_count: int  # in its batch of candidates
    dim: int


class ProgramReport(NamedTuple):
    hlo_text: str
    kernels: list[Kernel]  # of one step, for a chunk
    sync_count: int
    passes: float
    compile_seconds: float  # of CPU time


def list_study_programs(
    optimizer_spec: str,
    problems: Sequence[jm.Problem],
    runs: int,
    population: int | None = None,
    evaluations: int | None = None,
    iterations: int | None = None,
    dtype: str = "float64",
) -> list[StudyProgram]:
    """Return the distinct programs of a study on an H100. Call it inside `simulate_platform` and `precision`."""
    label, optimizer = resolve(optimizer_spec, population)
    protocol = checked(runs, evaluations, iterations, 0, dtype)
    problems_by_key = {plan.key(problem): problem for problem in problems}
    programs: dict[Any, StudyProgram] = {}
    calls: list[ProgramCall] = []
    for layout in plan.lay_out_study({label: optimizer}, problems, protocol, H100):
        job = next(jobs_of(layout, {label: optimizer}, problems_by_key, protocol, Objectives(dtype)))
        run_count = len(job.owners) * len(job.runs)
        with intercept_calls(calls.append):
            for stage_index, stage in enumerate(create_driver([job], SearchOptions()).trace_stages()):
                for call in calls:
                    name = call.program.name[4:-1].strip("_") + (f", stage {stage_index + 1}" if stage.staged else "")
                    point_count = _count_points(call, stage, run_count)
                    programs.setdefault(call.get_signature(), StudyProgram(name, call, point_count, problems[0].dim))
                calls.clear()
    return list(programs.values())


def list_own_steps(chunk: StudyProgram) -> Iterator[StudyProgram]:
    """Yield each phase of a chunk as a program of its own: ask, record and tell, with the values as an argument."""
    optimizer, _, config, carry, *_ = chunk.call.args
    run_count = len(config.low)
    position = jax.ShapeDtypeStruct((2,), "int32")
    for phase_index, phase in enumerate(optimizer.phases()):
        values = jax.ShapeDtypeStruct((run_count, phase.rows), config.low.dtype)
        call = ProgramCall(_run_own_step, (optimizer, phase_index, config, carry, position, values))
        point_count = run_count * max(phase.rows, chunk.point_count // run_count)
        yield StudyProgram(f"  phase {phase_index + 1} without the objective", call, point_count, chunk.dim)


def compile_program(program: StudyProgram) -> ProgramReport:
    start_time = time.process_time()
    hlo_text = compile_for_h100(program.call.program.build_jitted("gpu"), program.call.args).as_text()
    compile_seconds = time.process_time() - start_time
    all_kernels = list_kernels(hlo_text)
    kernels = [kernel for kernel in all_kernels if kernel.source != "host sync"]
    sync_count = len(all_kernels) - len(kernels)
    if program.call.program.name == CHUNK_PROGRAM:
        kernels = [kernel for kernel in kernels if kernel.loop_depth]
    passes = sum(kernel.byte_count for kernel in kernels) / (8 * program.point_count * program.dim)
    return ProgramReport(hlo_text, kernels, sync_count, passes, compile_seconds)


def lower_for_tpu(program: StudyProgram) -> str:
    """Return the program's StableHLO for a TPU."""
    traced = program.call.program.build_jitted("tpu").trace(*program.call.args)
    return traced.lower(lowering_platforms=("tpu",)).as_text()


def _count_points(call: ProgramCall, stage: jm.Optimizer, run_count: int) -> int:
    if call.program.name == OBJECTIVE_PROGRAM:
        problem_count, width, _ = call.args[1].shape
        return problem_count * width
    is_start = call.program.name in ("jit(_sample_population)", "jit(_init)")
    return run_count * (stage.size if is_start else max(phase.rows for phase in stage.phases()))


@jit_with_options(static=("phase_index",), donate=("carry",), keep_unused=True)
def _run_own_step(optimizer: Any, phase_index: int, config: Any, carry: Any, position: Any, values: Any) -> Any:
    state, batch = steps.ask(optimizer, phase_index, config, *carry, position)
    x, values = jax.lax.optimization_barrier((batch.x, values))  # the candidates are written, as for an objective
    batch = batch._replace(x=x)
    run_state, values = steps.record_evaluations(config, carry[0], batch, values)
    return run_state, steps.tell(optimizer, phase_index, config, run_state, state, batch, values)


def _print_report(program: StudyProgram, report: ProgramReport, kernel_count: int) -> None:
    seconds = estimate_seconds(report.kernels)
    print(
        f"{program.label:<34}{program.point_count:>11,}{len(report.kernels):>9}{report.sync_count:>12}"
        f"{report.passes:>8.1f}{1e6 * seconds:>10,.0f} us{1e9 * seconds / program.point_count:>7.2f} ns"
        f"{report.compile_seconds:>9.1f} s",
        flush=True,
    )
    for kernel in sorted(report.kernels, key=lambda kernel: -kernel.byte_count)[:kernel_count]:
        print(f"{kernel.byte_count / 1e6:>14,.1f} MB  {kernel.name} ({kernel.source})")


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--optimizer", required=True, help="a name with any parameters, several with commas, or all")
    parser.add_argument("--suite", default="cec2017")
    parser.add_argument("--dim", type=int, default=10)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--population", type=int)
    parser.add_argument("--evaluations", type=int)
    parser.add_argument("--iterations", type=int)
    parser.add_argument("--dump", type=Path, metavar="DIR", help="write each program's optimized HLO text here")
    parser.add_argument("--own-step", action="store_true", help="only the optimizer's phases, without the objective")
    parser.add_argument("--kernels", type=int, default=0, metavar="N", help="list the N kernels with the most traffic")
    return parser.parse_args()


def main() -> None:
    arguments = _parse_arguments()
    problems = jm.suite(arguments.suite, arguments.dim)
    budget = (arguments.evaluations, arguments.iterations)
    with devices.simulate_platform("gpu"), precision("float64"):
        compile_for_h100(jax.jit(lambda x: x @ x + 1), [jax.ShapeDtypeStruct((4, 4), float)])  # loads the compiler
        for spec in COMPILED_OPTIMIZERS if arguments.optimizer == "all" else arguments.optimizer.split(","):
            programs = list_study_programs(spec, problems, arguments.runs, arguments.population, *budget)
            chunks = [program for program in programs if program.call.program.name == CHUNK_PROGRAM]
            engine = "fused engine, no Python call per phase" if chunks else "stepwise engine"
            print(f"\n{spec} on {arguments.suite} at D = {arguments.dim}: {engine}\n{_HEADER}{'compile':>11}")
            if arguments.own_step:
                programs = [step for chunk in chunks[:1] for step in list_own_steps(chunk)]
            for index, program in enumerate(programs):
                report = compile_program(program)
                _print_report(program, report, arguments.kernels)
                if arguments.dump:
                    arguments.dump.mkdir(parents=True, exist_ok=True)
                    name = re.sub(r"\W+", "-", f"{spec} {index + 1} {program.label}")
                    (arguments.dump / f"{name}.hlo.txt").write_text(report.hlo_text)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        raise SystemExit(f"Error: {error}") from error
