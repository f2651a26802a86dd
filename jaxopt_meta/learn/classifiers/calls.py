"""How a function of one subset is run over a population, on a CPU and on an accelerator."""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.experimental.xla_metadata import set_xla_metadata

from jaxopt_meta.learn.padding import rung
from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.compilation import jit_with_options, precision
from jaxopt_meta.runtime.options import FAST_COMPILE_OPTIONS, NO_TREE_REDUCTION_OPTIONS

_MOST_SUBSETS = 64  # in an accelerator's chunk, which is padded to its full size
_ASK_FOR_KERNELS = jax.__version_info__ < (0, 11)  # later versions find the loops of `as_one_kernel` themselves
_SKIPPED_PASSES = [
    NO_TREE_REDUCTION_OPTIONS[
        "xla_disable_hlo_passes"
    ],  # a tree reduction of a long maximum doubles the time of the SVM's steps
    *["small-while-loop-hoisting"] * _ASK_FOR_KERNELS,  # would make kernels inside those that were asked for
]
# Without NaN to pass on, a maximum is one instruction.
_CPU = FAST_COMPILE_OPTIONS | {"xla_disable_hlo_passes": ",".join(_SKIPPED_PASSES), "xla_cpu_enable_fast_min_max": True}


def fine_rung(size: int) -> int:
    """At most an eighth more, since the work grows with the square of the rows."""
    return rung(size, 8, 8)


def score_each(
    score: Callable[..., Any], setting: Hashable, shared: Any, subsets: Iterator[Any], floats: int
) -> Iterator[Any]:
    """`score(setting, shared, *subset)` for each subset, in NumPy arrays. One subset takes `floats` of memory.

    No shape depends on the number of subsets, so neither does the program, nor its rounding.
    """
    if devices.on_cpu():
        for subset in subsets:
            with precision("float32"):
                result = _one(score, setting, shared, subset)
            yield tuple(map(np.asarray, result))
        return
    size = int(np.clip(devices.Device.here().memory // (16 * floats), 1, _MOST_SUBSETS))  # a quarter of the memory
    while chunk := list(itertools.islice(subsets, size)):
        stacked = tuple(map(np.stack, zip(*chunk, *chunk[:1] * (size - len(chunk)), strict=True)))
        with precision("float32"):
            result = _many(score, setting, shared, stacked)
        yield from zip(*(np.asarray(part)[: len(chunk)] for part in result), strict=True)


@jit_with_options(static=("score", "setting"), cpu=_CPU)
def _one(score: Callable[..., Any], setting: Hashable, shared: Any, subset: Any) -> Any:
    return score(setting, shared, *subset)


@jit_with_options(static=("score", "setting"))
def _many(score: Callable[..., Any], setting: Hashable, shared: Any, subsets: Any) -> Any:
    return jax.vmap(functools.partial(score, setting, shared))(*subsets)


def over(function: Callable[..., Any], *arrays: Array) -> Any:
    """Map over the first axis: in turn on a CPU, where no fit should wait for the slowest, and otherwise at once."""
    return jax.lax.map(lambda own: function(*own), arrays) if devices.on_cpu() else jax.vmap(function)(*arrays)


def as_one_kernel(function: Callable[..., Array], *arrays: Array) -> Array:
    """`function(*arrays)`, which a CPU runs as one piece of machine code, loops included.

    XLA otherwise launches each operation of each step, which costs more than its arithmetic. The function must
    keep to arithmetic, slices and reductions, without `materialize`. It must read every one of its arrays, whatever
    their shapes: jax 0.10 aborts the process on an argument that it has optimized away.
    """
    if not (_ASK_FOR_KERNELS and devices.on_cpu()):
        return function(*arrays)
    return set_xla_metadata(jax.jit(function)(*arrays), xla_cpu_small_call="true", inlineable="false")


def at(array: Array, index: Array) -> Array:
    """array[index], for one index that is not negative."""
    return jax.lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)
