"""The `bench` command."""

import logging
import traceback
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from jaxopt_meta.cli import arguments, output, process
from jaxopt_meta.errors import DeviceMemoryError


def bench(
    optimizers: Annotated[
        str,
        Option(help="Names, with any parameters or label, like peao:groups=4,jso:label=jSO,my_module:MyOptimizer."),
    ],
    suite: Annotated[str, Option(help="cec2017 or cec2022.")] = "cec2017",
    dim: Annotated[str, Option(metavar="LIST", help="The number of coordinates, or several, like 10,30.")] = "10",
    functions: Annotated[str | None, Option(help="Such as 1,3-30.  [default: all that exist at this dim]")] = None,
    runs: Annotated[int | None, Option(help="Of each optimizer on each function.  [default: 30, or official]")] = None,
    population: Annotated[int | None, Option(help="[default: each optimizer's own]")] = None,
    evaluations: Annotated[int | None, Option(help="The budget of each run.  [default: 10000 x dim]")] = None,
    iterations: Annotated[int | None, Option(help="The budget in iterations instead, as papers give it.")] = None,
    official: Annotated[bool, Option("--official", help="The competition's runs, budget and checkpoints.")] = False,
    seed: int = 0,
    dtype: Annotated[str, Option(help="float64, or float32 for TPUs.")] = "float64",
    diversity: Annotated[bool, Option("--diversity", help="Also record the diversity of the populations.")] = False,
    workers: Annotated[int | None, Option(help="Cores to use. Results do not depend on it.  [default: all]")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this dask cluster.")] = None,
    out: Annotated[Path | None, Option(help="A folder for the study. The same command resumes it.")] = None,
) -> None:
    """Run optimizers on a suite and print the Best/Mean/STD table."""
    process.configure()

    from jaxopt_meta.problems import cec
    from jaxopt_meta.study.benchmark import IncompleteStudy, benchmark

    # These log a lost scheduler with tracebacks, and this command reports it itself.
    for logger_name in ("distributed.client", "distributed.batched", "distributed.core"):
        logging.getLogger(logger_name).disabled = True
    failures: dict[str, Exception] = {}
    with output.stoppable(saved=out is not None), output.mistakes():
        problems = [
            problem
            for size in arguments.dims(dim)
            for problem in (
                cec.suite(suite, size)
                if functions is None
                else (cec.CECProblem(suite, number, size) for number in arguments.numbers(functions))
            )
        ]
        try:
            study = benchmark(
                arguments.optimizers(optimizers),
                problems,
                runs=runs,
                population=population,
                evaluations=evaluations,
                iterations=iterations,
                official=official,
                complexity=official and out is not None and scheduler is None,
                seed=seed,
                dtype=dtype,
                diversity=diversity,
                workers=workers,
                client=scheduler,
                out=out,
                progress=True,
            )
        except IncompleteStudy as error:
            study, failures = error.study, error.failures
    output.print_results(study)
    if out is not None:
        typer.echo(f"The study is in {out}, with its tables in runs.csv and summary.csv", err=True)
    for label, failure in failures.items():
        if isinstance(failure, DeviceMemoryError):
            typer.echo(f"Error: {failure}", err=True)
        else:
            details = "".join(traceback.format_exception(failure))
            typer.echo(f"\n{details}Error: {label} failed, as shown above.", err=True)
    if failures:
        raise typer.Exit(1)
