"""Everything that users call, beside a peer or a baseline, on inputs that nothing was tuned to. Worst gaps come last.

    python benchmarks/survey.py [--microarray FILE] [--only WORD ...] [--wall]

Each case runs as a new process with an empty cache (cold) and again with that cache (warm): through the command line,
and through Python, where the time starts after the imports. Times are CPU seconds, of all threads and child processes.
A peer runs a sample of the work in this process, and its time is scaled up.
"""

import argparse
import contextlib
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import minionpy
import numpy as np
import pandas as pd
from scipy.optimize import differential_evolution
from selection import Subsets
from sklearn.datasets import make_classification
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from timing import command, process, timed

from jaxopt_meta.learn import read_table

PYTHON = """
import time, jax.numpy as jnp, numpy as np, pandas, jaxopt_meta as jm
{before}
began = time.{clock}()
{call}
print(time.{clock}() - began)
"""
LEVY = "lambda x: {0}.sum((x[:-1] - 1) ** 2 * (1 + 10 * {0}.sin(3 * x[1:]) ** 2), axis=0)"


class Case(NamedTuple):
    name: str
    peer: str
    theirs: Callable[[], float]
    command: str = ""
    call: str = ""
    before: str = "jm.benchmark, jm.minimize"  # untimed


def seconds(work: Callable[[], object], times: float = 1) -> float:
    return times * timed(work)[0]


def importing(modules: str) -> float:
    return min(process("-c", f"import {modules}").seconds for _ in range(2))


def write_table(rows: int) -> tuple[np.ndarray, np.ndarray]:
    x, y = make_classification(rows, 24, n_informative=10, n_classes=3, random_state=5)
    pd.DataFrame(x).add_prefix("x").assign(label=y).to_csv("long.csv", index=False)
    return x, y


def study(name: str, suite: str, dim: int, numbers: range, runs: int, population: int, evaluations: int) -> Case:
    def minion() -> None:
        options = {"population_size": population, "x_tol": -1.0, "f_tol": -1.0}
        for number in numbers:
            function = getattr(minionpy, f"{suite.upper()}Functions")(number, dim)
            minionpy.Minimizer(
                function, [(-100, 100)] * dim, algo="DE", maxevals=evaluations, options=options
            ).optimize()

    sizes = {"runs": runs, "population": population, "evaluations": evaluations}
    line = f"bench --optimizers de --suite {suite} --dim {dim} --functions {','.join(map(str, numbers))}"
    line += "".join(f" --{option} {value}" for option, value in sizes.items())
    call = f"jm.benchmark('de', [jm.{suite}(n, {dim}) for n in {numbers}], progress=False, **{sizes})"
    return Case(name, "minionpy DE", partial(seconds, minion, runs), line, call)


def own_function(name: str, compiled: bool, evaluations: int) -> Case:
    sizes: dict[str, Any] = {
        "popsize": 2,
        "maxiter": evaluations // 500 - 1,
        "tol": 0,
        "polish": False,
        "updating": "deferred",
    }
    scipy = partial(differential_evolution, eval(LEVY.format("np")), [(-9, 9)] * 25, vectorized=compiled, **sizes)
    function = LEVY.format("jnp" if compiled else "np")
    call = f"jm.minimize({function}, [(-9, 9)] * 25, optimizer='de', evaluations={evaluations}, jit={compiled})"
    return Case(name, "SciPy DE", partial(seconds, scipy, 10), call=call)


def scoring(source: str, classifier: Any, columns: int, rows: int, subsets: int) -> float:
    X, y = read_table(source)
    problem = Subsets(classifier, scale(X)[:rows, :columns], y.cat.codes.to_numpy()[:rows])
    points = np.random.default_rng(0).random((10, columns))
    return seconds(lambda: list(map(problem.evaluate, points)), subsets / len(points))


def cases(microarray: Path | None) -> Iterator[Case]:
    yield study("CEC2022, D = 20", "cec2022", 20, range(1, 13), 30, 50, 100_000)
    yield study("CEC2017, D = 50", "cec2017", 50, range(3, 31, 3), 20, 50, 30_000)
    yield study("CEC2017, D = 100", "cec2017", 100, range(4, 31, 4), 10, 50, 30_000)
    yield study("1 run", "cec2017", 30, range(1, 31, 3), 1, 50, 300_000)
    yield study("1,000 runs", "cec2017", 30, range(7, 31, 10), 1000, 50, 5_000)
    for population in (12, 37, 5000):
        yield study(f"population {population:,}", "cec2022", 20, range(2, 13, 3), 30, population, 100_000)
    yield own_function("own jnp function", True, 1_000_000)
    yield own_function("own Python function", False, 200_000)

    x, y = write_table(20_000)
    imports = "from jaxopt_meta.learn import FeatureSelector, TunedClassifier, load_model, read_table"
    network = MLPClassifier([144], batch_size=144, max_iter=10)  # the middle of the space
    yield Case(
        "tune, 20,000 rows",
        "scikit-learn MLP",
        partial(seconds, partial(network.fit, np.float32(x[:10_500]), y[:10_500]), 40 * 105 / 10),
        "tune long.csv --model mlp --optimizers random --evaluations 40 --out tuned",
        "TunedClassifier('mlp', 'random', 40).fit(X[:14_000], y[:14_000])",
        f"{imports}; X, y = read_table('long.csv')",
    )
    yield Case(
        "predict, 20,000 rows",
        "importing its libraries",
        partial(importing, "flax.linen, pandas"),
        "predict tuned long.csv",
        "load_model('tuned').predict('long.csv')",
        imports,
    )
    yield Case(
        "report",
        "importing its libraries",
        partial(importing, "jax, matplotlib.figure, pandas, scipy.stats"),
        "report tuned",
        "jm.write_report('tuned')",
        "jm.write_report",
    )
    yield Case(
        "select, 20,000 rows",
        "scikit-learn k-NN",
        partial(scoring, "long.csv", KNeighborsClassifier(), 24, 4000, 2 * 200),
        "select long.csv --classifier knn --evaluations 200 --test-size 0.3 --out selected",
        "FeatureSelector('knn', 'epo', 400).fit(X, y)",
        f"{imports}; X, y = read_table('long.csv')",
    )
    if microarray:
        yield Case(
            "select, a microarray",
            "scikit-learn SVM",
            partial(scoring, str(microarray), SVC(kernel="linear"), 100, 1000, 6 * 2000),
            f"select {microarray} --out selected",
            "[FeatureSelector(random_state=n).fit(X, y) for n in range(6)]",
            f"{imports}; X, y = read_table({str(microarray)!r})",
        )
    yield Case("--help", "importing typer", partial(importing, "typer"), "--help")
    yield Case("list", "importing JAX", partial(importing, "jax"), "list")


def ours(case: Case, wall: bool) -> Iterator[tuple[str, float]]:
    caches = [tempfile.mkdtemp(dir=".") for _ in range(2)]
    code = PYTHON.format(**case._asdict(), clock="perf_counter" if wall else "process_time")
    for state in ("cold", "warm"):
        if case.command:
            used = command(case.command, caches[0])
            yield f"command, {state}", used.wall if wall else used.seconds
        if case.call:
            printed = process("-c", code, cache=caches[1]).output
            yield f"Python, {state}", float(printed.split()[-1])


def gaps(chosen: Iterable[Case], wall: bool) -> pd.DataFrame:
    rows = {}
    for case in chosen:
        if "tuned" in case.command.split()[:2] and not Path("tuned").exists():
            command("tune long.csv --model mlp --optimizers random --evaluations 3 --out tuned", "")
        times, theirs = dict(ours(case, wall)), case.theirs()
        rows[case.name] = times | {"peer": case.peer, "its time": theirs, "least ratio": theirs / max(times.values())}
        print(case.name, rows[case.name], file=sys.stderr, flush=True)
    return pd.DataFrame.from_dict(rows, orient="index").sort_values("least ratio", ascending=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--microarray", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", nargs="+", default=[""], help="the cases whose names hold one of these words")
    parser.add_argument("--wall", action="store_true", help="time our side by the wall clock, as a GPU needs")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # scikit-learn's network is stopped early on purpose
    threadpool_limits(1)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        chosen = (each for each in cases(arguments.microarray) if any(word in each.name for word in arguments.only))
        table = gaps(chosen, arguments.wall)
    print(f"Python {sys.version.split()[0]}, jax {jax.__version__}, {jax.default_backend()}")
    print(table.round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
