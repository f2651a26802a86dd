"""Evaluations per second on this device as the runs, the population and the dimension grow, one at a time.

    python benchmarks/scaling.py --optimizers de peao --out plots/scaling.png

Each point is a warm study of one CEC2017 function, F10, from 30 runs of population 50 at D = 10. The figures go into
a CSV file beside the plot.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import jaxopt_meta as jm
from jaxopt_meta.cli.process import configure
from jaxopt_meta.runtime.devices import on_cpu
from jaxopt_meta.runtime.resources import get_core_count

BASE = {"runs": 30, "population": 50, "dim": 10}
SWEEPS = {"runs": (1, 30, 300, 3000, 10_000), "population": (50, 500, 5000, 100_000), "dim": (10, 30, 50, 100)}


def study(optimizer: str, iterations: int, runs: int, population: int, dim: int) -> "jm.Study":
    settings = {"runs": runs, "population": population, "iterations": iterations, "progress": False}
    return jm.benchmark(optimizer, jm.cec2017(10, dim), **settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--optimizers", nargs="+", default=["de", "peao"])
    parser.add_argument("--out", type=Path, default=Path("plots/scaling.png"))
    options = parser.parse_args()
    configure()
    cases = [(name, axis, size) for name in options.optimizers for axis, sizes in SWEEPS.items() for size in sizes]
    with ThreadPoolExecutor(min(get_core_count(), 8)) as pool:  # compile side by side
        list(pool.map(lambda case: study(case[0], 2, **BASE | {case[1]: case[2]}), cases))
    rows = []
    for name, axis, size in cases:
        sizes = BASE | {axis: size}
        points = sizes["runs"] * sizes["population"] * sizes["dim"]
        timed = study(name, max(10, min(300, (10**8 if on_cpu() else 10**9) // points)), **sizes)
        rate = timed.runs["evaluations"].sum() / timed.cells["run_seconds"].sum()
        rows.append({"optimizer": name, "axis": axis, "size": size, "evaluations_per_second": round(rate)})
        print(*rows[-1].values(), flush=True)

    table, figure = pd.DataFrame(rows), Figure((9, 3), layout="constrained")
    for plot, (axis, sweep) in zip(figure.subplots(1, 3, sharey=True), table.groupby("axis", sort=False), strict=True):
        for (name, line), marker in zip(sweep.groupby("optimizer", sort=False), "osD^v<>ph*" * 9, strict=False):
            plot.loglog(line["size"], line["evaluations_per_second"], marker=marker, label=name)
        plot.set_xlabel(axis)
        plot.grid(alpha=0.3)
    figure.axes[0].set_ylabel("evaluations per second" + " and core" * on_cpu())
    figure.axes[0].legend()
    figure.suptitle(f"CEC2017 F10 on {timed.origins['device'][0]}, float64")
    options.out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.out, dpi=130)
    table.to_csv(options.out.with_suffix(".csv"), index=False)


if __name__ == "__main__":
    main()
