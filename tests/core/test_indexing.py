import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jaxopt_meta.numerics import indexing

TIED = st.sampled_from([-np.inf, -1e300, -1.0, -0.0, 0.0, 1e-300, 1.0, np.nextafter(1, 2), np.inf])


@pytest.mark.parametrize("length", [1, 7, 50, 301, 800])
@given(data=st.data())
def test_orderings_match_numpy(length, data):
    values = data.draw(arrays(float, length, elements=TIED | st.floats(allow_nan=False, allow_subnormal=False)))
    order = np.argsort(values, kind="stable")
    with jax.enable_x64(True):
        np.testing.assert_array_equal(jax.jit(indexing.argsort)(values), order)
        np.testing.assert_array_equal(jax.jit(indexing.ranks)(values), np.argsort(order))
        assert jax.jit(indexing.argmin)(values) == np.argmin(values)
        for side in ("left", "right"):
            found = jax.jit(indexing.count_below, static_argnums=2)(values[order], values[:, None], side == "right")
            np.testing.assert_array_equal(found[:, 0], np.searchsorted(values[order], values, side=side))
