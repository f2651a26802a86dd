import dataclasses
import math
from functools import partial
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Phase, Population, Proposal
from jaxopt_meta.core.stages import compile_restart
from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.numerics.fastmath import elementwise
from jaxopt_meta.numerics.indexing import ranks, take

_HALF_SIDE = 100.0  # the search runs in a cube of CEC's size, so that the thresholds mean what they do there
_MARGIN = 0.05 * _HALF_SIDE
_LARGEST_DIM = 1000
_TYPICAL_GENERATIONS_PER_DIM = 20  # before a restart
_MAX_DOUBLINGS = 28  # one more makes a single generation exceed the largest budget
_dot = partial(jnp.matmul, precision="highest")


class State(NamedTuple):
    mean: Array
    sigma: Array
    covariance: Array
    axes: Array  # Q
    lengths: Array  # d
    sigma_path: Array
    covariance_path: Array
    generation: Array
    window: Array  # the best values of the last generations
    # Of the batch that is out:
    z: Array  # the normal draws
    y: Array  # the steps
    waiting: Array


class CMAES(Optimizer):
    """CMA-ES with active covariance updates and IPOP restarts.

    Hansen, arXiv 1604.00772, and Auger and Hansen (2005), IEEE CEC; follows the tutorial, with pycma 4.4's bound
    handling and thresholds.

    It samples m + sigma N(0, C), moves m to the weighted mean of the better half, and adapts C and sigma from the
    ranking and two evolution paths. Samples are folded into the box only to be evaluated. When the values, the steps or
    the conditioning show convergence, it restarts from a random mean with twice the population, up to `doublings`
    times.

    Departures: one uniform population is evaluated first, and its first point (x0, if given) is the first mean.
    pycma's stagnation and principal-axis tests are left out, and its tolerances on the values are relative, so that the
    objective's units do not matter. Only with `cholesky=true`, which is faster, C's triangular factor stands in for its
    symmetric root, and that factor's diagonal for its eigenvalues.
    """

    sigma: float = 0.3  # at the start, as a share of the box's side
    doublings: int = 6
    cholesky: bool = False
    _restarts: int = 0

    population_rule = "4+3*ln(dim)"
    least_population = 4
    positives = ("sigma",)

    def check(self) -> None:
        if self.doublings > _MAX_DOUBLINGS:
            raise InvalidValueError(f"CMAES's doublings must be at most {_MAX_DOUBLINGS}, not {self.doublings}.")

    def for_dim(self, dim: int) -> Self:
        if dim > _LARGEST_DIM:
            raise InvalidValueError(
                f"cmaes decomposes a dim x dim matrix every generation, so it takes dim up to {_LARGEST_DIM:,}, "
                f"not {dim:,}. Choose another optimizer, such as de."
            )
        return dataclasses.replace(self, population=self.population or 4 + int(3 * math.log(dim)))

    @property
    def staged(self) -> bool:
        return True

    @property
    def widest(self) -> int:
        return self.size * 2**self.doublings

    @property
    def footprint(self) -> int:
        return self.size + max(self.size, self.widest // 8)

    @property
    def _samples(self) -> int:  # lambda
        return self.size * 2**self._restarts

    def successor(self) -> Self:
        return dataclasses.replace(self, _restarts=min(self._restarts + 1, self.doublings))

    def list_stages(self, dim: int, evaluations: int) -> list[Self]:
        stages = [self]
        while len(stages) <= self.doublings:
            evaluations -= _TYPICAL_GENERATIONS_PER_DIM * dim * stages[-1]._samples
            if evaluations <= 0:
                break
            stages.append(stages[-1].successor())
        return stages

    def phases(self) -> tuple[Phase, ...]:
        return (Phase(self.ask, self.tell, self._samples),)

    def init(self, start: Population, ctx: Context) -> State:
        return self._fresh(ctx.in_unit_cube(start.x[0]))

    @compile_restart(lambda ctx: ctx.random.numpy().random(len(ctx.low)))
    def restart(self, state: State, ctx: Context, unit_mean: Array) -> State:
        return self._fresh(unit_mean.astype(state.mean.dtype))

    def _fresh(self, unit: Array) -> State:
        dim, dtype = len(unit), unit.dtype
        zeros, identity = jnp.zeros(dim, dtype), jnp.eye(dim, dtype=dtype)
        window = jnp.zeros(10 + math.ceil(30 * dim / self._samples), dtype)
        mean, sigma, z = (
            _HALF_SIDE * (2 * unit - 1),
            jnp.asarray(2 * _HALF_SIDE * self.sigma, dtype),
            jnp.zeros((self._samples, dim), dtype),
        )
        return State(mean, sigma, identity, identity, zeros + 1, zeros, zeros, zeros[0], window, z, z, zeros[0] > 0)

    def ask(self, state: State, ctx: Context) -> Proposal:
        z = ctx.random.normal(*state.z.shape)
        y = _dot(z * state.lengths, state.axes.T)
        x = elementwise(_fold, state.mean + state.sigma * y)
        return Proposal(
            (ctx.low + ctx.high) / 2 + x * ((ctx.high - ctx.low) / (2 * _HALF_SIDE)), state._replace(z=z, y=y)
        )

    def members(self, state: State, ctx: Context) -> Any:
        """The last samples before they were folded. There are none at the start."""
        return ctx.in_box((state.mean + state.sigma * state.y) / (2 * _HALF_SIDE) + 0.5) if state.generation else None

    def tell(self, state: State, trial: Population, ctx: Context) -> State:
        z, y, (samples, dim) = state.z, state.y, state.z.shape
        by_rank, mu, c_s, d_s, c_c, c_1, c_m = _constants(dim, samples)
        weights = take(jnp.asarray(by_rank, z.dtype), ranks(trial.f))
        z_w = (jnp.maximum(weights, 0)[:, None] * z).sum(0)
        y_w, generation = (state.axes * (state.lengths * z_w)).sum(1), state.generation + 1

        whitened = z_w if self.cholesky else (state.axes * z_w).sum(1)
        sigma_path = (1 - c_s) * state.sigma_path + math.sqrt(c_s * (2 - c_s) * mu) * whitened
        travelled = (sigma_path**2).sum()
        steady = (travelled / (dim * (1 - (1 - c_s) ** (2 * generation))) < 2 + 4 / (dim + 1)).astype(z.dtype)  # h
        path = (1 - c_c) * state.covariance_path + steady * math.sqrt(c_c * (2 - c_c) * mu) * y_w
        active = jnp.where(weights >= 0, weights, weights * dim / (z**2).sum(1))
        kept = 1 + c_1 * (1 - steady) * c_c * (2 - c_c) - c_1 - c_m * float(by_rank.sum())
        covariance = kept * state.covariance + c_1 * jnp.outer(path, path) + c_m * _dot(y.T * active, y)
        covariance = (covariance + covariance.T) / 2
        expected = math.sqrt(dim) * (1 - 1 / (4 * dim) + 1 / (21 * dim**2))  # chi
        sigma = state.sigma * jnp.exp(jnp.minimum(1, c_s / d_s * (jnp.sqrt(travelled) / expected - 1)))

        # The identity decomposes at once, so runs that are waiting or have finished cost little.
        sound = jnp.isfinite(covariance).all() & ~state.waiting & (ctx.spent < ctx.budget)
        axes, lengths = self._decompose(jnp.where(sound, covariance, jnp.eye(dim, dtype=z.dtype)))
        window = jnp.append(state.window[1:], trial.f.min())
        mean = state.mean + state.sigma * y_w
        state = State(mean, sigma, covariance, axes, lengths, sigma_path, path, generation, window, z, y, state.waiting)
        return state._replace(waiting=~sound | self._converged(state, trial.f))

    def _decompose(self, covariance: Array) -> tuple[Array, Array]:
        """Q and d, with C = Q diag(d^2) Q^T."""
        if self.cholesky:
            factor = jnp.linalg.cholesky(covariance, symmetrize_input=False)
            return factor / jnp.diag(factor), jnp.diag(factor)
        squares, axes = jnp.linalg.eigh(covariance, symmetrize_input=False)
        return axes, jnp.sqrt(jnp.maximum(squares, jnp.finfo(squares.dtype).tiny))

    def _converged(self, state: State, values: Array) -> Array:
        window, (samples, dim) = state.window, state.z.shape
        steps = state.sigma * jnp.sqrt(jnp.diag(state.covariance))
        magnitude = jnp.abs(window.min())  # the tolerances equal pycma's absolute ones at a value of 100
        spread = jnp.maximum(window.max(), values.max()) - window.min()
        flat = (jnp.ptp(window) <= 1e-14 * magnitude) | (spread <= 1e-13 * magnitude)
        return (
            (flat & (state.generation >= len(window)))
            | ((steps < 1e-11) & (jnp.abs(state.sigma * state.covariance_path) < 1e-11)).all()
            | ~(state.lengths.max() <= 1e7 * state.lengths.min())
            | ~(steps <= 1000 * 2 * _HALF_SIDE * self.sigma).all()
            | (state.mean + 0.2 * steps == state.mean).any()
            | (state.generation >= 100 + 150 * (dim + 3) ** 2 / math.sqrt(samples))
        )


def _constants(dim: int, samples: int) -> tuple[np.ndarray, float, float, float, float, float, float]:
    """The weights by rank, the effective number of parents, and the learning rates."""
    raw = math.log((samples + 1) / 2) - np.log(np.arange(1, samples + 1))
    good, bad = raw[: samples // 2], raw[samples // 2 :]
    mu, mu_bad = (float(part.sum() ** 2 / (part**2).sum()) for part in (good, bad))
    c_s = (mu + 2) / (dim + mu + 5)
    d_s = 1 + c_s + 2 * max(0, math.sqrt((mu - 1) / (dim + 1)) - 1)
    c_c = (4 + mu / dim) / (dim + 4 + 2 * mu / dim)
    c_1 = 2 / ((dim + 1.3) ** 2 + mu)
    c_m = min(1 - c_1, 2 * (0.25 + mu + 1 / mu - 2) / ((dim + 2) ** 2 + mu))
    negative = min(1 + c_1 / c_m, 1 + 2 * mu_bad / (mu + 2), (1 - c_1 - c_m) / (dim * c_m))
    return np.concatenate([good / good.sum(), -negative * bad / bad.sum()]), mu, c_s, d_s, c_c, c_1, c_m


def _fold(x: Array) -> Array:
    """Mirror x into the cube widened by a margin, and bend the margins onto the cube's faces."""
    reach = _HALF_SIDE + _MARGIN
    laps = jnp.rint(x / (2 * reach))
    x = (x - 2 * reach * laps) * (1 - 2 * jnp.abs(laps - 2 * jnp.rint(laps / 2)))
    bent = _HALF_SIDE - (jnp.abs(x) - reach) ** 2 / (4 * _MARGIN)
    return jnp.where(jnp.abs(x) > _HALF_SIDE - _MARGIN, jnp.where(x < 0, -bent, bent), x)
