"""Refusing, before it starts, work that cannot fit or would not end."""

import numpy as np

from jaxopt_meta.core.budget import CHECKPOINTS
from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.core.optimizer_tracing import check_traceable, measure_state_bytes
from jaxopt_meta.core.user_code import is_builtin_class
from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.runtime.devices import Device
from jaxopt_meta.runtime.resources import get_memory_limit

_COPIES = 16  # arrays of a batch's size that are alive at once, at most: state, draws, candidates and tiles
_STATE_COPIES = 8  # likewise, of the part of a state that exceeds those arrays
_ROW_BYTES = 400  # of a run in the tables, while they are built and written
_LONGEST_SECONDS = 3600


def run_bytes(optimizer: Optimizer, dim: int, dtype: str) -> int:
    """Roughly the most memory that one run takes on the device."""
    return _estimate_batch_bytes(optimizer, dim, dtype) + estimate_excess_state_bytes(optimizer, dim, dtype)


def estimate_excess_state_bytes(optimizer: Optimizer, dim: int, dtype: str) -> int:
    """Return the memory for the part of a run's state that the estimate for its batches does not cover; usually 0."""
    sizes = {name: default for name, default in optimizer.defaults().items() if type(default) is int}
    if is_builtin_class(type(optimizer)) and all(getattr(optimizer, name) == sizes[name] for name in sizes):
        return 0  # tracing `init` would add up to 5% to a first search
    excess = measure_state_bytes(optimizer, dim, dtype) - _estimate_batch_bytes(optimizer, dim, dtype)
    return _STATE_COPIES * max(0, excess)


def _estimate_batch_bytes(optimizer: Optimizer, dim: int, dtype: str) -> int:
    return _COPIES * (optimizer.widest * (dim + 1) + CHECKPOINTS) * np.dtype(dtype).itemsize


def check_optimizer(optimizer: Optimizer, dim: int, dtype: str, device: Device) -> None:
    """Refuse an optimizer if one run does not fit in memory, or if compiling would change what it computes."""
    check_memory(optimizer, dim, 1, dtype, device)
    check_traceable(optimizer, dim, dtype)


def check_memory(optimizer: Optimizer, dim: int, runs: int, dtype: str, device: Device) -> None:
    # The batch comes first, because tracing `init` may build NumPy constants of the population's size.
    for estimate in (_estimate_batch_bytes, run_bytes):
        required_bytes = runs * estimate(optimizer, dim, dtype)
        if required_bytes > device.memory:
            sizes = {name: getattr(optimizer, name) for name in optimizer.defaults()} | {"population": optimizer.size}
            listed = ", ".join(f"{name}={value:,}" for name, value in sizes.items() if type(value) is int)
            at_once = f" for {runs:,} runs at once" if runs > 1 else ""
            raise InvalidValueError(
                f"{optimizer.name} with {listed} at dim={dim:,} needs about {required_bytes // 10**9:,} GB{at_once}, "
                f"and the device has {device.memory / 1e9:,.0f} GB. Lower these sizes."
            )


def check_results(runs: int, dim: int, stored: bool) -> None:
    """A stored study leaves its points and histories on disk."""
    needed = runs * (_ROW_BYTES + (0 if stored else 8 * (dim + CHECKPOINTS)))
    if needed > (available := get_memory_limit()):
        raise InvalidValueError(
            f"The results of {runs:,} runs need about {needed / 1e9:,.0f} GB of memory, and this machine has "
            f"{available / 1e9:,.0f} GB. Lower the runs."
        )


def check_time(optimizer: Optimizer, dim: int, evaluations: int, runs: int, time_limit: float = np.inf) -> None:
    seconds = runs * optimizer.seconds(dim, evaluations)
    if min(seconds, time_limit) > _LONGEST_SECONDS:
        raise InvalidValueError(
            f"{optimizer.name} would need about {seconds / 3600:,.1f} hours for {runs:,} x {evaluations:,} "
            "evaluations. It suits small budgets: lower the evaluations or the runs, or choose another optimizer."
        )
