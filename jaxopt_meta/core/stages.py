"""Decorators for a staged optimizer's methods, which save copies of its state.

They mark the method and not the class, so a subclass that overrides `restart` gets its whole state in NumPy.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from jaxopt_meta.core.optimizer import Context

Restart = Callable[..., Any]
Method = TypeVar("Method", bound=Callable[..., Any])


def compile_restart(*host_inputs: Callable[[Context], Any]) -> Callable[[Restart], Restart]:
    """Mark a method `restart(self, state, ctx, *inputs)` as traceable.

    Args:
        *host_inputs: Functions that compute each of `inputs` for one run, in NumPy.
    """

    def decorate(traceable: Restart) -> Restart:
        @functools.wraps(traceable)
        def restart(self: Any, state: Any, ctx: Context) -> Any:
            return traceable(self, state, ctx, *(compute_input(ctx) for compute_input in host_inputs))

        vars(restart).update(traceable=traceable, host_inputs=host_inputs)
        return restart

    return decorate


def keep_on_device(*field_names: str) -> Callable[[Restart], Restart]:
    """Mark the fields of a NamedTuple state that a NumPy `restart` neither reads nor changes. It gets None for them."""

    def decorate(restart: Restart) -> Restart:
        vars(restart).update(device_fields=field_names)
        return restart

    return decorate


def exempt_from_freeze(*field_names: str) -> Callable[[Method], Method]:
    """Mark the fields of a NamedTuple state that the engine does not restore after an ask or tell of a waiting run.

    The method leaves them unchanged for such a run, or changes only values that the next stage overwrites. Restoring a
    field reads all of it, and prevents updates in place.
    """

    def decorate(method: Method) -> Method:
        vars(method).update(exempt_fields=field_names)
        return method

    return decorate
