"""The keys of job.npz and of the files in outcomes/. They are the stored format, independent of Python field names."""

from typing import Any

import numpy as np

from jaxopt_meta.learn.assessment import Assessment, Outcome
from jaxopt_meta.learn.data.dataset import Dataset, Labelled
from jaxopt_meta.learn.data.splits import find_resampling_units, owners_of


def encode_outcome(outcome: Outcome) -> dict[str, Any]:
    return {
        "optimizer": outcome.optimizer,
        "model": outcome.model,
        "split": outcome.split,
        "rows": outcome.rows,
        "probabilities": outcome.probabilities,
        "settings": outcome.settings,
        "history": outcome.history,
        "seconds": outcome.seconds,
        "unconverged": outcome.unconverged,
    }


def decode_outcome(stored: dict[str, Any]) -> Outcome:
    return Outcome(
        optimizer=stored["optimizer"],
        model=stored["model"],
        split=stored["split"],
        rows=stored["rows"],
        probabilities=stored["probabilities"],
        settings=stored["settings"],
        history=stored["history"],
        seconds=stored["seconds"],
        unconverged=stored["unconverged"],
    )


def encode_about(data: Labelled, command: str, split_description: str) -> dict[str, Any]:
    """Return the `about` entry of job.npz: what the report needs of the data."""
    return {
        "name": data.name,
        "classes": data.classes,
        "y": data.y,
        "groups": find_resampling_units(data),
        "notes": data.notes,
        "credit": data.credit,
        "notice": data.notice,
        "command": command,
        "methods": [split_description],
        "samples": data.samples,
        "features": data.features.shape[1] if isinstance(data, Dataset) else 0,
    }


def describe_data_change(about: dict[str, Any], data: Labelled) -> str:
    """Return how the reading of `data` differs from the stored `about` entry, or an empty string if that is unknown."""
    if about["name"] != data.name:
        return ""
    if len(about["y"]) != len(data.y):
        return f"they are for {len(about['y']):,} samples, and {len(data.y):,} are read now"
    stored_groups = owners_of(data.y, about["groups"])
    groups = owners_of(data.y, find_resampling_units(data))
    if not np.array_equal(stored_groups, groups):
        return (
            f"their splits kept {stored_groups.max() + 1:,} groups whole, and the samples now form "
            f"{groups.max() + 1:,}, so the splits would change"
        )
    if isinstance(data, Dataset) and about["features"] != data.features.shape[1]:
        return f"they are for {about['features']:,} features, and {data.features.shape[1]:,} are read now"
    return ""


def decode_assessment(job: dict[str, Any], outcomes: list[Outcome], model_names: set[str]) -> Assessment:
    """Build the assessment from the content of job.npz. `model_names` are the models that have outcomes."""
    about = job["about"]
    metric = job["settings"][""]["metric"]
    descriptions = [line for name, lines in job["models"].items() if name in model_names for line in lines]
    return Assessment(
        command=about["command"],
        name=about["name"],
        classes=about["classes"],
        y=about["y"],
        groups=about["groups"],
        notes=about["notes"],
        methods=about["methods"] + descriptions,
        credit=about["credit"],
        notice=about["notice"],
        features=about["features"],
        outcomes=outcomes,
        samples=about["samples"],
        final=job.get("final", {}),
        exhibits=job.get("exhibits", {}),
        metric="accuracy" if metric == "None" else metric,
    )
