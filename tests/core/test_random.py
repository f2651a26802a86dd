import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special, stats

from jaxopt_meta.numerics.random import Random, next_key

KEY = np.array([1, 2], np.uint32)
LEVEL = 1e-4


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("draw", "law"), [("uniform", "uniform"), ("normal", "norm"), ("cauchy", "cauchy")])
def test_draws_follow_their_law(x64, dtype, draw, law):
    sample = np.asarray(getattr(Random(KEY, dtype), draw)(500_000))
    assert sample.dtype == dtype
    assert stats.kstest(sample, law).pvalue > LEVEL


def test_levy_steps_follow_mantegnas_ratio_of_normals(x64):
    rng = np.random.default_rng(0)
    expected = 0.6965745 * rng.normal(size=500_000) / np.abs(rng.normal(size=500_000)) ** (2 / 3)
    assert stats.ks_2samp(Random(KEY, "float64").levy(500_000), expected).pvalue > LEVEL


@pytest.mark.parametrize("share", [1e-7, 1e-4, 0.01, 0.3, 0.7, 0.99])
def test_levy_quantiles_are_exact_far_into_the_tail(monkeypatch, share):
    bits = round(share * 2**31)
    monkeypatch.setattr(Random, "bits", lambda self, count: jnp.full(count, bits, jnp.uint32))
    size = float(Random(KEY, "float32").levy(1)[0]) / 0.6965745
    tail, _ = integrate.quad(
        lambda n: 2 * stats.norm.pdf(n) * special.erf((n / size) ** 1.5 / 2**0.5), 0, 12, points=[0.1], epsabs=0
    )
    assert tail == pytest.approx((bits + 0.5) / 2**31, rel=3e-6)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_extreme_bits_give_finite_draws_inside_their_range(monkeypatch, x64, dtype):
    edges = jnp.array([0, 2**31 - 1, 2**31, 2**32 - 1], jnp.uint32)
    monkeypatch.setattr(Random, "bits", lambda self, count: edges)
    random = Random(KEY, dtype)
    assert ((random.uniform(4) > 0) & (random.uniform(4) < 1)).all()
    assert all(jnp.isfinite(draw(4)).all() for draw in (random.normal, random.levy, random.cauchy))
    assert all((random.integers(limit, 4) < limit).all() for limit in (1, 3, 50, 2**20))


def test_neighbouring_draws_calls_steps_and_keys_are_independent(x64):
    def cells(random):
        return np.asarray(random.integers(32, 200_000))

    random = Random(KEY, "float64")
    first = cells(random)
    others = [np.roll(first, 1), np.roll(first, 10), cells(random), cells(Random(next_key(KEY), "float64"))]
    others.append(cells(Random(KEY + np.array([0, 1], np.uint32), "float64")))
    for other in others:
        assert stats.chisquare(np.bincount(32 * first + other, minlength=1024)).pvalue > LEVEL


def test_distinct_indices_are_uniform_over_what_is_allowed():
    own = jnp.full(60_000, 2, jnp.int32)
    picks = np.stack(Random(KEY, "float32").distinct(3, 5, 60_000, excluding=own), axis=1)
    found, counts = np.unique(picks, axis=0, return_counts=True)
    assert set(map(tuple, found)) == set(itertools.permutations([0, 1, 3, 4], 3))
    assert stats.chisquare(counts).pvalue > LEVEL


def test_keys_serve_jax_random():
    random = Random(KEY, "float32")
    assert jax.random.gamma(random.key(), 2.0) != jax.random.gamma(random.key(), 2.0)
