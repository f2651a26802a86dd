"""Single steps worked out by hand, with every uniform draw fixed."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxopt_meta import Context, Population
from jaxopt_meta.numerics.random import Random
from jaxopt_meta.optimizers import DOHHO, EPO, HHHO, PEAO, peao
from jaxopt_meta.optimizers.registry import REGISTRY

pytestmark = pytest.mark.usefixtures("x64")


class Fixed(Random):
    def __init__(self, u):
        super().__init__(np.zeros(2, np.uint32), "float64")
        self.u = u

    def uniform(self, *shape):
        return jnp.full(shape, self.u)

    def normal(self, *shape):
        return jnp.ones(shape)

    def levy(self, *shape):
        return jnp.full(shape, 2.0)


def context(u, t, best=2.0, best_value=1.0):
    box = jnp.array([-10.0]), jnp.array([10.0])
    return Context(Fixed(u), *box, jnp.array([best]), *map(jnp.float64, (best_value, t, 100)), *jnp.int32([2, 1000, 0]))


def population(x, f):
    return Population(jnp.array(x, float)[:, None], jnp.array(f, float))


def asked(ask, state, ctx):
    return ask(state, ctx).x[:, 0].tolist()


def test_epo():
    """Eagles at 2 and 6, so g = 2 and m = 4."""
    epo = EPO()
    state = epo.init(population([2, 6], [1, 9]), context(0.25, 1))
    region, hunt, mutate = (phase.ask for phase in EPO(population=2).phases())
    assert asked(region, state, context(0.25, 10)) == pytest.approx([2.45, 1.55])  # 2 + 0.9 * 0.25 * (4 - x)
    assert asked(hunt, state, context(0.25, 10)) == pytest.approx([5.2, 5.2])  # 0.85 * 2 + 4 - 0.25 * 2
    assert asked(hunt, state, context(0.25, 80)) == pytest.approx([-0.7, -1.3])  # -0.2 - 0.2 (0.25 (4 - x) + x)

    flight = 0.01 * 0.396402 * 0.6 ** (1 / 3)
    assert asked(hunt, state, context(0.6, 80)) == pytest.approx(
        [80 ** (0.2 / 99**2) * 2 - 1.2 * x - 2 * 0.5 * flight + 1.2 for x in (2, 6)]
    )
    flight = 0.01 * 0.396402 * 0.575 ** (1 / 3)  # theta = 5.75 pi, so X = -1 and Y = 1; k is the second eagle
    assert asked(hunt, state, context(0.575, 10)) == pytest.approx([2 * flight + 6 + 2 * 0.575] * 2)
    assert asked(mutate, state, context(0.25, 51)) == pytest.approx([2.5, 6.5])  # x + 0.1 * 20 * 0.5^2


def test_hhho():
    """Hawks at 2 and 6; at t = 51, E = 2 - sqrt(2), a soft besiege or dive."""
    hhho, energy = HHHO(population=2), 2 - math.sqrt(2)
    state = hhho.init(population([2, 6], [1, 9]), context(0.25, 1))
    explored = [2 + 0.5 * abs(2 - 0.5 * x) for x in (2, 6)]  # e = 2 (0.25 - 0.5), around the first hawk
    assert asked(hhho.ask, state, context(0.25, 1)) == pytest.approx(explored)
    besieged = [0 - energy * 1 + 0, -4 - energy * 5 - 1.5]  # g - x - E |0.5 g - x| + 1.5 * 0.25 (g - x)
    assert asked(hhho.ask, state, context(0.25, 51)) == pytest.approx(besieged)

    _, state, _ = hhho.ask(state, context(0.75, 51))
    dives = [2 - energy * 1, 2 - energy * 3]  # g - E |1.5 g - x|
    state = hhho.tell(state, population(dives, [5, 5]), context(0.75, 51))
    again = hhho.dive_again(state, context(0.75, 51))
    assert (again.mask.tolist(), float(again.x[0, 0])) == ([True, False], pytest.approx(dives[0] + 0.75 * 2))


def test_dohho():
    """At t = 51 the damped energy is 1 - sqrt(1/2), times 0.5 and 1.5 by rank: a hard besiege for both."""
    dohho, energy = DOHHO(population=2, outer_loop=False), 1 - math.sqrt(0.5)
    state = dohho.init(population([3, 6], [2, 9]), context(0.25, 1))
    besieged = [2 - 0.5 * energy * 1 - 0.375, 2 - 1.5 * energy * 4 - 1.5]
    assert asked(dohho.ask, state, context(0.25, 51)) == pytest.approx(besieged)
    landed = dohho.land(state, population([0, 0], [np.inf, np.inf]), context(0.25, 51))
    assert landed.flock.hawks.x[:, 0].tolist() == [3, 2]  # no hawk held g, so the worst became it
    assert landed.own_best.f.tolist() == [2, 1]


@pytest.mark.parametrize("switch", ["step_factor", "velocity", "sine_energy", "damping", "fitness_switch", "elitism"])
def test_each_dohho_switch_changes_the_search(switch):
    def trajectory(optimizer):
        state, seen = optimizer.init(population([3, 6, -4], [2, 9, 5]), context(0.25, 1)), []
        for t in (1, 41, 51):
            x, state, _ = optimizer.ask(state, context(0.2, t))
            state = optimizer.land(state, population([0, 0, 0], [np.inf] * 3), context(0.2, t))
            seen += x.tolist()
        return seen

    whole = {"population": 3, "outer_loop": False}
    assert trajectory(DOHHO(**whole)) != trajectory(DOHHO(**whole, **{switch: False}))


def test_dohhos_outer_loop_scores_each_trial_and_restarts_from_the_best_point():
    dohho, ctx = DOHHO(population=2, trials=3), context(0.25, 1)
    state = jax.device_get(dohho.init(population([3, 6], [2, 9]), ctx))
    state = dohho.restart(state, jax.device_get(ctx._replace(random=None))._replace(random=ctx.random))
    assert (state.trial, state.scores[0]) == (1, 1.0)
    assert (state.settings[1] != 0.25).all()  # TPE's proposal, not the random one
    assert asked(dohho.ask, jax.tree.map(jnp.asarray, state), ctx) == [2, -5]


@pytest.mark.parametrize(
    ("u", "evaluated", "migrants"), [(0.1, False, [1, 1, 1]), (0.5, True, [3, 3, 3]), (0.9, False, [5, 1, 3])]
)
def test_peaos_three_strategies_replace_each_groups_worst(u, evaluated, migrants):
    optimizer, ctx = PEAO(population=6, groups=3), context(u, 10)
    state = peao.State(population([1, 2, 3, 4, 5, 6], [1, 9, 2, 8, 3, 7]), jnp.int32(0))
    phase = optimizer.phases()[1]
    mean, state, mask = phase.ask(state, ctx)
    assert (phase.every, mean.tolist(), mask.tolist()) == (10, [[3]], [evaluated])
    assert phase.tell(state, population([3], [50]), ctx).members.x[1::2, 0].tolist() == migrants


@pytest.mark.parametrize(("levy", "step"), [(True, 2), (False, 0.1 + 0.9 * 0.25)])
def test_peaos_trials(levy, step):
    """Groups (1, 2) and (4, 8) with bests 2 and 4; partners are rows 1 and 0, so d = 1; a = 0.5 and w = 0.325."""
    optimizer, x, guide = PEAO(population=4, levy=levy), np.array([1, 2, 4, 8]), np.array([2, 2, 4, 4])
    state = optimizer.init(population(x, [5, 3, 1, 2]), context(0.25, 25))
    later = x + step + 0.5 * 0.325 * (guide - x)
    expected = [*later, *later, *(guide - x + 0.25 * np.sin(0.5 * x))]
    assert asked(optimizer.ask, state, context(0.25, 25)) == pytest.approx(expected)


def test_sizes():
    assert [PEAO(groups=k).size for k in (1, 2, 4, 6, 8, 10)] == [50, 50, 52, 48, 48, 50]
    assert len(PEAO(communication=False).phases()) == 1
    assert [REGISTRY["jso"]().for_dim(dim).size for dim in (1, 10, 20, 30, 50, 100)] == [10, 182, 335, 466, 692, 1151]
