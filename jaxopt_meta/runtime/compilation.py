"""How this package's programs are compiled, and the precision that they run in."""

import functools
import inspect
import sys
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import numpy as np

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.allocator import release_freed_memory
from jaxopt_meta.runtime.options import BACKEND_OPTIONS, CompilerOptions

T = TypeVar("T")
R = TypeVar("R")

_MAX_MEMORY_MAPS = 50_000  # Linux allows 65,530, and a compiled program takes some hundreds

_programs: weakref.WeakSet["Program[Any]"] = weakref.WeakSet()
_rejected_options: set[str] = set()  # those that the installed XLA does not accept
_last_compile_times: dict[str, float] = {}  # `time.perf_counter()` by program name


class _ThreadState(threading.local):
    compile_seconds: float = 0.0
    on_call: "Callable[[ProgramCall], None] | None" = None


_thread_state = _ThreadState()


class Program(Generic[T]):
    """A jitted function with this package's compiler options. Call it from Python, never from a trace.

    Inside `devices.use_devices`, all its results must have the runs, or the tiles, on their first axis.
    """

    def __init__(
        self, function: Callable[..., T], static: tuple[str, ...], cpu_options: CompilerOptions, **jit_settings: Any
    ) -> None:
        functools.update_wrapper(self, function)
        self.name = f"jit({function.__name__})"
        self._function = function
        self._static_names = static
        self._cpu_options = cpu_options
        self._jit_settings = jit_settings
        self._jitted: dict[str, Any] = {}  # by `devices.platform()`, on which the trace depends
        _programs.add(self)

    def __call__(self, *args: Any) -> T:
        if _thread_state.on_call is not None:
            _thread_state.on_call(ProgramCall(self, args))
            return self.get_jitted().eval_shape(*args)
        start_time = time.perf_counter()
        result = self.retry_without_rejected_options(lambda jitted: jitted(*args))
        if _last_compile_times.get(self.name, start_time) > start_time:
            _thread_state.compile_seconds += time.perf_counter() - start_time
            _release_compiler_memory()
        return result

    def get_jitted(self) -> Any:
        """Return the jitted function for the current platform. It is made on first use, which starts the backend."""
        platform = devices.platform()
        if platform not in self._jitted:
            _register_compile_listener()
            self._jitted.setdefault(platform, self.build_jitted(jax.default_backend()))
        return self._jitted[platform]

    def build_jitted(self, backend: str) -> Any:
        """Return a new jitted function, with an empty cache and the compiler options of `backend`."""
        # The closure must not refer to `self`. In a reference cycle, a temporary program's trace would outlive it, and
        # JAX would reuse the trace's stale conversions of captured arrays.
        function = self._function
        static_names = self._static_names

        @functools.wraps(function)
        def run_on_each_device(*args: Any) -> T:
            if not devices.is_sharded():
                return function(*args)
            arrays = inspect.signature(function).bind(*args).arguments
            bound = functools.partial(function, **{name: arrays.pop(name) for name in static_names})
            mapped = jax.shard_map(lambda shards: bound(**shards), out_specs=devices.BATCH_PARTITION, check_vma=False)
            return mapped(arrays)

        options = {name: value for name, value in self._get_options(backend).items() if name not in _rejected_options}
        return jax.jit(
            run_on_each_device, static_argnames=self._static_names, compiler_options=options, **self._jit_settings
        )

    def retry_without_rejected_options(self, action: Callable[[Any], R]) -> R:
        """Return `action(jitted function)`. A compiler option that XLA's error names is dropped for all programs."""
        dropped_names: set[str] = set()
        while True:
            try:
                return action(self.get_jitted())
            except jax.errors.JaxRuntimeError as error:
                names = {name for name in self._get_options(jax.default_backend()) if name in str(error)}
                if names <= dropped_names:
                    raise
                dropped_names |= names
                _rejected_options.update(names)
                self.clear_cache()

    def clear_cache(self) -> None:
        """Drop this program's traces and executables."""
        discarded, self._jitted = self._jitted, {}
        for jitted in list(discarded.values()):
            jitted.clear_cache()

    def _get_options(self, backend: str) -> CompilerOptions:
        return BACKEND_OPTIONS.get(backend, {}) | (self._cpu_options if backend == "cpu" else {})


class ProgramCall(NamedTuple):
    """A call that `intercept_calls` caught. The results of earlier calls appear as `jax.ShapeDtypeStruct`."""

    program: Program[Any]
    args: tuple[Any, ...]

    def get_signature(self) -> Hashable:
        """Return a value that is equal for calls that share one compilation."""
        leaves, structure = jax.tree.flatten(self.args)
        types = (leaf if isinstance(leaf, int) else (np.shape(leaf), getattr(leaf, "dtype", None)) for leaf in leaves)
        return self.program, structure, *types


def jit_with_options(
    *, static: tuple[str, ...] = (), donate: tuple[str, ...] = (), cpu: CompilerOptions | None = None, **settings: Any
) -> Callable[[Callable[..., T]], Program[T]]:
    """Return a decorator that makes a `Program`.

    Args:
        static: The names of the static arguments.
        donate: The names of the arguments whose buffers the results may reuse.
        cpu: Compiler options to add on a CPU.
        **settings: Further arguments of `jax.jit`.
    """
    return lambda function: Program(function, static, cpu or {}, donate_argnames=donate, **settings)


@contextmanager
def intercept_calls(on_call: Callable[[ProgramCall], None]) -> Iterator[None]:
    """Pass this thread's calls of programs to `on_call`. They return the shapes of their results, and do not run."""
    _thread_state.on_call = on_call
    try:
        yield
    finally:
        _thread_state.on_call = None


def clear_programs() -> None:
    """Drop the traces and executables of this package's programs. The caller's JAX caches are unaffected."""
    for program in list(_programs):
        program.clear_cache()


def get_compile_seconds() -> float:
    """Return this thread's total time in calls that compiled a program, loaded one or waited for one."""
    return _thread_state.compile_seconds


def materialize(value: T) -> T:
    """Compute `value` once, into memory. XLA would otherwise repeat its arithmetic in every loop that reads it.

    This applies to CPUs only: an accelerator gains more from having fewer kernels.
    """
    return jax.lax.optimization_barrier(value) if devices.on_cpu() else value


def check_dtype(dtype: Any) -> str:
    """Return the name of a supported float type."""
    name = getattr(dtype, "__name__", str(dtype))
    if name not in ("float64", "float32"):
        raise InvalidValueError(f"dtype must be 'float64' or 'float32', not {dtype!r}.")
    return name


def precision(dtype: str) -> AbstractContextManager[Any]:
    """Return the thread-local scope in which `dtype` is JAX's default float."""
    return jax.enable_x64(dtype == "float64")


@functools.cache
def _register_compile_listener() -> None:
    def record_compile_time(event: str, duration_secs: float, **details: str | int) -> None:
        if event.endswith("backend_compile_duration"):
            _last_compile_times[str(details["fun_name"])] = time.perf_counter()

    jax.monitoring.register_event_duration_secs_listener(record_compile_time)


def _release_compiler_memory() -> None:
    """Return the compiler's freed memory, and drop the programs before they exhaust Linux's memory maps and crash."""
    release_freed_memory()
    if sys.platform == "linux" and Path("/proc/self/maps").read_bytes().count(b"\n") > _MAX_MEMORY_MAPS:
        clear_programs()
