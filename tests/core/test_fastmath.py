import jax.numpy as jnp
import numpy as np
import pytest

from jaxopt_meta.numerics import fastmath

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-15), ("float32", 6e-7)])
def test_sine_and_cosine_match_numpy(x64, dtype, tolerance):
    x = (RNG.normal(size=20_000) * 10 ** RNG.uniform(-3, 4, 20_000)).astype(dtype)
    scale = tolerance * np.maximum(1, np.abs(x))
    assert (np.abs(fastmath.sin(jnp.asarray(x)) - np.sin(x.astype(float))) <= scale).all()
    assert (np.abs(fastmath.cos(jnp.asarray(x)) - np.cos(x.astype(float))) <= 2 * scale).all()


def test_small_angles_keep_their_digits(x64):
    x = 10.0 ** -np.arange(9, 290, 10)
    np.testing.assert_allclose(fastmath.sin(jnp.asarray(x)), x, rtol=1e-15)
    assert (fastmath.cos_turns(jnp.arange(-3.0, 4)) == 1).all()


def test_the_logarithm_matches_numpy(x64):
    x = np.concatenate([10 ** RNG.uniform(-300, 300, 5000), RNG.uniform(0.5, 2, 5000), 1 + 10.0 ** -np.arange(16), [1]])
    np.testing.assert_allclose(fastmath.log(jnp.asarray(x)), np.log(x), rtol=6e-16)


def test_powers_match_numpy(x64):
    x, exponents = RNG.uniform(0, 3, 100), np.arange(1, 101)
    np.testing.assert_allclose(fastmath.integer_power(jnp.asarray(x), exponents), x**exponents, rtol=1e-13)
    x = (10 ** RNG.uniform(-11, 1, 10_000)).astype(np.float32)
    np.testing.assert_allclose(fastmath.inverse_cube_root(jnp.asarray(x)), x.astype(float) ** (-1 / 3), rtol=3e-7)


def test_clip_leaves_nothing_outside():
    assert fastmath.clip(jnp.array([np.nan, -np.inf, 0.5, np.inf]), -1, 2).tolist() == [-1, -1, 0.5, 2]
