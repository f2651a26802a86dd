"""Descriptions of optimizers, read from their classes.

A class's docstring has its title, its source, its update and then any departures, as paragraphs in that order.
"""

import inspect

from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.optimizers.registry import spelled


def title(kind: type[Optimizer]) -> str:
    return _paragraphs(kind)[0].rstrip(".")


def source(kind: type[Optimizer]) -> str:
    return _paragraphs(kind)[1]


def departures(kind: type[Optimizer]) -> str:
    return " ".join(text.partition(": ")[2] for text in _paragraphs(kind) if text.startswith("Departure"))


def defaults(kind: type[Optimizer]) -> list[str]:
    """Such as "population=50"."""
    values = kind.defaults() | {"population": kind.population_rule or kind.default_population}
    return [f"{name}={spelled(value)}" for name, value in values.items()]


def _paragraphs(kind: type[Optimizer]) -> list[str]:
    return [" ".join(text.split()) for text in (inspect.getdoc(kind) or "").split("\n\n")]
