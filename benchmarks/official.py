"""The full official studies: every function and dimension of CEC2017 and CEC2022, under each competition's rules.

    python benchmarks/official.py --optimizers jso peao --out results/official

CEC2017 is up to 2.9 billion evaluations for each optimizer, and CEC2022 0.43 billion. The same command resumes.
"""

import argparse
import time
from pathlib import Path

import jaxopt_meta as jm
from jaxopt_meta.cli.process import configure
from jaxopt_meta.study.official.rules import COMPETITIONS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--optimizers", nargs="+", default=["jso"])
    parser.add_argument("--suites", nargs="+", choices=COMPETITIONS, default=list(COMPETITIONS))
    parser.add_argument("--scheduler", help="the address of a dask cluster")
    parser.add_argument("--out", type=Path, default=Path("results/official"))
    options = parser.parse_args()
    configure()
    for suite in options.suites:
        problems = [problem for dim in COMPETITIONS[suite].budgets for problem in jm.suite(suite, dim)]
        started, out = time.perf_counter(), options.out / suite
        study = jm.benchmark(options.optimizers, problems, official=True, client=options.scheduler, out=out)
        print(f"\n{suite.upper()} on {', '.join(study.origins['device'].unique())}, in {out}")
        times = study.cells.groupby(["optimizer", "dim"])[["compile_seconds", "run_seconds"]].sum().round(1)
        solved = study.runs.assign(solved=study.runs["error"] == 0).groupby(["optimizer", "dim"])
        print(times.join(solved[["evaluations", "solved"]].sum()).to_string())
        print(f"{study.runs['evaluations'].sum():,} evaluations; this call took {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main()
