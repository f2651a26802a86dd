"""Letting a subclass with `host = True` inherit the JAX methods of a built-in optimizer."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def adapt_methods(cls: type) -> None:
    """Make each method of `cls` whose last parameter is `ctx` accept and return NumPy arrays on the host."""
    for name, method in list(vars(cls).items()):
        uses_numpy = name in ("restart", "members") and not hasattr(method, "traceable")
        if uses_numpy or not inspect.isfunction(method):
            continue
        if list(inspect.signature(method, follow_wrapped=False).parameters)[-1:] == ["ctx"]:
            setattr(cls, name, _adapt_method(method))


def _call_with_jax_arrays(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call `function` with its NumPy arguments as JAX arrays, and return its result as writable NumPy arrays."""
    arguments, keywords = jax.tree.map(_convert_to_jax, (arguments, keywords))
    with jax.disable_jit():  # otherwise each call would compile the function's JAX loops again
        result = function(*arguments, **keywords)
    return jax.tree.map(_convert_to_numpy, result)


def _adapt_method(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call_method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        # A context of JAX arrays means that another adapted method is the caller.
        if self.host and isinstance((keywords.get("ctx") or arguments[-1]).low, np.ndarray):
            return _call_with_jax_arrays(functools.partial(method, self), *arguments, **keywords)
        return method(self, *arguments, **keywords)

    return call_method


def _convert_to_jax(leaf: Any) -> Any:
    is_numeric = isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "biuf"
    return jnp.asarray(leaf) if is_numeric else leaf


def _convert_to_numpy(leaf: Any) -> Any:
    return np.array(leaf) if isinstance(leaf, jax.Array) else leaf
