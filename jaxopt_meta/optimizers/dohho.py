from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Population, Proposal
from jaxopt_meta.core.stages import exempt_from_freeze, keep_on_device
from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.optimizers import hhho
from jaxopt_meta.optimizers.operators import choose
from jaxopt_meta.optimizers.tpe import Parzen

_LOWEST, _HIGHEST = (0.5, 0.2, 0.5, 0.5), (4.0, 0.9, 2.5, 2.5)  # of b, w, c1 and c2
_LEAST_ITERATIONS = 4  # in a trial


class State(NamedTuple):
    inner: hhho.State
    trial: Array  # from 0
    began: Array  # the evaluations spent once this trial's first population was in; -1 before
    settings: Array  # (trials, 4 or 4 + dim) in the unit cube: b, w, c1, c2 and a starting point
    scores: Array  # (trials,)
    waiting: Array


class DOHHO(hhho.HHHO):
    """Dynamic Optuna H-HHO (DO-H-HHO).

    doi 10.1371/journal.pone.0353605. Neither its equations nor any authors' code are at hand.

    H-HHO with all six switches on, inside an outer loop. The budget is split over `trials` searches, or fewer if each
    would get under four populations. Optuna's TPE proposes b, w, c1 and c2 for each, after a third of them at random.
    A search starts from the best point so far and random points, and with `propose_start` from one that TPE proposes.
    With `outer_loop=False` it is one search with the given b, w, c1 and c2.

    Departures: the energy, the fitness switch and the whole outer loop are reconstructed from prose.
    """

    damping: bool = True
    fitness_switch: bool = True
    elitism: bool = True
    outer_loop: bool = True
    trials: int = 10
    propose_start: bool = False

    positives = ("trials",)

    def check(self) -> None:
        if self.outer_loop and any(getattr(self, name) != self.defaults()[name] for name in ("b", "w", "c1", "c2")):
            raise InvalidValueError(
                "DOHHO's outer loop chooses b, w, c1 and c2 itself. To set them, add outer_loop=false."
            )

    @property
    def staged(self) -> bool:
        return self.outer_loop

    def init(self, start: Population, ctx: Context) -> Any:
        inner = super().init(start, ctx)
        if not self.outer_loop:
            return inner
        settings = ctx.random.uniform(self.trials, 4 + self.propose_start * len(ctx.low))
        settings = settings.at[0, 4:].set(ctx.in_unit_cube(start.x[1])[: settings.shape[1] - 4])
        return State(inner, jnp.int32(0), ctx.spent, settings, jnp.zeros(self.trials, start.f.dtype), jnp.bool_(False))

    @keep_on_device("inner")
    def restart(self, state: Any, ctx: Context) -> State:
        trial, settings, scores = min(state.trial + 1, self.trials - 1), state.settings.copy(), state.scores.copy()
        scores[state.trial] = ctx.best_value
        if trial >= self.trials // 3:  # until then the random settings stand
            sampler = Parzen(settings[:trial], scores[:trial], ctx.random.numpy())
            settings[trial] = sampler.ask()
        return state._replace(trial=trial, began=-1, settings=settings, scores=scores, waiting=False)

    @exempt_from_freeze("inner")
    def ask(self, state: Any, ctx: Context) -> Proposal:
        if not self.outer_loop:
            return super().ask(state, ctx)
        setting, (lowest, highest) = state.settings[state.trial], jnp.array([_LOWEST, _HIGHEST], ctx.low.dtype)
        gone, span = ctx.spent - state.began, jnp.maximum(self._end(state, ctx) - state.began, 1)
        share = gone.astype(ctx.t.dtype) / span.astype(ctx.t.dtype)
        y, inner, _ = self.move(state.inner, lowest + setting[:4] * (highest - lowest), share, ctx)
        row = jnp.arange(self.size)[:, None]
        first = jnp.where(row == 0, ctx.best, ctx.in_box(ctx.random.uniform(*y.shape)))
        if self.propose_start:
            first = jnp.where(row == 1, ctx.in_box(setting[4:]), first)
        is_first = state.began < 0
        flock = inner.flock._replace(diving=inner.flock.diving & ~is_first)  # so `tell` keeps every row
        inner = inner._replace(flock=flock, velocity=jnp.where(is_first, 0, inner.velocity))
        return Proposal(jnp.where(is_first, first, y), state._replace(inner=inner))

    def tell(self, state: Any, trial: Population, ctx: Context) -> Any:
        if not self.outer_loop:
            return super().tell(state, trial, ctx)
        inner = super().tell(state.inner, trial, ctx)
        return state._replace(inner=inner, began=jnp.where(state.began < 0, ctx.spent, state.began))

    def dive_again(self, state: Any, ctx: Context) -> Proposal:
        return super().dive_again(state.inner if self.outer_loop else state, ctx)._replace(state=state)

    @exempt_from_freeze("inner")
    def land(self, state: Any, trial: Population, ctx: Context) -> Any:
        if not self.outer_loop:
            return super().land(state, trial, ctx)
        inner = super().land(state.inner, trial, ctx)
        own_best = choose(ctx.spent == state.began, inner.flock.hawks, inner.own_best)  # a trial's first population
        return state._replace(inner=inner._replace(own_best=own_best), waiting=ctx.spent >= self._end(state, ctx))

    def _end(self, state: State, ctx: Context) -> Array:
        """The evaluations at which this trial ends."""
        trials = jnp.clip(ctx.budget // (_LEAST_ITERATIONS * self.size), 1, self.trials)
        return jnp.where(state.trial + 1 >= trials, ctx.budget, ctx.budget // trials * (state.trial + 1))
