"""The available devices, and the distribution of batches over them."""

import functools
import platform as host
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, PartitionSpec

from jaxopt_meta.runtime.resources import get_memory_limit

BATCH_PARTITION = PartitionSpec("batches")  # one whole batch per device, concatenated on the first axis

_simulated_platform: str | None = None


def platform() -> str:
    """Return the platform that programs are written for: "cpu", "gpu" or "tpu". This starts JAX's backend."""
    return _simulated_platform or _get_backend_name()


def on_cpu() -> bool:
    return platform() == "cpu"


@contextmanager
def simulate_platform(name: str) -> Iterator[None]:
    """Plan and trace for platform `name` in all threads, while the programs still run on the real backend."""
    global _simulated_platform
    previous = _simulated_platform
    _simulated_platform = name
    try:
        yield
    finally:
        _simulated_platform = previous


class Device(NamedTuple):
    platform: str
    name: str
    memory: int  # bytes

    @classmethod
    def here(cls) -> Self:
        """Describe the first device of this process."""
        first = jax.local_devices()[0]
        memory = (first.memory_stats() or {}).get("bytes_limit") or get_memory_limit()
        return cls(platform(), _get_processor_name() if first.platform == "cpu" else first.device_kind, memory)


def use_devices(devices: Sequence[Any]) -> AbstractContextManager[Any]:
    """Return the thread-local scope in which every program runs once on each of `devices`, on that device's batch."""
    if list(devices) == jax.local_devices()[:1]:
        return nullcontext()
    return jax.set_mesh(Mesh(np.array(devices), tuple(BATCH_PARTITION), axis_types=(AxisType.Explicit,)))


def get_device_count() -> int:
    """Return the number of devices in the current `use_devices` scope."""
    return max(1, jax.sharding.get_abstract_mesh().size)


def is_sharded() -> bool:
    return not jax.sharding.get_abstract_mesh().empty


def shard_arrays(arrays: Any) -> Any:
    """Split the first axis of each array evenly over the devices in use."""
    return jax.device_put(arrays, BATCH_PARTITION if is_sharded() else None)


def replicate_arrays(arrays: Any) -> Any:
    """Copy each array to every device in use."""
    return jax.device_put(arrays, PartitionSpec() if is_sharded() else None)


@functools.cache
def _get_backend_name() -> str:
    return jax.default_backend()


@functools.cache
def _get_processor_name() -> str:
    model = host.system() == "Linux" and re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return model[1] if model else f"{host.machine()} CPU"
