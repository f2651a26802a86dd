"""The competitions' complexity measure. All three times are of compiled code, without the compilation."""

import functools
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxopt_meta.core.objective import Objective
from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.problems.cec import CECProblem
from jaxopt_meta.runtime.compilation import get_compile_seconds, jit_with_options, precision
from jaxopt_meta.runtime.devices import Device
from jaxopt_meta.runtime.options import FAST_COMPILE_OPTIONS
from jaxopt_meta.study.minimize import minimize
from jaxopt_meta.study.official.rules import COMPETITIONS
from jaxopt_meta.study.records import Complexity

_EVALUATIONS = 200_000
_RUNS = 5


def measure(label: str, optimizer: Optimizer, suite: str, dim: int) -> Complexity:
    """T2 is of runs made one at a time, and T1 of batches as large as the population."""
    problem, size = CECProblem(suite, COMPETITIONS[suite].timed_function, dim), optimizer.for_dim(dim).size
    columns, batches = np.random.default_rng(0).uniform(-100, 100, (dim, size)), -(-_EVALUATIONS // size)
    with precision("float64"):
        t1 = _warm_seconds(lambda: _evaluate(problem.objective("float64"), columns, batches))
    started = time.perf_counter() - get_compile_seconds()
    for seed in range(_RUNS):
        minimize(problem, optimizer=optimizer, evaluations=_EVALUATIONS, seed=seed)
    t2 = (time.perf_counter() - get_compile_seconds() - started) / _RUNS
    t0 = _t0(COMPETITIONS[suite].loop_length)
    return Complexity(label, dim, t0, t1 * _EVALUATIONS / (batches * size), t2, Device.here().name)


@functools.cache
def _t0(length: int) -> float:
    """Always on the CPU, since an accelerator would time its launches."""

    def one_pass(_: Array, x: Array) -> Array:
        x = jnp.exp(jnp.log(jnp.sqrt(((x + x) / 2) ** 2)))
        return x / (x + 2)

    loop = jax.jit(lambda x: jax.lax.fori_loop(0, length, one_pass, x))
    with precision("float64"):
        return _warm_seconds(functools.partial(loop, jax.device_put(np.float64(0.55), jax.devices("cpu")[0])))


@jit_with_options(cpu=FAST_COMPILE_OPTIONS)
def _evaluate(objective: Objective, columns: Array, batches: Array) -> Array:
    def add(batch: Array, total: Array) -> Array:
        return total + objective(columns + 1e-9 * batch)  # points of its own, or the loop would be optimised away

    return jax.lax.fori_loop(0, batches, add, jnp.zeros_like(columns[0]))


def _warm_seconds(work: Callable[[], Array]) -> float:
    work().block_until_ready()
    started = time.perf_counter()
    work().block_until_ready()
    return time.perf_counter() - started
