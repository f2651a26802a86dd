"""The commands that run a set experiment."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import jaxopt_meta as jm
from jaxopt_meta.cli import arguments, options, output, process
from jaxopt_meta.papers.catalogue import CATALOGUE


def audit(
    optimizers: Annotated[str | None, Option(help="As for bench.  [default: all but tpe and bo]")] = None,
    dim: Annotated[int, Option(help="The number of coordinates.")] = 30,
    runs: int = 30,
    population: Annotated[int | None, Option(help="[default: each optimizer's own]")] = None,
    evaluations: Annotated[int, Option(help="The budget of each run.")] = 15_000,
    seed: int = 0,
    out: Annotated[Path | None, Option(help="A folder for the study and centre_bias.csv.")] = None,
) -> None:
    """Find centre bias: compare optimizers on centred and shifted copies of five functions."""
    process.configure()

    from jaxopt_meta.report.table import Table
    from jaxopt_meta.report.text import plain

    with output.stoppable(saved=out is not None), output.mistakes():
        chosen = None if optimizers is None else arguments.optimizers(optimizers)
        settings = {"runs": runs, "population": population, "seed": seed, "out": out, "progress": True}
        ratios = jm.centre_bias(chosen, dim=dim, evaluations=evaluations, **settings)
    title = f"Median error when shifted over that when centred. D = {dim}, {runs} runs of {evaluations:,} evaluations."
    note = "Errors below 1e-8 count as 1e-8. The ratio is the geometric mean, and above 10 counts as biased."
    typer.echo(plain(Table("", title, ratios, [note], None, ".2g"), output.terminal_width()))


def reproduce(
    experiment: Annotated[str | None, Argument(help="Leave it out to list the experiments.")] = None,
    quick: Annotated[bool, Option("--quick", help="Try it out on a fraction of the work, without verdicts.")] = False,
    seed: int = 0,
    out: Annotated[Path | None, Option(help="[default: results/EXPERIMENT]")] = None,
    data: Annotated[Path | None, Option(help="Microarrays, cohorts or images that are not bundled.")] = None,
    optimizers: Annotated[str | None, Option(help="Only these of the paper's optimizers.")] = None,
    runs: Annotated[int | None, Option(help="Splits, for tuning and selection.")] = None,
    evaluations: Annotated[int | None, Option(help="The budget, where the paper gives none.")] = None,
    classes: options.Classes = None,
    patches: options.Patches = False,
    weights: options.Weights = None,
) -> None:
    """Repeat a paper's experiment, under its protocol and a fair one, and judge each of its claims."""
    if experiment is None:
        typer.echo("Experiments, with their rough times on two CPU cores:")
        for name, each in CATALOGUE.items():
            typer.echo(f"  {name:<14}{each.minutes:>3} min   {each.about}")
        return
    process.configure()

    from jaxopt_meta.papers.findings import claims_table
    from jaxopt_meta.report.text import plain

    out = out or Path("results", experiment.lower() + "-quick" * quick)
    with output.stoppable(), output.mistakes():
        chosen = None if optimizers is None else arguments.optimizers(optimizers)
        sizes: dict[str, Any] = {"optimizers": chosen, "runs": runs, "evaluations": evaluations}
        inputs: dict[str, Any] = {"data": data, "classes": classes, "patches": patches, "weights": weights}
        claims = jm.reproduce(experiment, out, quick=quick, seed=seed, progress=True, **sizes, **inputs)
    table = plain(claims_table(claims), output.terminal_width())
    typer.echo("\n\n".join(filter(None, [claims.attrs["notice"], table])))
    typer.echo(f"Wrote {out / 'report.html'}, and beside it claims.csv, the tables and the figures", err=True)
