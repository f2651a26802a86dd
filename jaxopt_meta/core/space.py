"""Named search spaces. Optimizers see the unit cube, and the objective sees a dict of plain values."""

import hashlib
import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxopt_meta.errors import InvalidTypeError, InvalidValueError, real_number, whole_number

_MAX_LOG_INT = 2**44  # above it, float64 powers skip integers
_MIN_DITHERED_DENOMINATOR = 2**24  # that of a float32 draw; shorter fractions, such as 0.5, are exact
_MIN_COORDINATES_PER_INDEX = 512  # with fewer, the probabilities of two indices differ by 0.4% or more


@dataclass(frozen=True)
class Float:
    """A real number from low to high. With `log`, each factor of ten is equally likely."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        _set_range(self, real_number("Float's low", self.low), real_number("Float's high", self.high))
        if self.log and self.low <= 0:
            raise InvalidValueError(f"{self} needs a positive low, because its scale is logarithmic.")

    def decode(self, unit: float) -> float:
        value = self.low ** (1 - unit) * self.high**unit if self.log else self.low * (1 - unit) + self.high * unit
        return min(max(value, self.low), self.high)

    def encode(self, value: Any) -> float:
        if not isinstance(value, numbers.Real) or not self.low <= float(value) <= self.high:
            raise InvalidValueError(f"{value!r} is not in {self}.")
        low, high, value = map(math.log if self.log else float, (self.low, self.high, value))
        return (value - low) / (high - low) if high > low else 0.5


@dataclass(frozen=True, repr=False)
class Int:
    """A whole number from low to high, both included. All are equally likely; with `log`, each factor of ten is."""

    low: int
    high: int
    log: bool = False

    def __post_init__(self) -> None:
        _set_range(self, whole_number("Int's low", self.low), whole_number("Int's high", self.high))
        if self.log and not 1 <= self.low <= self.high <= _MAX_LOG_INT:
            raise InvalidValueError(f"{self} needs low >= 1 and high <= 2**44, because its scale is logarithmic.")

    def __repr__(self) -> str:
        # Stored studies and tunings contain this text, which has no `log` in format 1.
        return f"Int(low={self.low}, high={self.high}{', log=True' if self.log else ''})"

    def decode(self, unit: float) -> int:
        if self.log:
            return min(int(self.low * ((self.high + 1) / self.low) ** unit), self.high)
        return self.low + _select_index(unit, self.high - self.low + 1)

    def encode(self, value: Any) -> float:
        if not isinstance(value, numbers.Real) or not math.isfinite(value) or value % 1:
            raise InvalidValueError(f"{value!r} is not in {self}.")
        integer = int(value) if isinstance(value, numbers.Integral) else int(float(value))
        if not self.low <= integer <= self.high:
            raise InvalidValueError(f"{value!r} is not in {self}.")
        if self.log:
            return math.log((integer + 0.5) / self.low) / math.log((self.high + 1) / self.low)
        centre = (integer - self.low + 0.5) / (self.high - self.low + 1)
        for unit in (centre, math.nextafter(centre, 0)):  # the second uses all 53 bits, so it is not dithered away
            if self.decode(unit) == integer:
                return unit
        raise InvalidValueError(f"{self} is too wide for a float64 coordinate to represent {value!r}. Narrow it.")


@dataclass(frozen=True, init=False)
class Choice:
    """One of a list of values, all equally likely. Optimizers treat neighbours in the list as close."""

    values: tuple[Any, ...]

    def __init__(self, values: Iterable[Any]) -> None:
        if isinstance(values, str | set | frozenset):  # a set's order changes between processes
            raise InvalidTypeError(f"Choice takes a list of values, such as ['rbf', 'linear'], not {values!r}.")
        object.__setattr__(self, "values", tuple(values.tolist() if isinstance(values, np.ndarray) else values))
        if not self.values:
            raise InvalidValueError("Choice needs at least one value.")

    def decode(self, unit: float) -> Any:
        return self.values[_select_index(unit, len(self.values))]

    def encode(self, value: Any) -> float:
        if value not in self.values:
            raise InvalidValueError(f"{value!r} is not in {self}.")
        return (self.values.index(value) + 0.5) / len(self.values)


class Space:
    """Where to search: (low, high) pairs, SciPy's `Bounds`, or a mapping of names to `Int`, `Float` and `Choice`."""

    def __init__(self, bounds: Any) -> None:
        self.named: dict[str, Float | Int | Choice] = dict(bounds) if isinstance(bounds, Mapping) else {}
        for name, dimension in self.named.items():
            if not isinstance(dimension, Float | Int | Choice):
                raise InvalidTypeError(f"{name!r} must be an Int, a Float or a Choice, not {dimension!r}.")
        if self.named and all(map(_is_fixed, self.named.values())):
            raise InvalidValueError(f"The space {self.named} is a single point. Give a dimension more than one value.")
        self._exact = _parse_bounds([(0, 1)] * len(self.named) or bounds).T

    @property
    def dim(self) -> int:
        return self._exact.shape[1]

    @property
    def bounds(self) -> tuple[tuple[float, float], ...]:
        return tuple(zip(*self._exact.tolist(), strict=True))

    def box(self, dtype: str) -> np.ndarray:
        """(2, dim) lows and highs, rounded inwards where `dtype` holds a point between them."""
        exact = self._exact
        if np.abs(exact).max() > np.finfo(dtype).max / 2:
            raise InvalidValueError(f"The bounds are too large for {dtype}. Rescale the problem.")
        low, high = rounded = exact.astype(dtype)
        inner_low = np.where(low < exact[0], np.nextafter(low, np.inf), low)
        inner_high = np.where(high > exact[1], np.nextafter(high, -np.inf), high)
        return np.where(inner_low <= inner_high, [inner_low, inner_high], rounded)

    def sample_probe_points(self, count: int, dtype: str) -> np.ndarray:
        """Return (count, dim) uniform points, the same on every call."""
        low, high = self.box(dtype)
        return np.random.default_rng(0).uniform(low, high, (count, self.dim)).astype(dtype)

    def decode(self, points: np.ndarray) -> Any:
        """(n, dim) points as the objective takes them: a float64 array, or a list of dicts."""
        if not self.named:
            return np.minimum(np.maximum(points, self._exact[0]), self._exact[1])  # float32 may miss a fixed coordinate
        items = self.named.items()
        return [{name: kind.decode(u) for (name, kind), u in zip(items, row, strict=True)} for row in points.tolist()]

    def encode(self, x0: Any) -> np.ndarray:
        """(n, dim) points from one starting point or a list of them."""
        if self.named:
            starts = [x0] if isinstance(x0, Mapping) else list(x0)
            if not all(isinstance(start, Mapping) and start.keys() == self.named.keys() for start in starts):
                raise InvalidValueError(
                    f"Each starting point in x0 must be a dict of {', '.join(map(str, self.named))}."
                )
            x0 = [[kind.encode(start[name]) for name, kind in self.named.items()] for start in starts]
        points, (low, high) = np.atleast_2d(np.asarray(x0, np.float64)), self._exact
        if points.shape[1:] != low.shape:
            raise InvalidValueError(
                f"x0 must be a point of {len(low)} coordinates or a list of such, not {points.shape}."
            )
        outside = np.argwhere(~((low <= points) & (points <= high)))
        if len(outside):
            row, column = outside[0]
            raise InvalidValueError(
                f"x0 has {points[row, column]} at coordinate {column}, outside {self.bounds[column]}."
            )
        return points


def _set_range(dimension: Float | Int, low: float, high: float) -> None:
    if low > high:
        raise InvalidValueError(f"{dimension} has low above high.")
    vars(dimension).update(low=low, high=high)


def _select_index(unit: float, count: int) -> int:
    """Map a coordinate in [0, 1] to an index below `count`, uniformly even if it has too few bits for `count` values.

    A coordinate n / 2**k, with n odd, stands for the interval from (n - 1) / 2**k to (n + 1) / 2**k. Unless that is
    much narrower than one index's interval, a hash of the coordinate selects the position within it (dithering).
    """
    numerator, denominator = float(unit).as_integer_ratio()
    if not _MIN_DITHERED_DENOMINATOR <= denominator < count * _MIN_COORDINATES_PER_INDEX:
        return min(int(unit * count), count - 1)
    digest = hashlib.shake_128(float(unit).hex().encode()).digest(count.bit_length() // 8 + 8)
    offset = int.from_bytes(digest) % (2 * count)
    return ((numerator - 1) * count + offset) // denominator


def _is_fixed(dimension: Float | Int | Choice) -> bool:
    return len(dimension.values) == 1 if isinstance(dimension, Choice) else dimension.low == dimension.high


def _parse_bounds(bounds: Any) -> np.ndarray:
    """Return the (dim, 2) float64 array of (low, high) pairs or of a `scipy.optimize.Bounds`."""
    expected = "bounds must be one (low, high) pair of numbers per coordinate, such as [(-5, 5)] * 10."
    remedy = "For arrays of lower and upper bounds, pass scipy.optimize.Bounds(lower, upper)."
    try:
        is_scipy_bounds = hasattr(bounds, "lb") and hasattr(bounds, "ub")
        box = np.array(np.transpose([bounds.lb, bounds.ub]) if is_scipy_bounds else bounds, np.float64)
    except (TypeError, ValueError) as error:
        raise InvalidValueError(expected) from error
    if box.ndim != 2 or box.shape[1] != 2 or not len(box):
        raise InvalidValueError(f"{expected} {remedy}" if box.ndim == 2 and len(box) == 2 else expected)
    low, high = box.T
    for invalid, cause in ((~np.isfinite(box).all(1), "must be finite"), (low > high, "has low above high")):
        if invalid.any():
            raise InvalidValueError(f"bounds[{invalid.argmax()}] {cause}: {tuple(box[invalid.argmax()].tolist())}.")
    if (low == high).all():
        raise InvalidValueError(f"bounds has low == high in every pair, so the space is a single point. {remedy}")
    # SciPy's least_squares takes a tuple (lower, upper) of sequences, which has the same shape at dim=2.
    is_sequence_pair = isinstance(bounds, tuple) and len(box) == 2 and not isinstance(bounds[0], tuple)
    if is_sequence_pair and (low == high).any() and (box[0] < box[1]).all():
        raise InvalidValueError(
            f"bounds={bounds} is ambiguous. For (low, high) pairs, pass {list(map(tuple, box.tolist()))}. {remedy}"
        )
    return box
