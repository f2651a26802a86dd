"""Are the competition winners the published algorithms? CEC2017 at the official budget, without F2.

    python benchmarks/winners.py jso --dim 30
    python benchmarks/winners.py lshade lsrtde cmaes --dim 10 --peer-runs 15

jSO stands beside its published errors (Welch's test), the others beside runs of minionpy or pycma (rank-sum test).
A function counts as different at p < 0.05 after Holm's correction. Needs the `benchmarks` extra.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from jax import Array
from scipy import stats

import jaxopt_meta as jm
from jaxopt_meta.optimizers.operators import redraw_outside
from jaxopt_meta.report.significance import holm
from jaxopt_meta.study.official.rules import FLOOR

PUBLISHED = Path(__file__).parent.parent / "tests" / "data" / "jso_published.csv"


class RedrawingLSHADE(jm.optimizers.LSHADE):
    """L-SHADE with minionpy's rule at the bounds, in place of its authors' midpoint."""

    def repair(self, y: Array, x: Array, ctx: jm.Context) -> Array:
        return redraw_outside(y, ctx)


def floored(errors: object) -> np.ndarray:
    """Zero below the competition's threshold, and six digits, so that runs in one local minimum tie."""
    return np.array([float(f"{error:.6g}") if error >= FLOOR else 0.0 for error in errors])


def peer_errors(name: str, number: int, dim: int, runs: int, kept: Path | None) -> list[float]:
    """The peer's runs: those in the file `kept`, and new ones, which are added to it."""
    errors = []
    if kept and kept.exists():
        errors = pd.read_csv(kept).query("optimizer == @name and dim == @dim and function == @number")["error"].tolist()
    search = peers.pycma_ipop if name == "cmaes" else peers.minion_search
    for seed in range(len(errors) + 1, runs + 1):
        errors.append(search(name, number, dim, 10_000 * dim, seed)[0] - 100 * number)
        if kept:
            row = pd.DataFrame([{"optimizer": name, "dim": dim, "function": number, "error": errors[-1]}])
            row.to_csv(kept, mode="a", header=not kept.exists(), index=False)
    return errors


def compare(name: str, number: int, dim: int, ours: np.ndarray, peer_runs: int, kept: Path | None) -> dict[str, object]:
    if name == "jso":
        row = pd.read_csv(PUBLISHED).set_index(["dim", "function"]).loc[dim, number]
        mean = row["mean"]
        level = np.isclose(ours.mean(), mean, rtol=1e-5, atol=FLOOR)
        summaries = ours.mean(), ours.std(ddof=1), len(ours), mean, row["std"], row["runs"]
        p = 1.0 if level else stats.ttest_ind_from_stats(*summaries, equal_var=False).pvalue
    else:
        theirs = floored(peer_errors(name.partition(":")[0], number, dim, peer_runs, kept))
        mean, p = theirs.mean(), stats.ranksums(ours, theirs).pvalue
    return {"function": number, "ours": ours.mean(), "theirs": mean, "p": p}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("optimizers", nargs="+", choices=["jso", "lshade", "lsrtde", "cmaes", "cmaes:cholesky=true"])
    parser.add_argument("--dim", type=int, choices=[10, 30], default=10)
    parser.add_argument("--runs", type=int, default=51)
    parser.add_argument("--peer-runs", type=int, default=15)
    parser.add_argument("--redraw", action="store_true", help="give our L-SHADE minionpy's rule at the bounds")
    parser.add_argument("--keep", type=Path, help="a CSV file that keeps the peers' errors between calls")
    options = parser.parse_args()

    numbers = [1, *range(3, 31)]
    for name in options.optimizers:
        optimizer = RedrawingLSHADE() if name == "lshade" and options.redraw else name
        problems = [jm.cec2017(number, options.dim) for number in numbers]
        runs = jm.benchmark(optimizer, problems, runs=options.runs, official=True).runs
        errors = runs["error"].to_numpy().reshape(len(numbers), -1)
        table = pd.DataFrame(
            compare(name, number, options.dim, floored(own), options.peer_runs, options.keep)
            for number, own in zip(numbers, errors, strict=True)
        )
        table["holm"] = holm(table["p"])
        different = table["holm"] < 0.05
        better, worse = (
            table["function"][different & (sign * table["ours"] < sign * table["theirs"])].tolist() for sign in (1, -1)
        )
        print(f"\n{name}, D = {options.dim}: mean errors")
        print(table.to_string(index=False, float_format="{:.4g}".format))
        print(f"{name}: level on {(~different).sum()} of {len(table)}, better on {better}, worse on {worse}")


if __name__ == "__main__":
    main()
