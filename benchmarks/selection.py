"""A whole selection against NiaPy with scikit-learn: the same optimizer, budget, fitness and folds, on all features.

    python benchmarks/selection.py wdbc PATH/MLL.arff.xz

Times are CPU seconds, compilation included. NiaPy's are for a tenth of the budget, times ten.
"""

import sys
import time
from typing import Any

import jax
import numpy as np
from niapy.algorithms.basic import ParticleSwarmOptimization
from niapy.problems import Problem
from niapy.task import Task
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from jaxopt_meta.learn import FeatureSelector, read_table

EVALUATIONS, POPULATION, SHARE = 3000, 30, 10


class Subsets(Problem):
    def __init__(self, classifier: Any, x: np.ndarray, y: np.ndarray) -> None:
        super().__init__(x.shape[1], 0, 1)
        self.classifier, self.x, self.y = classifier, x, y

    def _evaluate(self, point: np.ndarray) -> float:
        if not (mask := point > 0.5).any():
            return 1.0
        return 0.99 * (1 - cross_val_score(self.classifier, self.x[:, mask], self.y, cv=10).mean()) + 0.01 * mask.mean()


def main() -> None:
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    threadpool_limits(1)
    for source in sys.argv[1:]:
        X, y = read_table(source)
        for name, classifier in (("svm", SVC()), ("knn", KNeighborsClassifier())):
            own: dict[str, Any] = {"svm": {"kernel": "rbf", "C": 1}} if name == "svm" else {}
            own |= {"population": POPULATION, "max_features": X.shape[1], "prefilter": 0, "metric": "accuracy"}
            jax.clear_caches()
            began = time.process_time()
            FeatureSelector(name, "pso", EVALUATIONS, **own).fit(X, y)
            ours, began = time.process_time() - began, time.process_time()
            task = Task(Subsets(classifier, scale(X), y.cat.codes.to_numpy()), max_evals=EVALUATIONS // SHARE)
            ParticleSwarmOptimization(POPULATION, seed=0).run(task)
            theirs = SHARE * (time.process_time() - began)
            print(f"{X.shape} {name}: ours {ours:.1f} s, NiaPy {theirs:.0f} s, {theirs / ours:.0f}x", flush=True)


if __name__ == "__main__":
    main()
