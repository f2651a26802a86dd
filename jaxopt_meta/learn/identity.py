"""Encoding all that results depend on as text, so that a directory never mixes results of different settings.

The keys, their order and the spelling of the values are the format of job.npz, and their digest names the default
output directory. None of them may change.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from jaxopt_meta.core.space import Choice, Float, Int
from jaxopt_meta.learn.data.dataset import Dataset, Labelled
from jaxopt_meta.learn.data.splits import Plan
from jaxopt_meta.learn.method import Method
from jaxopt_meta.learn.search import Searcher
from jaxopt_meta.learn.store import Settings
from jaxopt_meta.optimizers.registry import resolve
from jaxopt_meta.study.fingerprint import optimizer_fingerprint


def encode_settings(data: Labelled, methods: Sequence[Method], searchers: Sequence[Searcher], plan: Plan) -> Settings:
    """Return the settings by section. Further repeats, models and optimizers leave the other sections unchanged."""
    shared = {"command": methods[0].command, "data": _digest_data(data), **_encode_plan(plan)}
    if data.times is not None:
        shared["time order"] = digest(data.times.tolist())
    sections = {"": shared}
    for method in methods:
        shared |= method.encode_cost_settings()
        weights_digest = method.provenance(data).get("view", {}).get("digest")
        sections[f"model {method.name}"] = method.encode_model_settings() | {"weights": weights_digest}
    for searcher in searchers:
        sections[f"optimizer {searcher.label}"] = _encode_searcher(searcher)
    return {
        section: {key: _encode_value(value) for key, value in values.items()} for section, values in sections.items()
    }


def digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _encode_plan(plan: Plan) -> dict[str, Any]:
    return {"test_size": plan.test_size, "folds": plan.folds, "seed": plan.seed}


def _encode_searcher(searcher: Searcher) -> dict[str, Any]:
    return {
        "evaluations": searcher.evaluations,
        "iterations": searcher.iterations,
        "population": searcher.population,
        "code": digest(optimizer_fingerprint(resolve(searcher.optimizer)[1]))[:8],
    }


def _encode_value(value: Any, nested: bool = False) -> str:
    if isinstance(value, Int):
        return f"Int(low={value.low}, high={value.high}{', log=True' if value.log else ''})"
    if isinstance(value, Float):
        return f"Float(low={value.low}, high={value.high}, log={value.log})"
    if isinstance(value, Choice):
        return f"Choice(values={value.values})"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_encode_value(item, nested=True)}" for key, item in value.items()) + "}"
    return repr(value) if nested else str(value)


def _digest_data(data: Labelled) -> str:
    labels = data.classes, data.y.tolist(), None if data.groups is None else data.groups.tolist()
    return digest((_encode_content(data), labels))


def _encode_content(data: Any) -> Any:
    if not isinstance(data, Dataset):
        return [item.encode_identity() for item in data.items]
    numbers = hashlib.sha256(data.features.select_dtypes("number").to_numpy().tobytes()).digest()
    return [*data.features.columns], numbers, data.features.select_dtypes(exclude="number").to_csv(lineterminator="\n")
