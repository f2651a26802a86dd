"""Exception types for invalid input, and argument validation."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any


class InputError(Exception):
    """The caller's input is invalid. The message names the cause and the remedy."""


class InvalidValueError(InputError, ValueError):
    """An argument, a setting or a file has an invalid value."""


class InvalidTypeError(InputError, TypeError):
    """An argument has an invalid type."""


class MissingMethodError(InputError, NotImplementedError):
    """A user's subclass lacks a required method."""


class DeviceMemoryError(InputError, MemoryError):
    """A batch did not fit in the device's free memory."""


class SchedulerLostError(RuntimeError):
    """The connection to the dask scheduler ended during a study."""


def real_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InvalidTypeError(f"{name} must be a number, not {value!r}.")
    if not math.isfinite(value):
        raise InvalidValueError(f"{name} must be finite, not {value!r}.")
    return float(value)


def whole_number(name: str, value: Any, least: float = -math.inf) -> int:
    """`value` as an int. A float such as 1e5 passes if it is whole."""
    if not real_number(name, value).is_integer():
        raise InvalidValueError(f"{name} must be a whole number, not {value!r}.")
    if value < least:
        raise InvalidValueError(f"{name} must be at least {least}, not {value!r}.")
    return int(value)


def unknown(kind: str, name: str, valid: Iterable[str]) -> str:
    """The message for a name that is not among the valid ones."""
    choices = list(valid)
    nearest = difflib.get_close_matches(name.lower(), choices)
    hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    return f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
