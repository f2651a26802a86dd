"""Tracing a user's function, and detecting what makes the traced program differ from the Python code."""

import functools
import hashlib
import pickle
import random
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from jaxopt_meta.core.user_code import RandomGenerator, get_generator_state

TRACER_ERRORS = (jax.errors.JAXTypeError, jax.errors.JAXIndexError)

_UNMONITORED_PACKAGES = frozenset({"jax", "jaxlib", *sys.stdlib_module_names})
_MAX_LOWERED_COUNT = 64

_config_lock = threading.RLock()
_lowered: dict[tuple[Any, ...], tuple[bytes | None, Any]] = {}  # by structure; lowering is slower than tracing


class TracingError(Exception):
    """A function has no traced program that computes what its Python code does. The message is a clause saying why."""


class Program(NamedTuple):
    """A traced function whose captured arrays have become its first argument."""

    digest: object  # bytes, or a unique object if the program's text does not identify it
    jaxpr: Any
    data: tuple[Any, ...]

    def hash_data(self) -> bytes:
        digest = hashlib.blake2b()
        for array in self.data:
            is_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
            digest.update(np.asarray(jax.random.key_data(array) if is_key else array).tobytes())
        return digest.digest()


class ExceptionRecord(NamedTuple):
    """An exception without its traceback, which would keep JAX's conversions of captured arrays alive."""

    cls: type[BaseException]
    name: str | None  # of the attribute, for an AttributeError


@dataclass
class CallRecord:
    exceptions: list[ExceptionRecord]  # those that reached a frame outside JAX and the standard library, caught or not
    drew_entropy: bool = False  # from the operating system, as an unseeded NumPy generator does


def build_program(closed_jaxpr: Any) -> Program:
    # JAX reuses its conversion of a captured NumPy array for as long as that lives, even if the array or the precision
    # has changed since. So keep copies only, and a program that takes them as arguments.
    data = tuple(jnp.asarray(np.array(item)) if isinstance(item, np.ndarray) else item for item in closed_jaxpr.consts)
    structure = _describe_structure(closed_jaxpr.jaxpr)
    if len(_lowered) >= _MAX_LOWERED_COUNT:
        _lowered.clear()
    digest, jaxpr = _lowered.get(structure) or _lowered.setdefault(structure, _lower(closed_jaxpr.jaxpr, data))
    return Program(digest or object(), jaxpr, data)


def _describe_structure(jaxpr: Any) -> tuple[Any, ...]:
    """Return a key that is equal only for equal jaxprs. Parameters compare as in JAX's own caches."""
    indices: dict[Any, int] = {}

    def describe(variables: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(
            (variable.aval, np.asarray(variable.val).tobytes())
            if isinstance(variable, Literal)
            else (variable.aval, indices.setdefault(variable, len(indices)))
            for variable in variables
        )

    inputs = describe(jaxpr.constvars), describe(jaxpr.invars)
    equations = tuple(
        (eqn.primitive, tuple(eqn.params.items()), describe(eqn.invars), describe(eqn.outvars)) for eqn in jaxpr.eqns
    )
    return inputs, equations, describe(jaxpr.outvars), jax.config.values["jax_enable_x64"]


def _lower(jaxpr: Any, data: tuple[Any, ...]) -> tuple[bytes | None, Any]:
    """Return the digest of the program's text, or None if that does not identify it, and its jaxpr."""
    arguments = [jax.ShapeDtypeStruct(variable.aval.shape, variable.aval.dtype) for variable in jaxpr.invars]
    traced = jax.jit(functools.partial(_run, jaxpr), keep_unused=True).trace(data, *arguments)
    text = traced.lower().as_text()
    # The text does not say which function a callback runs, nor, under this setting, what captured arrays hold.
    ambiguous = "callback" in text or jax.config.values.get("jax_use_simplified_jaxpr_constants")
    return None if ambiguous else hashlib.sha256(text.encode()).digest(), traced.jaxpr


def _run(jaxpr: Any, data: tuple[Any, ...], *arguments: Any) -> Any:
    return jax.core.eval_jaxpr(jaxpr, data, *arguments)


def trace_function(
    function: Callable[..., Any], arguments: Sequence[Any], generators: Sequence[RandomGenerator]
) -> tuple[Any, list[ExceptionRecord]]:
    """Trace `function` anew. Return its closed jaxpr, and the exceptions that it caught.

    Raises:
        TracingError: If it caught a tracer error, or drew from one of `generators`.
    """
    # A draw that does not recur is no noise: the function seeds the generator, or caches, or another thread drew.
    for _ in range(2):
        states = pickle.dumps(list(map(get_generator_state, generators)))
        with monitor_calls() as record:
            closed_jaxpr = jax.make_jaxpr(lambda *inputs: function(*inputs))(*arguments)  # JAX caches by function
        for error in record.exceptions:
            if issubclass(error.cls, TRACER_ERRORS):
                raise TracingError(f"it catches JAX's {error.cls.__name__}, so only its except branch is traced")
        if not record.drew_entropy and pickle.dumps(list(map(get_generator_state, generators))) == states:
            return closed_jaxpr, record.exceptions
    raise TracingError("it draws from a NumPy or Python random generator, whose numbers would become constants")


def check_repeatable(first: Program, second: Program) -> None:
    """Raise TracingError if two traces of one function differ."""
    if isinstance(first.digest, bytes) and (first.digest, first.hash_data()) != (second.digest, second.hash_data()):
        raise TracingError("it changes between calls, so its random numbers or its state would become constants")


@contextmanager
def monitor_calls() -> Iterator[CallRecord]:
    """Yield a record of what the code in this context does on the current thread."""
    record = CallRecord([])

    def handle_event(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "exception" and not issubclass(argument[0], StopIteration | GeneratorExit):
            record.exceptions.append(ExceptionRecord(argument[0], getattr(argument[1], "name", None)))
        return handle_event

    def handle_call(frame: FrameType, event: str, argument: Any) -> Any:
        package = _get_package(frame.f_globals.get("__name__"))
        if package == "random" and frame.f_code is random.SystemRandom.getrandbits.__code__:
            record.drew_entropy = True
        if package == "numpy":  # JAX's own calls of NumPy catch exceptions routinely
            return handle_event if frame.f_back and frame.f_back.f_trace is handle_event else None
        return None if package in _UNMONITORED_PACKAGES else handle_event

    previous = sys.gettrace()
    sys.settrace(handle_call)
    try:
        yield record
    finally:
        sys.settrace(previous)


@functools.cache
def _get_package(module_name: str | None) -> str:
    return str(module_name).partition(".")[0]


@contextmanager
def check_static_indices() -> Iterator[None]:
    """Make x[2] an error for a point of two coordinates. JAX would silently read x[1]."""
    with _config_lock:
        previous = jax.config.values["jax_check_static_indices"]
        jax.config.update("jax_check_static_indices", True)
        try:
            yield
        finally:
            jax.config.update("jax_check_static_indices", previous)
