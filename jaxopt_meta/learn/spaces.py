"""The settings that can be searched, and users' changes to their ranges."""

from collections.abc import Mapping
from typing import Any

from jaxopt_meta.core.space import Choice, Float, Int
from jaxopt_meta.errors import InvalidValueError, real_number, unknown, whole_number

Dimension = Int | Float | Choice
Space = dict[str, Dimension]

_WHOLE = {"units": (1, 4096), "epochs": (1, 10_000), "batch_size": (1, 10**9), "filters": (0, 512)}
_REAL = {"learning_rate": (1e-12, 1e12), "dropout": (0, 0.95), "C": (1e-9, 1e9), "gamma": (1e-9, 1e9)}
_NAMED = {"solver": ("adam", "sgd", "rmsprop"), "kernel": ("rbf", "linear", "poly", "sigmoid")}
# Part of the stored format: a key in costs/ lists a candidate's values in this order.
_STORED_ORDER = (
    "units",
    "epochs",
    "batch_size",
    "learning_rate",
    "dropout",
    "solver",
    "filters",
    "kernel",
    "C",
    "gamma",
)

SVM: Space = {"kernel": Choice(_NAMED["kernel"]), "C": Float(0.01, 100, log=True), "gamma": Float(1e-4, 1, log=True)}


def changed(space: Space, changes: Mapping[str, Any], model: str) -> Space:
    """A change is a value, a (low, high) tuple, a list of values, or an `Int`, a `Float` or a `Choice`."""
    for name in changes:
        if name not in space:
            raise InvalidValueError(unknown(f"setting of {model}", name, space))
    return space | {name: _dimension(name, change) for name, change in changes.items()}


def sort_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` in the order of the stored format, whatever the order of the search space."""
    return {name: settings[name] for name in sorted(settings, key=_STORED_ORDER.index)}


def values_of(dimension: Dimension) -> tuple[Any, ...]:
    """Its choices, or its ends."""
    return dimension.values if isinstance(dimension, Choice) else (dimension.low, dimension.high)


def spelled(space: Mapping[str, Dimension]) -> str:
    """Such as "units 32 to 256, solver adam or sgd"."""
    parts = []
    for name, dimension in space.items():
        values = [value if isinstance(value, str) else f"{value:g}" for value in dict.fromkeys(values_of(dimension))]
        listed = isinstance(dimension, Choice)
        text = (
            f"{len(values)} values from {values[0]} to {values[-1]}"
            if len(values) > 6
            else (" or " if listed else " to ").join(values)
        )
        parts += [f"{name.replace('_', ' ')} {text}"] * (text != "0")
    return ", ".join(parts)


def free(space: Space) -> Space:
    """The dimensions with more than one value. If there is none, one that lists its value twice: a search needs one."""
    name, first = next(iter(space.items()))
    varying = {name: dimension for name, dimension in space.items() if len(set(values_of(dimension))) > 1}
    return varying or {name: Choice(values_of(first)[:1] * 2)}


def nearest(space: Space, usual: Mapping[str, Any]) -> dict[str, Any]:
    """The usual settings, moved into the space."""

    def moved(value: Any, dimension: Dimension) -> Any:
        if not isinstance(dimension, Choice):
            return min(max(value, dimension.low), dimension.high)
        return min(dimension.values, key=lambda each: each != value if isinstance(each, str) else abs(each - value))

    return {name: moved(usual[name], dimension) for name, dimension in space.items()}


def _dimension(name: str, change: Any) -> Dimension:
    if isinstance(change, Choice | list):
        return Choice(_value(name, each) for each in (change.values if isinstance(change, Choice) else change))
    if not isinstance(change, Int | Float | tuple):
        return Choice([_value(name, change)])
    ends = [_value(name, each) for each in (change if isinstance(change, tuple) else values_of(change))]
    if name in _NAMED or len(ends) != 2:
        return Choice(ends)
    if name in _WHOLE:
        return Int(ends[0], ends[1], log=isinstance(change, Int) and change.log)
    return change if isinstance(change, Float) else Float(ends[0], ends[1], log=name != "dropout")


def _value(name: str, value: Any) -> Any:
    if name in _NAMED:
        if (text := str(value).lower().replace("polynomial", "poly")) not in _NAMED[name]:
            raise InvalidValueError(unknown(name, str(value), _NAMED[name]))
        return text
    number = whole_number(name, value) if name in _WHOLE else real_number(name, value)
    low, high = (_WHOLE | _REAL)[name]
    if not low <= number <= high:
        raise InvalidValueError(f"{name} must be from {low:g} to {high:g}, not {value}.")
    return number
