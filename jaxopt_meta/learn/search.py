"""One search for settings or a subset, by any optimizer, through the same loop as the benchmarks."""

import dataclasses
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from jaxopt_meta.core.budget import Budget
from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.errors import InvalidValueError, whole_number
from jaxopt_meta.learn import spaces
from jaxopt_meta.optimizers.registry import resolve
from jaxopt_meta.study.minimize import AskTell


@dataclass(frozen=True)
class Searcher:
    """An optimizer and its budget."""

    optimizer: str | Optimizer
    evaluations: int | None
    population: int | None = None
    iterations: int | None = None  # the budget instead, as papers give it
    name: str = ""  # in the tables, if not the optimizer's own
    space: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # dimensions that differ for this one

    def __post_init__(self) -> None:
        Budget(self.evaluations, self.iterations)
        resolve(self.optimizer, self.population)

    @property
    def label(self) -> str:
        return self.name or resolve(self.optimizer)[0]

    def divided(self, share: float) -> tuple[Self, Self]:
        """For two searches in a row. Evaluations are shared out, and iterations are given to each."""
        if not self.evaluations:
            return self, self
        first = max(self.sized(1).size, round(share * self.evaluations))
        if 2 * first > self.evaluations:
            raise InvalidValueError(
                f"{self.evaluations} evaluations are too few for two searches. Give at least {2 * first}."
            )
        return dataclasses.replace(self, evaluations=first), dataclasses.replace(
            self, evaluations=self.evaluations - first
        )

    def sized(self, dim: int) -> Optimizer:
        """Unless it was given one, with a population that leaves about as many iterations, up to its usual size."""
        optimizer = resolve(self.optimizer, self.population)[1]
        if optimizer.population or not self.evaluations:
            return optimizer
        usual = optimizer.for_dim(dim)
        wanted = max(4, round(math.sqrt(self.evaluations * usual.size / usual.cost)))
        for size in range(min(wanted, self.evaluations), usual.size):
            try:
                return dataclasses.replace(optimizer, population=size)
            except ValueError:
                continue  # too few for its groups or its operators
        return optimizer


class Objective(NamedTuple):
    bounds: Any  # pairs, or a named space
    decode: Callable[[Any], Any]  # the points that were asked -> candidates
    key: Callable[[Any], str]  # equal for candidates that must score alike
    costs: Callable[[list[Any]], Iterable[tuple[int, float]]]  # distinct candidates -> places and costs, in any order


def settings_objective(space: Mapping[str, Any], costs: Any) -> Objective:
    fixed = {name: spaces.values_of(dimension)[0] for name, dimension in space.items()}

    return Objective(
        spaces.free(dict(space)), lambda points: [fixed | point for point in points], _encode_settings_key, costs
    )


def _encode_settings_key(settings: dict[str, Any]) -> str:
    """Return a candidate's key in costs/. A linear kernel has no gamma."""
    if settings.get("kernel") == "linear":
        settings = settings | {"gamma": None}
    return json.dumps(list(spaces.sort_settings(settings).values()))


class Found(NamedTuple):
    candidate: Any
    history: np.ndarray  # the lowest cost so far, after each evaluation


def search(
    objective: Objective,
    searcher: Searcher,
    seed: int,
    known: MutableMapping[str, float],
    progress: Callable[[float], None] = lambda share: None,
) -> Found:
    """Costs come from `known` where they can, and new ones are put there. So a search that is repeated resumes."""
    budget: dict[str, Any] = {"evaluations": searcher.evaluations, "iterations": searcher.iterations}
    optimizer, dim = searcher.sized(len(objective.bounds)), len(objective.bounds)
    loop = AskTell(objective.bounds, optimizer=optimizer, seed=whole_number("seed", seed, 0), **budget)
    expected = Budget(**budget).schedule(optimizer.for_dim(dim), dim).expected
    best, lowest, told = None, math.inf, list[float]()
    while not loop.done:
        candidates = objective.decode(loop.ask())
        keys = list(map(objective.key, candidates))
        for done in _score(objective, dict(zip(keys, candidates, strict=True)), known):
            progress(min(1, (len(told) + done) / expected))
        costs = [known[key] for key in keys]
        if min(costs) < lowest:
            best, lowest = candidates[int(np.argmin(costs))], min(costs)
        told += costs
        loop.tell(costs)
    if best is None:
        raise InvalidValueError("Every candidate diverged. Search lower learning rates.")
    return Found(best, np.minimum.accumulate(told))


def _score(objective: Objective, candidates: dict[str, Any], known: MutableMapping[str, float]) -> Iterator[int]:
    new = [key for key in candidates if key not in known]
    for done, (place, cost) in enumerate(objective.costs([candidates[key] for key in new]) if new else (), 1):
        known[new[place]] = float(cost)
        yield done
