import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxopt_meta import Population
from jaxopt_meta.optimizers.operators import Blocks, merge, update_leaders, vacant_leaders

BATCHES = st.lists(st.lists(st.sampled_from([*range(8), np.inf]), min_size=6, max_size=6), min_size=1, max_size=3)


@given(BATCHES)
def test_leaders_follow_the_sequential_rule_of_the_gwo_program(batches):
    held, leaders = [(np.inf, 0)] * 3, vacant_leaders(3, Population(jnp.zeros((1, 1)), jnp.zeros(1)))
    for number, values in enumerate(batches):
        names = 1 + 6 * number + np.arange(6.0)
        for value, name in zip(values, names, strict=True):
            for place in range(3):
                if value < held[place][0] and all(value > earlier for earlier, _ in held[:place]):
                    held[place] = (value, name)
        leaders = jax.jit(update_leaders)(leaders, Population(names[:, None], np.array(values, float)))
    assert [(float(leader.f), float(leader.x[0])) for leader in leaders] == held


@given(BATCHES, st.booleans())
def test_merging_is_a_stable_sort_of_both(batches, newcomers_win_ties):
    old, new = list(enumerate(sorted(batches[0]))), list(enumerate(batches[-1][:4], 6))
    expected = sorted(new + old if newcomers_win_ties else old + new, key=lambda pair: pair[1])[:6]
    ranked, newcomers = (
        Population(np.array(pairs, float)[:, :1], np.array(pairs, float)[:, 1]) for pairs in (old, new)
    )
    merged = jax.jit(merge, static_argnums=2)(ranked, newcomers, newcomers_win_ties)
    assert list(zip(merged.x[:, 0].tolist(), merged.f.tolist(), strict=True)) == expected


@pytest.mark.parametrize(("size", "wanted"), [(50, 5), (12, 5), (37, 5), (3, 5), (7, 1)])
def test_blocks_cover_each_row_once(size, wanted):
    blocks, seen = Blocks(size, wanted), []
    for block in jnp.arange(blocks.count):
        rows, mask = blocks.rows(block), blocks.mask(block)
        assert rows.max() < size
        seen += (rows if mask is None else rows[mask]).tolist()
    assert seen == list(range(size))
