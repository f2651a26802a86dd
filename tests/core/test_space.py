import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import Bounds
from scipy.stats import chisquare

from jaxopt_meta import Choice, Float, Int
from jaxopt_meta.core.space import Space

GRID = (np.arange(6000) + 0.5) / 6000
NUMBERS = st.floats(1e-6, 1e6)


@pytest.mark.parametrize(
    ("dimension", "values"), [(Int(-1, 3), range(-1, 4)), (Choice(["a", None, 2]), ["a", None, 2])]
)
def test_every_value_is_equally_likely(dimension, values):
    decoded = [dimension.decode(unit) for unit in GRID]
    assert [decoded.count(value) for value in values] == [len(GRID) // len(values)] * len(values)
    assert [dimension.decode(unit) for unit in (0.0, 1.0)] == [values[0], values[-1]]
    assert [dimension.decode(dimension.encode(value)) for value in values] == list(values)


@given(NUMBERS, NUMBERS, st.floats(0, 1), st.booleans())
def test_floats_stay_in_range_and_round_trip(a, b, unit, log):
    dimension = Float(min(a, b), max(a, b), log=log)
    value = dimension.decode(unit)
    assert dimension.low <= value <= dimension.high
    assert dimension.decode(dimension.encode(value)) == pytest.approx(value, rel=1e-9)
    assert (dimension.decode(0), dimension.decode(1)) == (dimension.low, dimension.high)


def test_a_log_scale_spreads_decades_evenly():
    assert [Float(1e-4, 1, log=True).decode(unit) for unit in (0.25, 0.5)] == pytest.approx([1e-3, 1e-2])


@given(NUMBERS, st.floats(1e-3, 1))
def test_a_float32_box_lies_inside_the_users(low, stretch):
    inner_low, inner_high = Space([(low, low * (1 + stretch))]).box("float32").astype(float)
    assert low <= inner_low[0] <= inner_high[0] <= low * (1 + stretch)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Int(5, 1), "low above high"),
        (lambda: Int(0.5, 1), "whole number"),
        (lambda: Float(0, 1, log=True), "positive low"),
        (lambda: Float(0, np.inf), "finite"),
        (lambda: Int(0, 9, log=True), "low >= 1"),
        (lambda: Int(0, 2**64).encode(2**63 + 1), "too wide"),
        (lambda: Choice([]), "at least one"),
        (lambda: Choice("abc"), "a list of values"),
        (lambda: Space({"a": (0, 1)}), "must be an Int, a Float or a Choice"),
        (lambda: Space({}), "one .low, high. pair"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        (([-5, -5], [5, 5]), r"single point.*Bounds\(lower, upper\)"),
        ([(1, 1)], "single point"),
        ({"a": Int(3, 3), "b": Choice(["x"]), "c": Float(1, 1)}, "single point"),
        (([-5, -5], [5, 10]), "ambiguous"),
        (([0, 0, 0], [1, 1, 1]), r"Bounds\(lower, upper\)"),
        (Bounds([0, 0], [1, np.inf]), r"bounds\[1\] must be finite"),
    ],
)
def test_single_point_and_transposed_bounds_are_rejected(bounds, message):
    with pytest.raises(ValueError, match=message):
        Space(bounds)


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        (Bounds([-5, -5], [5, 5]), ((-5, 5), (-5, 5))),
        (Bounds(0, [1, 2, 3]), ((0, 1), (0, 2), (0, 3))),
        ([(-5, -5), (5, 10)], ((-5, -5), (5, 10))),
        (([0, 1], [2, 3]), ((0, 1), (2, 3))),
    ],
)
def test_scipy_bounds_and_pairs_are_parsed(bounds, expected):
    assert Space(bounds).bounds == expected


@pytest.mark.parametrize("bit_count", [23, 32], ids=["float32", "float64"])
@pytest.mark.parametrize("count", [3 * 2**21, 3 * 2**30, 2**40, 10**12, 2**64, 2**128])
def test_wide_int_is_uniform_in_low_and_high_digits(count, bit_count):
    units = (np.random.default_rng(0).integers(2**bit_count, size=6000) + 0.5) / 2**bit_count  # as Random.uniform
    values = [Int(0, count - 1).decode(unit) for unit in units.tolist()]
    assert 0 <= min(values) <= max(values) < count
    for digits in ([value % 12 for value in values], [12 * value // count for value in values]):
        assert chisquare(np.bincount(digits, minlength=12)).pvalue > 1e-4


@given(st.sampled_from([7, 3 * 2**23, 3 * 2**32, 2**40, 10**12]), st.booleans(), st.data())
def test_int_round_trips(count, log, data):
    dimension = Int(1, count, log=log)
    value = data.draw(st.integers(1, count))
    assert dimension.decode(dimension.encode(value)) == value
    assert (dimension.decode(0.0), dimension.decode(1.0)) == (1, count)


def test_log_int_gives_each_decade_equal_probability():
    values = [Int(1, 999, log=True).decode(unit) for unit in GRID]
    assert np.histogram(values, [1, 10, 100, 1000])[0].tolist() == [2000] * 3


def test_int_repr_matches_format_1():
    assert repr(Int(32, 256)) == "Int(low=32, high=256)"
    assert repr(Int(32, 256, log=True)) == "Int(low=32, high=256, log=True)"
