"""Subsets scored per CPU second, beside scikit-learn's cross_val_score on the same subsets and ten folds.

python benchmarks/subsets.py wdbc path/to/MLL.arff.xz
"""

import argparse
from typing import Any

import jax
import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from timing import timed

from jaxopt_meta.learn.classifiers.neighbours import Neighbours
from jaxopt_meta.learn.classifiers.svm import SVM
from jaxopt_meta.learn.classifiers.task import Task
from jaxopt_meta.learn.data.read import read_table

CLASSIFIERS = {"SVM": (SVM, SVC(gamma="auto")), "5-NN": (Neighbours, KNeighborsClassifier())}
REPEATS = 10  # of our side, which is otherwise too brief to time


def compare(source: str, subsets: int) -> None:
    x, labels = read_table(source)
    x = scale(SimpleImputer().fit_transform(x)).astype(np.float32)
    classes, y = np.unique(labels, return_inverse=True)
    folds = list(StratifiedKFold(10, shuffle=True, random_state=0).split(x, y))
    sizes = np.array([len(test) for _, test in folds])
    counts = np.stack([np.bincount(train, minlength=len(y)) for train, _ in folds])
    queries = np.stack([np.resize(test, sizes.max()) for _, test in folds])
    task = Task(x, y, len(classes), counts, queries, np.ones(len(classes)))
    real = np.arange(sizes.max()) < sizes[:, None]

    def ours(model: Any, masks: np.ndarray) -> np.ndarray:
        return (((model(masks).predicted == y[queries]) & real).sum(axis=2) / sizes).mean(axis=1)

    def theirs(peer: Any, masks: np.ndarray) -> np.ndarray:
        return np.array([cross_val_score(peer, x[:, mask], y, cv=folds, n_jobs=1).mean() for mask in masks])

    rng, columns = np.random.default_rng(0), x.shape[1]
    print(f"{source}: {len(y)} x {columns:,}")
    for name, (kind, peer) in CLASSIFIERS.items():
        setting_up, model = timed(kind, task)
        compiling, _ = timed(model, np.ones((1, columns), bool))
        print(f"  {name}: {setting_up:.2f} s to set up, {compiling:.2f} s for the first call")
        for size in (max(1, columns // 2), int(np.clip(columns // 6, 1, 50))):
            masks = rng.permuted(np.tile(np.arange(columns) < size, (subsets, 1)), axis=1)
            own, scores = timed(ours, model, np.tile(masks, (REPEATS, 1)))
            other, expected = timed(theirs, peer, masks)
            own, other = own / len(scores), other / subsets
            print(
                f"    {size:6,} columns: {1e3 * own:6.2f} ms a subset against {1e3 * other:6.1f}, {other / own:4.0f}x;"
                f" accuracies differ by {abs(scores[:subsets] - expected).max():.4f} at most"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", help="paths, or wdbc")
    parser.add_argument("--subsets", type=int, default=20)
    arguments = parser.parse_args()
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # as the command does
    with threadpool_limits(1):
        for table in arguments.tables:
            compare(table, arguments.subsets)
