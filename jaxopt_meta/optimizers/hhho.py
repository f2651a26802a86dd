from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Phase, Population, Proposal
from jaxopt_meta.numerics.fastmath import cos_turns, sin_turns
from jaxopt_meta.numerics.indexing import argmin, ranks
from jaxopt_meta.optimizers import hho
from jaxopt_meta.optimizers.operators import choose, keep_better
from jaxopt_meta.runtime.compilation import materialize


class State(NamedTuple):
    flock: hho.State
    velocity: Array
    own_best: Population


def escaping_energy(share: Any, damping: bool) -> Any:
    return (2 - 2 * sin_turns(share / 4)) * (1 - share if damping else 1)


class HHHO(Optimizer):
    """Hybrid Harris Hawks Optimization (H-HHO).

    Vijayaraj and Pasupathi (2024), doi 10.1109/ACCESS.2024.3414662, as described in doi 10.1371/journal.pone.0353605.
    Neither's equations nor any authors' code are at hand.

    HHO with switches, where s is the share of the time gone and p a hawk's own best point::

        step_factor     exploration steps by b (u - 1/2) cos(pi s^2 / 2) in place of u
        velocity        a besiege adds v <- w v + c1 U (p - x) + c2 U (best - x), within a fifth of the box
        sine_energy     E = 2 - 2 sin(pi s / 2) in place of HHO's random energy
        damping         that sine energy is multiplied by 1 - s
        fitness_switch  E is multiplied by 0.5 for the best hawk, up to 1.5 for the worst
        elitism         if no hawk holds the best value, the worst becomes the best point

    Departures: every formula is reconstructed from prose, and so is the choice of the first three as H-HHO.
    """

    step_factor: bool = True
    velocity: bool = True
    sine_energy: bool = True
    damping: bool = False
    fitness_switch: bool = False
    elitism: bool = False
    b: float = 2.0
    w: float = 0.5
    c1: float = 1.5
    c2: float = 1.5

    least_population = 2
    caveat = "is a reconstruction"

    def phases(self) -> tuple[Phase, ...]:
        return Phase(self.ask, self.tell, self.size), Phase(self.dive_again, self.land, self.size)

    def init(self, start: Population, ctx: Context) -> Any:
        return State(hho.at_rest(start), jnp.zeros_like(start.x), start)

    def ask(self, state: Any, ctx: Context) -> Proposal:
        return self.move(state, (self.b, self.w, self.c1, self.c2), ctx.elapsed, ctx)

    def move(self, state: State, coefficients: Any, s: Array, ctx: Context) -> Proposal:
        (x, f), (b, w, c1, c2), velocity = state.flock.hawks, coefficients, state.velocity
        escape, step = ctx.random.uniform(2, self.size, 1)
        energy = hho.random_energy(s, escape)
        if self.sine_energy:
            energy = jnp.full_like(escape, escaping_energy(s, self.damping))
        if self.fitness_switch:
            energy = energy * (0.5 + ranks(f)[:, None].astype(x.dtype) / (self.size - 1))
        if self.step_factor:
            step = b * (step - 0.5) * cos_turns(s**2 / 4)
        y, dive, besieging, diving = hho.moves(x, *materialize((energy, step)), ctx)
        if self.velocity:
            own, social = ctx.random.uniform(2, *x.shape)
            limit = 0.2 * (ctx.high - ctx.low)
            pulled = w * velocity + c1 * own * (state.own_best.x - x) + c2 * social * (ctx.best - x)
            velocity = materialize(jnp.where(besieging[:, None], jnp.clip(pulled, -limit, limit), velocity))
            y = jnp.where(besieging[:, None], y + velocity, y)
        return Proposal(y, State(hho.State(state.flock.hawks, dive, diving), velocity, state.own_best))

    def tell(self, state: Any, trial: Population, ctx: Context) -> Any:
        return state._replace(flock=hho.after_moves(state.flock, trial))

    def dive_again(self, state: Any, ctx: Context) -> Proposal:
        return Proposal(hho.second_dives(state.flock, ctx), state, state.flock.diving)

    def land(self, state: Any, trial: Population, ctx: Context) -> Any:
        hawks, velocity = keep_better(state.flock.hawks, trial), state.velocity
        if self.elitism:
            lost = (jnp.arange(self.size, dtype=jnp.int32) == argmin(-hawks.f)) & (hawks.f.min() > ctx.best_value)
            hawks = choose(lost, Population(ctx.best[None], ctx.best_value), hawks)
            velocity = jnp.where(lost[:, None], 0, velocity)
        return State(state.flock._replace(hawks=hawks), velocity, keep_better(state.own_best, hawks))
