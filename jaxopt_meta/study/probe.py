"""Short measurements of what optimizers and objectives do. A study stores them, and a resume repeats them."""

from collections.abc import Sequence

import numpy as np

from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.core.problem import Problem
from jaxopt_meta.runtime.compilation import precision
from jaxopt_meta.study.minimize import minimize
from jaxopt_meta.study.records import ObjectiveSample, SearchProbe

NOISY_SAMPLE_SIZE = 8
_MAX_DISCRETE_CALLS = 32
# Relative. Some random draws are computed in float32 whatever the dtype, and the iterations amplify their rounding.
SEARCH_TOLERANCE = {"float64": 1e-5, "float32": 1e-3}
VALUE_TOLERANCE = {"float64": 1e-9, "float32": 1e-4}
_MIN_ITERATIONS = 12
_MAX_ITERATIONS = 50
_SEGMENT_COUNT = 12


def probe_optimizer(optimizer: Optimizer, dim: int, dtype: str) -> SearchProbe:
    """Run a short seeded search on a fixed problem, through the optimizer's whole schedule."""
    batches = []

    def evaluate_points(x: np.ndarray) -> np.ndarray:
        shifted = x - np.sin(np.arange(1, dim + 1))
        batches.append(1 + (shifted**2 + 1 - np.cos(3 * shifted)).mean(axis=1))
        return batches[-1]

    longest_period = max(phase.every for phase in optimizer.for_dim(dim).phases())
    iterations = min(max(_MIN_ITERATIONS, 2 * longest_period), _MAX_ITERATIONS)
    problem = Problem(evaluate_points, [(-5, 5)] * dim, name="probe", jit=False, batch=True)
    minimize(problem, optimizer=optimizer, iterations=iterations, dtype=dtype)
    values = np.concatenate(batches)
    segments = np.array_split(values, min(_SEGMENT_COUNT, len(values)))
    return SearchProbe(dim, [float(segment.mean()) for segment in segments])


def probe_twice(optimizer: Optimizer, dim: int, dtype: str) -> SearchProbe | None:
    """Return the optimizer's probe, or None if it raises an error or does not repeat its search."""
    try:
        first = probe_optimizer(optimizer, dim, dtype)
        second = probe_optimizer(optimizer, dim, dtype)
    except Exception:  # the study's own runs report the error, unless the optimizer only suits their problems
        return None
    return first if probes_agree(first, second, dtype) else None


def probes_agree(first: SearchProbe, second: SearchProbe, dtype: str) -> bool:
    if len(first.means) != len(second.means):
        return False
    return np.allclose(first.means, second.means, rtol=SEARCH_TOLERANCE[dtype], atol=0, equal_nan=True)


def sample_objective(problem: Problem, point: np.ndarray, stored_value: float, dtype: str) -> list[ObjectiveSample]:
    """Evaluate a Python objective once at the best `point` of a run and twice at a fixed point.

    If a value does not repeat, the objective is noisy, and the result is one larger sample at that point.
    """
    at_best = [_call_objective(problem, point, dtype)]
    if not values_agree(at_best[0], stored_value, dtype):
        return [_complete_sample(problem, point, at_best, dtype)]
    low, high = problem.space.box(dtype)
    fixed_point = low + (high - low) * np.random.default_rng(0).random(problem.dim)
    at_fixed = [_call_objective(problem, fixed_point, dtype) for _ in range(2)]
    if not values_agree(at_fixed[0], at_fixed[1], dtype):
        return [_complete_sample(problem, fixed_point, at_fixed, dtype)]
    return [ObjectiveSample(point.tolist(), at_best), ObjectiveSample(fixed_point.tolist(), at_fixed[:1])]


def matches_samples(problem: Problem, samples: Sequence[ObjectiveSample], dtype: str) -> bool:
    """Whether a Python objective gives the stored values: the same ones, or if it is noisy an overlapping range."""
    scale = max((abs(sample.values[0]) for sample in samples if np.isfinite(sample.values[0])), default=0)
    return all(_matches_sample(problem, sample, dtype, scale) for sample in samples)


def _matches_sample(problem: Problem, sample: ObjectiveSample, dtype: str, scale: float) -> bool:
    """A single stored value must recur. It may take several calls, because discrete noise can pass for none."""
    values = []
    for _ in range(_MAX_DISCRETE_CALLS):
        values.append(_call_objective(problem, np.array(sample.point), dtype))
        overlaps = is_noisy([sample]) and min(values) <= max(sample.values) and max(values) >= min(sample.values)
        if overlaps or values_agree(values[-1], sample.values[0], dtype, scale):
            return True
        has_discrete_noise = 1 < len(set(values)) < len(values)
        if len(values) >= NOISY_SAMPLE_SIZE and not has_discrete_noise:
            break
    return False


def is_noisy(samples: Sequence[ObjectiveSample]) -> bool:
    return any(len(sample.values) > 1 for sample in samples)


def values_agree(first: float, second: float, dtype: str, scale: float = 0.0) -> bool:
    """Whether two values of an objective differ only by rounding. `scale` is the size of terms that may cancel."""
    return bool(np.isclose(first, second, rtol=VALUE_TOLERANCE[dtype], atol=estimate_cancellation(scale, dtype)))


def estimate_cancellation(scale: float, dtype: str) -> float:
    """Return the rounding error that is left when terms of size `scale` cancel."""
    return 16 * float(np.finfo(dtype).eps) * scale


def _complete_sample(problem: Problem, point: np.ndarray, values: list[float], dtype: str) -> ObjectiveSample:
    further = [_call_objective(problem, point, dtype) for _ in range(NOISY_SAMPLE_SIZE - len(values))]
    return ObjectiveSample(point.tolist(), values + further)


def _call_objective(problem: Problem, point: np.ndarray, dtype: str) -> float:
    """Return the value as a search records it: infinity for any that is not finite."""
    with precision(dtype):
        value = float(problem.values(problem.space.decode(point[None]))[0])
    return value if abs(value) <= float(np.finfo(dtype).max) else np.inf
