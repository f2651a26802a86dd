"""k-nearest neighbours, which computes a subset's distances once for all of a task's fits."""

from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxopt_meta.learn.classifiers.calls import as_one_kernel, at, fine_rung, over, score_each
from jaxopt_meta.learn.classifiers.gram import Table, gram, squares
from jaxopt_meta.learn.classifiers.task import Answers, Task
from jaxopt_meta.learn.padding import padded
from jaxopt_meta.numerics.indexing import take
from jaxopt_meta.runtime import devices

_MOST_STREAMED = 32  # `_stream` has code for each of the k places, which takes time to compile
_MOST_CACHED = 2048  # rows, whose products with each other stay in a CPU's cache


class Neighbours:
    """scikit-learn's KNeighborsClassifier, for many subsets of a task's columns.

    Rows that tie for the last places share those votes, where scikit-learn picks some by their order. Distances come
    from float32 products, which cannot rank rows that are within about 1/2000 of their own length from the query.
    """

    def __init__(self, task: Task, k: int = 5) -> None:
        if k < 1:
            raise ValueError(f"k must be at least 1, not {k}.")
        order, places = _line_up(task.queries, len(task.y))
        self._task, self._table = task, Table(task.x, order)
        # Each fit classifies a window of neighbouring rows, which is several times faster than gathering its queries.
        width = fine_rung(int(np.ptp(places, axis=1).max()) + 1)
        starts = np.minimum(places.min(axis=1), self._table.rows - width).astype(np.int32)
        self._places = places - starts[:, None]  # (fits, m), in the window
        counts = task.counts.astype(int)
        ends = (counts @ (task.y[:, None] < np.arange(task.classes + 1))).astype(np.int32)  # (fits, classes + 1)
        length = max(self._table.rows, fine_rung(int(ends.max())))
        moved = np.unique(order, return_index=True)[1].astype(np.int32)  # where each row went
        by_class = np.argsort(task.y, kind="stable")
        training = np.stack([padded(moved[by_class].repeat(own[by_class]), length) for own in counts])
        self._shared = self._table.values, *jax.device_put((training, ends, starts))
        # Where fits share few queries, each can multiply its own window, and no matrix of all pairs is made.
        rows = self._table.rows
        self._apart = devices.on_cpu() and rows > _MOST_CACHED and len(starts) * width <= 2 * rows
        self._setting = min(k, length), width, self._apart
        self._floats = 2 * self._table.rows**2 + 4 * training.size * width

    def __call__(self, masks: np.ndarray) -> Answers:
        """Classify by the weighted votes, the lowest class winning a tie. The evidence is log(votes + 0.5)."""
        masks, fits = self._table.check(masks), np.arange(len(self._places))[:, None]
        votes = np.empty((len(masks), *self._places.shape, self._task.classes), np.float32)
        subsets = (self._table.choose(mask, tight=self._apart) for mask in masks)
        for subset, (own,) in enumerate(score_each(_votes, self._setting, self._shared, subsets, self._floats)):
            votes[subset] = own[fits, :, self._places]
        votes *= self._task.class_weights
        return Answers(votes.argmax(axis=-1), np.log(votes + 0.5), np.zeros(len(masks), np.int32))


def _line_up(queries: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """An order of the rows with each fit's queries side by side, unless that repeats many, and the queries' places."""
    order = np.concatenate([queries.ravel(), np.setdiff1d(np.arange(rows), queries)])
    if len(order) > rows + rows // 16:
        return np.arange(rows), queries
    return order, np.arange(queries.size).reshape(queries.shape)


def _votes(setting: tuple[int, int, bool], shared: tuple[Array, ...], blocks: Array, size: Array) -> tuple[Array]:
    """The (fits, classes, width) votes on one subset."""
    (k, width, apart), (values, *fits) = setting, shared
    products = None if apart else gram(values, blocks, size)
    norms = squares(values, blocks, size) if products is None else jnp.diagonal(products)
    streamed = devices.on_cpu() and k <= _MOST_STREAMED
    tally = partial(as_one_kernel, partial(_stream, k, width)) if streamed else partial(_select, k, width)

    def fit(rows: Array, ends: Array, start: Array) -> Array:
        halves = jnp.where(jnp.arange(len(rows)) < ends[-1], take(norms, rows) / 2, jnp.inf)
        if products is None:
            return tally(gram(values, blocks, size, start, width).ravel(), rows * width, halves, ends)
        return tally(products.ravel(), rows * len(products) + start, halves, ends)

    nearer, tied = jnp.unstack(over(fit, *fits), axis=2)
    return (nearer + tied * (k - nearer.sum(1, keepdims=True)) / jnp.maximum(tied.sum(1, keepdims=True), 1),)


def _distances(width: int, products: Array, offset: Array, half: Array) -> Array:
    """|row - query|^2 / 2 for a window of queries, less a term that is the same for all rows."""
    return half - jax.lax.dynamic_slice_in_dim(products, offset, width, allow_negative_indices=False)


def _select(k: int, width: int, products: Array, offsets: Array, halves: Array, ends: Array) -> Array:
    """(classes, 2, width): how many training rows are nearer than a query's k-th nearest, and how many are as near.

    Each training row has an offset into the flat products, and half its norm. Class c has ends[c] to ends[c + 1].
    """
    places = jnp.arange(len(offsets))
    members = (ends[:-1, None] <= places) & (places < ends[1:, None])  # (classes, length)
    distances = jax.vmap(partial(_distances, width, products))(offsets, halves).T  # (width, length)
    last = -jax.lax.top_k(-distances, k)[0].min(axis=1, keepdims=True)
    tests = jnp.stack([distances < last, distances == last])
    return jnp.einsum("cl,twl->ctw", members.astype(jnp.float32), tests.astype(jnp.float32), precision="highest")


def _stream(k: int, width: int, products: Array, offsets: Array, halves: Array, ends: Array) -> Array:
    """`_select` for a CPU, which takes one training row at a time past all the queries."""

    def distances(i: Array) -> Array:
        return _distances(width, products, at(offsets, i), at(halves, i))

    def insert(i: Array, nearest: list[Array]) -> list[Array]:
        for new in distances(2 * i), distances(2 * i + 1):  # two a step, which halves XLA's copying of the list
            nearest = [jnp.minimum(nearest[0], new)] + [jnp.clip(new, *pair) for pair in pairwise(nearest)]
        return nearest

    def count(i: Array, totals: tuple[Array, Array]) -> tuple[Array, Array]:
        new = distances(i)
        return totals[0] + (new < last), totals[1] + (new == last)

    last = jax.lax.fori_loop(0, (ends[-1] + 1) // 2, insert, [jnp.full(width, jnp.inf)] * k)[-1]
    zeros, spans = (jnp.zeros(width, jnp.int32),) * 2, (ends[:-1], ends[1:])
    return jax.lax.map(lambda span: jnp.stack(jax.lax.fori_loop(span[0], span[1], count, zeros)), spans)
