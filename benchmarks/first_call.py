"""Time searches in a new process, for speed.py and check_device.py: LIBRARY OPTIMIZER DIM [FUNCTION ...].

LIBRARY is ours, evosax, or single for one call of `minimize`. Without function numbers the objective is a shifted
Rastrigin function written in plain jnp. The first call includes compilation, and the second does not.
"""

import functools
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxopt_meta as jm  # loads nothing yet

LIBRARY = sys.argv[1]
OPTIMIZER = sys.argv[2]
DIM = int(sys.argv[3])
FUNCTION_NUMBERS = list(map(int, sys.argv[4:]))
RUNS = 30
EVALUATIONS = 100_000
POPULATION = 50
SHIFT = 60 * np.sin(np.arange(1, DIM + 1))
BOUNDS = [(-100, 100)] * DIM


def rastrigin(x: jax.Array) -> jax.Array:
    y = 0.0512 * (x - SHIFT)
    return jnp.sum(y**2 - 10 * jnp.cos(2 * jnp.pi * y) + 10)


def build_our_searches(problems: list["jm.Problem"]) -> list[Callable[[], Any]]:
    optimizer = f"{OPTIMIZER}:doublings=0" if OPTIMIZER.startswith("cmaes") else OPTIMIZER  # one size, as in evosax
    settings = {"population": POPULATION, "evaluations": EVALUATIONS, "runs": RUNS}
    if problems:
        return [functools.partial(jm.benchmark, optimizer, problems, **settings)]
    return [functools.partial(jm.minimize, rastrigin, BOUNDS, optimizer=optimizer, **settings)]


def build_evosax_search(function: Callable[..., Any], options: dict[str, Any] | None) -> Callable[[], Any]:
    """Return one jitted scan, vmapped over the runs, in float64 and with a faster generator than JAX's default."""
    from evosax import algorithms

    classes = {"de": algorithms.DifferentialEvolution, "pso": algorithms.PSO, "cmaes": algorithms.CMA_ES}
    strategy = classes[OPTIMIZER](population_size=POPULATION, solution=jnp.zeros(DIM))
    parameters = strategy.default_params
    if OPTIMIZER == "cmaes":
        parameters = parameters.replace(std_init=60.0)

    def run_step(state: object, key: jax.Array) -> tuple[object, None]:
        ask_key, tell_key = jax.random.split(key)
        x, state = strategy.ask(ask_key, state, parameters)
        return strategy.tell(tell_key, x, function(x.clip(-100, 100)), state, parameters)[0], None

    def run_search(key: jax.Array) -> jax.Array:
        sample_key, init_key, step_key = jax.random.split(key, 3)
        x = jax.random.uniform(sample_key, (POPULATION, DIM), minval=-100, maxval=100)
        state = strategy.init(init_key, *((x[0],) if OPTIMIZER == "cmaes" else (x, function(x))), parameters)
        return jax.lax.scan(run_step, state, jax.random.split(step_key, EVALUATIONS // POPULATION))[0].best_fitness

    keys = jax.random.split(jax.random.key(0, impl="philox4x32"), RUNS)
    search = jax.jit(jax.vmap(run_search), compiler_options=options)
    return lambda: search(keys).block_until_ready()


def time_minimize() -> dict[str, float]:
    seconds = []
    for _ in range(6):
        start_time = time.perf_counter()
        jm.minimize(rastrigin, BOUNDS, optimizer=OPTIMIZER, evaluations=50_000)
        seconds.append(time.perf_counter() - start_time)
    return {"first": seconds[0], "again": float(np.median(seconds[1:]))}


def time_searches() -> dict[str, float]:
    """Return the nanoseconds per evaluation of the first and the second call: CPU time on a CPU, else wall time."""
    from jaxopt_meta.runtime.options import BACKEND_OPTIONS

    jax.config.update("jax_enable_x64", True)
    jnp.zeros(1).block_until_ready()  # starting the backend is not timed, nor are the imports
    problems = [jm.cec2017(number, DIM) for number in FUNCTION_NUMBERS]
    if LIBRARY == "ours":
        searches = build_our_searches(problems)
    elif problems:  # with the options that our functions are tuned for
        searches = [build_evosax_search(problem, BACKEND_OPTIONS.get(jax.default_backend())) for problem in problems]
    else:
        searches = [build_evosax_search(jax.vmap(rastrigin), None)]
    clock = time.process_time if jax.default_backend() == "cpu" else time.perf_counter
    figures = {}
    for call in ("cold", "warm"):
        start_time = clock()
        for search in searches:
            search()
        figures[call] = (clock() - start_time) / (RUNS * EVALUATIONS * max(1, len(problems))) * 1e9
    return figures


print(json.dumps(time_minimize() if LIBRARY == "single" else time_searches()))
