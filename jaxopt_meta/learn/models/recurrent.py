"""LSTM, BiLSTM and GRU. A row is (steps, values): one step of all its values, or one value at each step."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxopt_meta.learn.models.convolution import convolve
from jaxopt_meta.learn.models.network import Network, Weight, Weights, dense, product
from jaxopt_meta.runtime.compilation import materialize

State = tuple[Array, ...]  # the output comes first; empty before the only step
Cell = Callable[[Weights, State], State]  # from the (rows, units) input of each gate


def sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)  # XLA's tanh is faster than its logistic function


class Recurrent(Network):
    """One layer, read at its last step. With `filters`, a convolution along the steps comes before it.

    A single step starts from a zero state, so the weights that would act on that state are left out.
    """

    gates: ClassVar[tuple[str, ...]]
    memories: ClassVar[int] = 1

    @staticmethod
    def cell(total: Weights, state: State) -> State:
        raise NotImplementedError

    def given(self, weights: Weights, values: Array) -> tuple[Weights, Weights]:
        """What the (..., 1 + values) inputs give each gate, and the matrices by which the last output adds to that."""
        own = {gate: product(values, weights[gate]) for gate in self.gates if gate in weights}
        return own, {gate: weights.get(f"{gate}_recurrent") for gate in self.gates}

    @property
    def reuse(self) -> int:
        return self.inputs[0]

    def hidden_layout(self) -> dict[str, Weight]:
        """The first row of a gate's weights is its bias."""
        (steps, values), sides, units = self.inputs, self.sides, self.units
        layout = dense("convolution", (3, values), self.filters) if self.filters else {}
        values, outputs = self.filters or values, len(self.gates) * units
        for gate in self.gates:
            if steps > 1:
                layout[f"{gate}_recurrent"] = Weight((units, sides, units), math.sqrt(6 / (units + outputs)))
            if steps > 1 or gate != "forget":
                layout[gate] = Weight((1 + values, sides, units), math.sqrt(6 / (values + outputs)))
        return layout

    def hidden(self, weights: Weights, x: Array) -> Array:
        x = convolve(weights, "convolution", x) if self.filters else x
        sequence = jnp.pad(x.swapaxes(0, 1), [(0, 0), (0, 0), (1, 0)], constant_values=1)  # (steps, rows, 1 + values)
        own = {name: array for name, array in weights.items() if name.startswith(self.gates)}
        if len(sequence) == 1:  # the sides are then one wide layer
            wide = {name: array.reshape(len(array), -1) for name, array in own.items()}
            return self.cell(self.given(wide, sequence[0])[0], ())[0]
        last = [
            _recur(self.cell, self.memories, *self.given({name: w[:, side] for name, w in own.items()}, steps))
            for side, steps in enumerate([sequence, sequence[::-1]][: self.sides])
        ]
        return jnp.hstack(last)


@jax.custom_vjp
def _times(x: Array, matrix: Array, turned: Array) -> Array:
    """x @ matrix, for a constant matrix. Its gradient reads a transposed copy, which is a third faster on a CPU."""
    return x @ matrix


_times.defvjp(lambda x, matrix, turned: (x @ matrix, turned), lambda turned, gradient: (gradient @ turned, None, None))


def _scan(cell: Cell, memories: int, given: Weights, matrices: Weights) -> tuple[Array, Array]:
    """The last output, and the one before each step."""

    def step(state: State, own: Weights) -> tuple[State, Array]:
        fed_back = {gate: own[gate] + _times(state[0], matrix, turned[gate]) for gate, matrix in matrices.items()}
        return cell(own | fed_back, state), state[0]

    turned = materialize({gate: matrix.T for gate, matrix in matrices.items()})
    state, before = jax.lax.scan(step, (jnp.zeros_like(given["candidate"][0]),) * memories, given)
    return state[0], before


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _recur(cell: Cell, memories: int, given: Weights, matrices: Weights) -> Array:
    """The last output. A matrix's gradient is one product over all steps, where JAX would add one up at each."""
    return _scan(cell, memories, given, matrices)[0]


def _forwards(cell: Cell, memories: int, given: Weights, matrices: Weights) -> tuple[Array, Any]:
    last, pull, before = jax.vjp(partial(_scan, cell, memories, matrices=matrices), given, has_aux=True)
    return last, (pull, before, dict.fromkeys(matrices))


def _backwards(cell: Cell, memories: int, kept: Any, gradient: Array) -> tuple[Weights, Weights]:
    pull, before, gates = kept
    (given,) = pull(gradient)
    before = before.reshape(-1, before.shape[-1])
    return given, {gate: before.T @ given[gate].reshape(before.shape) for gate in gates}


_recur.defvjp(_forwards, _backwards)


class LSTM(Recurrent):
    """The forget gate's bias is offset by 1, so that it starts open."""

    gates = ("input", "forget", "candidate", "exit")
    memories = 2

    @staticmethod
    def cell(total: Weights, state: State) -> State:
        memory = sigmoid(total["input"]) * nn.tanh(total["candidate"])
        if state:
            memory += sigmoid(total["forget"] + 1) * state[1]
        return sigmoid(total["exit"]) * nn.tanh(memory), memory


class BiLSTM(LSTM):
    """Two LSTMs, of which the second reads backwards."""

    sides = 2


class GRU(Recurrent):
    """With the reset gate applied after the recurrent product, as in cuDNN and PyTorch."""

    gates = ("reset", "update", "candidate")

    def hidden_layout(self) -> dict[str, Weight]:
        return super().hidden_layout() | {"candidate_recurrent_bias": Weight((1, 1, self.units))}

    def given(self, weights: Weights, values: Array) -> tuple[Weights, Weights]:
        own, matrices = super().given(weights, values)
        own["fed_back"] = jnp.broadcast_to(weights["candidate_recurrent_bias"][0], own["candidate"].shape)
        matrices["fed_back"] = matrices.pop("candidate")
        return own, matrices

    @staticmethod
    def cell(total: Weights, state: State) -> State:
        update = sigmoid(total["update"])
        candidate = nn.tanh(total["candidate"] + sigmoid(total["reset"]) * total["fed_back"])
        return ((1 - update) * candidate + (update * state[0] if state else 0),)
