"""The compiled training loop: some epochs of one candidate, or of several side by side.

Only the padded network and the solvers on offer shape the program. A batch of any size is summed from tiles of a fixed
number of rows, so the batch size, the epochs, the rate, the dropout and the choice of solver are plain arguments.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxopt_meta.learn.models.network import Network, Weights
from jaxopt_meta.numerics.random import mix
from jaxopt_meta.runtime.compilation import jit_with_options, materialize

TILE = 32
SOLVERS: dict[str, Callable[[Any], optax.GradientTransformation]] = {
    "adam": optax.adam,
    "sgd": partial(optax.sgd, momentum=0.9),
    "rmsprop": partial(optax.rmsprop, eps=1e-7, eps_in_sqrt=False),
}


class Rows(NamedTuple):
    """The training rows, then the validation rows, then padding."""

    x: Any  # (capacity, *inputs)
    targets: Any  # (capacity, classes), one-hot times the class's weight
    training: Any
    validation: Any


class Shuffles(NamedTuple):
    """The random draws of a block of epochs, which all candidates share."""

    orders: Any  # (epochs, capacity), the training rows as each epoch takes them
    keys: Any  # (epochs,) uint32


class Knobs(NamedTuple):
    rate: Any
    dropout: Any
    batch: Any
    solver: Any  # its place among those on offer
    first: Any  # the epochs of the block to make
    last: Any


class State(NamedTuple):
    weights: Weights
    moments: tuple[Any, ...]  # of each solver on offer


def shuffled(seed: int, count: int, room: int, first: int, block: int) -> Shuffles:
    """For `block` epochs from the `first`, of `count` training rows."""
    orders, keys = np.zeros((block, room), np.int32), np.zeros(block, np.uint32)
    for number in range(block):
        rng = np.random.default_rng([seed, 1 + first + number])
        orders[number, :count], keys[number] = rng.permutation(count), rng.integers(2**32)
    return jax.device_put(Shuffles(orders, keys))


def start(network: Network, weights: Weights, solvers: tuple[str, ...]) -> State:
    """On the host. All three solvers start from zeros."""
    return State(weights, jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), _moments(network, solvers)))


@cache
def _moments(network: Network, solvers: tuple[str, ...]) -> Any:
    shapes = {name: jax.ShapeDtypeStruct(weight.shape, np.float32) for name, weight in network.layout().items()}
    return tuple(jax.eval_shape(SOLVERS[solver](0.0).init, shapes) for solver in solvers)


def uniform(key: Array, places: Array, sides: int, units: int) -> Array:
    """(rows, sides x units) draws that depend only on the key, a row's place in its epoch, and the unit's number."""
    own = mix(jnp.arange(units, dtype=jnp.uint32) * 2 + jnp.arange(sides, dtype=jnp.uint32)[:, None] + 1).ravel()
    row, own = materialize((mix(key + places.astype(jnp.uint32)), own))
    return (mix(row[:, None] ^ own) >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24


@jit_with_options(static=("network", "solvers"), donate=("state",))
def train(
    network: Network, solvers: tuple[str, ...], state: State, knobs: Knobs, rows: Rows, shuffles: Shuffles
) -> tuple[State, Array]:
    """The state after the epochs, and the (epochs, capacity, classes) logits of the validation rows after each.

    The state and the knobs may have a first axis of candidates.
    """
    one = partial(_train, network, solvers, rows, shuffles)
    with jax.default_matmul_precision("float32"):
        return (jax.vmap(one) if knobs.batch.ndim else one)(state, knobs)


def _train(
    network: Network, solvers: tuple[str, ...], rows: Rows, shuffles: Shuffles, state: State, knobs: Knobs
) -> tuple[State, Array]:
    offsets = jnp.arange(TILE)

    def loss(weights: Weights, x: Array, targets: Array, kept: Array) -> Array:
        return optax.softmax_cross_entropy(network.apply({"params": weights}, x, kept), targets).sum()

    def update(solver: str, _: Array, carry: tuple[Weights, Any, Weights]) -> tuple[Weights, Any, Weights]:
        weights, moments, gradient = carry
        steps, moments = SOLVERS[solver](knobs.rate).update(gradient, moments)
        return optax.apply_updates(weights, steps), moments, gradient

    def epoch(number: Array, carry: tuple[State, Weights, Array]) -> tuple[State, Weights, Array]:
        def tile(carry: tuple[Array, State, Weights]) -> tuple[Array, State, Weights]:
            place, state, gradient = carry
            begin = place - place % knobs.batch
            end, places = jnp.minimum(begin + knobs.batch, rows.training), place + offsets
            taken = shuffles.orders[number, jnp.minimum(places, end - 1)]
            targets = rows.targets[taken] * ((places < end) / (end - begin))[:, None]
            draws = uniform(shuffles.keys[number], places, network.sides, network.units)
            kept = jnp.where(draws < knobs.dropout, 0, 1 / (1 - knobs.dropout))
            part = jax.grad(loss)(state.weights, *materialize((rows.x[taken], targets, kept)))
            gradient = jax.tree.map(lambda new, old: new + jnp.where(place == begin, 0, old), part, gradient)
            weights, moments = state.weights, list(state.moments)
            for at, solver in enumerate(solvers):
                turns = ((place + TILE >= end) & (knobs.solver == at)).astype(
                    int
                )  # unlike `cond`, a loop copies nothing
                own = weights, moments[at], gradient
                weights, moments[at], gradient = jax.lax.fori_loop(0, turns, partial(update, solver), own)
            return jnp.minimum(place + TILE, end), State(weights, tuple(moments)), gradient

        def validate(part: Array, logits: Array) -> Array:
            x = rows.x.at[rows.training + part * TILE + offsets].get(mode="clip")
            own = jnp.asarray(network.apply({"params": state.weights}, x))
            return jax.lax.dynamic_update_slice(logits, own[None], (number, part * TILE, 0))

        state, gradient, logits = carry
        _, state, gradient = jax.lax.while_loop(lambda c: c[0] < rows.training, tile, (jnp.int32(0), state, gradient))
        return state, gradient, jax.lax.fori_loop(0, -(-rows.validation // TILE), validate, logits)

    gradient, logits = jax.tree.map(jnp.zeros_like, state.weights), jnp.zeros((len(shuffles.keys), *rows.targets.shape))
    state, _, logits = jax.lax.fori_loop(knobs.first, knobs.last, epoch, (state, gradient, logits))
    return state, logits
