"""Rewrites the table at the end of optimizers.md from the classes: python docs/optimizer_table.py"""

from pathlib import Path

from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.optimizers import catalogue
from jaxopt_meta.optimizers.registry import REGISTRY

PAGE = Path(__file__).with_name("optimizers.md")
HEADER = "| Name | Source | Defaults | Evaluations per iteration | Verified by | Departures |\n"
REFERENCE_RUNS = PAGE.parent.parent / "tests" / "data" / "reference_runs"
WITHOUT_REFERENCE_RUNS = {
    "peao": "the paper's means; steps by hand",
    **dict.fromkeys(["epo", "hhho", "dohho"], "thresholds; steps by hand"),
    "jso": "published errors",
    "lshade": "minionpy",
    "lsrtde": "minionpy",
    "cmaes": "pycma",
    "random": "the contracts alone",
    **dict.fromkeys(["tpe", "bo"], "beating random search"),
}


def verified(name: str) -> str:
    if (REFERENCE_RUNS / f"{name}_sync.csv").exists():
        return "reference runs, batched"
    return "reference runs" if (REFERENCE_RUNS / f"{name}.csv").exists() else WITHOUT_REFERENCE_RUNS[name]


def evaluations(kind: type[Optimizer]) -> str:
    optimizer = kind(population=100)
    if optimizer.cost == 1:
        return "1"
    most = sum(phase.rows * phase.repeats for phase in optimizer.phases() if phase.every == 1)
    text = "N" if most == 100 else f"{most / 100:g}N"
    if most > optimizer.cost:
        return f"up to {text}"
    return (
        text
        + (", which changes" if optimizer.staged else "")
        + "".join(
            f", and up to {phase.rows} in every {phase.every}th" for phase in optimizer.phases() if phase.every > 1
        )
    )


def page() -> str:
    rows = []
    for name, kind in REGISTRY.items():
        caveat = f" **It {kind.caveat}.**" if kind.caveat else ""
        source = f"{catalogue.title(kind)}. {catalogue.source(kind)}{caveat}"
        defaults = " ".join(f"`{default}`" for default in catalogue.defaults(kind))
        cells = f"`{name}`", source, defaults, evaluations(kind), verified(name), catalogue.departures(kind) or "None."
        rows.append(f"| {' | '.join(cells)} |\n")
    return PAGE.read_text().partition(HEADER)[0] + HEADER + "|---" * 6 + "|\n" + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page())
