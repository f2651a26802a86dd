"""The `jaxopt-meta` command. Each subcommand imports what it needs, so that `--help` does not wait for JAX."""

from typing import Annotated

import typer

from jaxopt_meta.cli import bench, experiments, folders, learning, options, output, process

app = typer.Typer(
    help="Compare metaheuristics on the CEC2017 and CEC2022 functions, and tune models and select features with them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS = bench.bench, folders.report, learning.tune, learning.select, learning.predict
for command in (*_COMMANDS, experiments.audit, experiments.reproduce, folders.export, folders.import_):
    app.command(command.__name__.rstrip("_"))(options.ungrouped(command))


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"jaxopt-meta {version('jaxopt-meta')}")
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version and exit.")] = False,
) -> None:
    pass


@app.command("list")
def list_() -> None:
    """Show the optimizers and the suites."""
    process.spare_the_collector()

    from jaxopt_meta.cli.listing import listing

    typer.echo(listing(output.terminal_width() or 120))
