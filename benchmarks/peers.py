"""One run of another library on a CEC2017 function. Each search returns its best value and its evaluations."""

import minionpy
import numpy as np

MINION = {
    "de": "DE",
    "pso": "PSO",
    "lshade": "LSHADE",
    "jso": "jSO",
    "lsrtde": "LSRTDE",
    "cmaes": "BIPOP_aCMAES",
    "plain cmaes": "CMAES",
}


def minion_search(name: str, number: int, dim: int, evaluations: int, seed: int) -> tuple[float, int]:
    """minionpy's C++ version with its early stop off. Its CMA-ES keeps the stop, which triggers its restarts."""
    sizes = {"de": 50, "pso": 50, "lshade": 18 * dim, "lsrtde": 20 * dim}
    options = {"population_size": sizes.get(name, 0)} | ({} if name == "cmaes" else {"x_tol": -1.0, "f_tol": -1.0})
    function, box = minionpy.CEC2017Functions(number, dim), [(-100, 100)] * dim
    result = minionpy.Minimizer(
        function, box, algo=MINION[name], maxevals=evaluations, seed=seed, options=options
    ).optimize()
    return result.fun, result.nfev


def pycma_ipop(name: str, number: int, dim: int, evaluations: int, seed: int) -> tuple[float, int]:
    """pycma with restarts from uniform points, on minionpy's functions. It stops at an error of 1e-8."""
    import cma

    function, rng = minionpy.CEC2017Functions(number, dim), np.random.default_rng(seed)
    best, spent, population = np.inf, 0, 4 + int(3 * np.log(dim))
    while spent < evaluations and best - 100 * number >= 1e-8:
        options = {"bounds": [-100, 100], "popsize": population, "seed": rng.integers(1, 2**31), "verbose": -9}
        strategy = cma.CMAEvolutionStrategy(rng.uniform(-100, 100, dim), 60, options)
        while spent < evaluations and best - 100 * number >= 1e-8 and not strategy.stop():
            points = strategy.ask()
            values = function([point.tolist() for point in points])
            strategy.tell(points, values)
            best, spent = min(best, *values[: evaluations - spent]), min(spent + len(values), evaluations)
        population *= 2
    return best, spent
