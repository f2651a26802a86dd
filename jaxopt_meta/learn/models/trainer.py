"""Training many candidates on one table, doing no work twice.

With one seed, a shorter training is the beginning of a longer one. So candidates that differ only in their epochs share
one training, which is scored after every epoch and continued if a later candidate needs more.
"""

import functools
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn.models import epochs
from jaxopt_meta.learn.models.epochs import TILE, Knobs, Rows, Shuffles, State
from jaxopt_meta.learn.models.network import Network, Weights
from jaxopt_meta.learn.models.trained import TrainedNetwork
from jaxopt_meta.learn.padding import padded, rung
from jaxopt_meta.learn.parallel import as_they_end
from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.compilation import precision

BLOCK = 16  # epochs to a call, unless they are long; also the epochs of pre-training
_LONG_EPOCH = 2e8  # multiplications
_KEPT_BYTES = 2**28  # of trainings that can be continued
_LANES = (8, 32)  # candidates side by side on an accelerator

Judge = Callable[[np.ndarray], np.ndarray]  # (epochs, validation rows, classes) logits -> (epochs, ...)


class Settings(NamedTuple):
    """A candidate."""

    units: int = 100
    epochs: int = 100
    batch_size: int = 64
    learning_rate: float = 1e-3
    dropout: float = 0.0
    filters: int = 0
    solver: str = "adam"


@dataclass(eq=False)
class _Training:
    settings: Settings
    network: Network
    padded: Network
    goal: int = 0  # epochs
    state: State | None = None  # after as many epochs as there are scores
    scores: list[Any] = field(default_factory=list)


class Trainer:
    """Trains `network`, at each candidate's size, on (rows, ...) x and (rows, classes) targets.

    `given` holds starting weights that are not drawn, and `solvers` are those that candidates may choose.
    Without `validation` rows, only `fit` is of use. Trainers may share a cache of `epochs.shuffled`.
    """

    def __init__(
        self,
        network: Network,
        x: np.ndarray,
        targets: np.ndarray,
        seed: int,
        validation: np.ndarray | None = None,
        judge: Judge = lambda logits: logits,
        given: Weights | None = None,
        solvers: Sequence[str] = ("adam",),
        shuffled: Callable[..., Shuffles] | None = None,
    ) -> None:
        self._network, self._seed, self._judge, self._given = network, seed, judge, given or {}
        self.count, x = len(x), x if validation is None else np.concatenate([x, validation])
        self._solvers = tuple(solvers)
        self._held = len(x) - self.count
        # Small tables all get the same room, so that their splits share programs.
        room = rung(len(x), 1024 if x[0].size <= 4096 else 2 * TILE, 4)
        targets = padded(targets.astype(np.float32), room, network.classes)
        self._rows = jax.device_put(
            Rows(network.padded().shaped(x, room), targets, np.int32(self.count), np.int32(self._held))
        )
        self._trainings: dict[Settings, _Training] = {}
        self._kept: dict[_Training, int] = {}  # the bytes of idle states, the most recently used last
        self._kept_bytes = 0
        self._shuffles = functools.partial(shuffled or functools.lru_cache(64)(epochs.shuffled), seed, self.count, room)

    def scores(self, candidates: Sequence[Settings]) -> Iterator[tuple[int, Any]]:
        """Each candidate's place in the list, and what the judge makes of it, as they become known."""
        waiting: dict[_Training, list[int]] = {}
        for place, candidate in enumerate(candidates):
            waiting.setdefault(self._training(candidate), []).append(place)
        behind = [training for training in waiting if len(training.scores) < training.goal]
        ready = [training for training in waiting if len(training.scores) >= training.goal]
        for chunk in itertools.chain([ready], as_they_end(self._advance, self._chunks(behind))):
            for training in chunk:
                self._keep(training)
                yield from ((place, training.scores[candidates[place].epochs - 1]) for place in waiting[training])

    def fit(self, settings: Settings) -> TrainedNetwork:
        network = self._sized(settings)
        (training,) = self._advance(
            [_Training(settings, network, network.padded(), settings.epochs)], threading.Event()
        )
        assert training.state
        return TrainedNetwork(network, network.resize(training.state.weights))

    def _sized(self, settings: Settings) -> Network:
        return self._network.clone(units=settings.units, filters=settings.filters)

    def _training(self, candidate: Settings) -> _Training:
        key = candidate._replace(epochs=0, batch_size=min(candidate.batch_size, self.count))
        if key not in self._trainings:
            self._trainings[key] = _Training(key, own := self._sized(key), own.padded())
        training = self._trainings[key]
        training.goal = max(training.goal, candidate.epochs)
        self._kept_bytes -= self._kept.pop(training, 0)  # not to be forgotten while it is in use
        return training

    def _keep(self, training: _Training) -> None:
        """Its state, at the expense of those that have been idle longest."""
        self._kept[training] = sum(leaf.nbytes for leaf in jax.tree.leaves(training.state))
        self._kept_bytes += self._kept[training]
        while self._kept_bytes > _KEPT_BYTES:
            oldest = next(iter(self._kept))
            self._kept_bytes -= self._kept.pop(oldest)
            oldest.state = None

    def _chunks(self, trainings: list[_Training]) -> list[list[_Training]]:
        """Alone on a CPU, longest first, for a thread each. On an accelerator, as many of one program as fit."""
        trainings = sorted(trainings, key=lambda each: (len(each.scores) - each.goal) * each.padded.units)
        if devices.on_cpu():
            firsts = {
                each.padded: each for each in reversed(trainings)
            }.values()  # so that programs compile side by side
            return [[training] for training in dict.fromkeys([*reversed(firsts), *trainings])]
        chunks = []
        for network in dict.fromkeys(training.padded for training in trainings):
            alike = [training for training in trainings if training.padded == network]
            lanes = self._lanes(network, len(alike))
            chunks += [alike[at : at + lanes] for at in range(0, len(alike), lanes)]
        return chunks

    def _lanes(self, network: Network, wanted: int) -> int:
        """The candidates that one program trains side by side."""
        numbers = 8 * network.size + 24 * TILE * network.reuse * network.units + BLOCK * self._rows.targets.size
        fit = devices.Device.here().memory // (4 * 4 * numbers)  # in a quarter of the memory
        if not fit:
            raise InvalidValueError(
                f"A network of {network.size:,} weights does not fit in memory. Search fewer units."
            )
        return 1 if devices.on_cpu() else min(fit, _LANES[wanted > _LANES[0]])

    def _advance(self, chunk: list[_Training], abandoned: threading.Event) -> list[_Training]:
        network = chunk[0].padded
        block = BLOCK if network.size * network.reuse * self.count < _LONG_EPOCH else 1
        lanes = self._lanes(network, len(chunk))

        def side_by_side(values: list[Any]) -> Any:
            filled = values + values[-1:] * (lanes - len(values))
            return values[0] if lanes == 1 else jax.tree.map(lambda *leaves: np.stack(leaves), *filled)

        spans = [(len(each.scores) if each.state else 0, each.goal) for each in chunk]
        with precision("float32"):
            state = side_by_side([self._take_state(training) for training in chunk])
            for first in range(min(spans)[0] // block * block, max(each.goal for each in chunk), block):
                if abandoned.is_set():
                    return []
                own = np.clip(np.subtract(spans, first), 0, block)
                knobs = side_by_side([self._knobs(each.settings, *span) for each, span in zip(chunk, own, strict=True)])
                state, logits = epochs.train(
                    network, self._solvers, state, knobs, self._rows, self._shuffles(first, block)
                )
                by_lane = np.asarray(logits).reshape(lanes, *logits.shape[-3:])[:, :, : self._held]
                for training, made, (begin, end) in zip(chunk, by_lane, own, strict=False):
                    if begin < end:
                        training.scores[first + begin : first + end] = self._judge(made[begin:end].copy())
        state = jax.device_get(state) if lanes > 1 else state
        for lane, training in enumerate(chunk):
            training.state = (
                state if lanes == 1 else jax.tree.map(functools.partial(np.take, indices=lane, axis=0), state)
            )
        return chunk

    def _take_state(self, training: _Training) -> State:
        """The program takes over its memory."""
        state, training.state = training.state, None
        if state:
            return state
        weights = training.padded.resize(training.network.initial(self._seed) | self._given)
        weights = training.padded.pretrained(weights, self._rows, functools.partial(self._shuffles, 0, BLOCK))
        return epochs.start(training.padded, weights, self._solvers)

    def _knobs(self, settings: Settings, first: int, last: int) -> Knobs:
        whole = np.array([settings.batch_size, self._solvers.index(settings.solver), first, last], np.int32)
        return Knobs(np.float32(settings.learning_rate), np.float32(settings.dropout), *whole)
