"""The folder of a `tune` or a `select`. docs/formats.md describes its files."""

import contextlib
import hashlib
import json
import logging
import math
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn import archive
from jaxopt_meta.learn.assessment import Assessment, Outcome
from jaxopt_meta.learn.data.dataset import Labelled
from jaxopt_meta.learn.encoding import decode_assessment, decode_outcome, describe_data_change, encode_outcome
from jaxopt_meta.study import files
from jaxopt_meta.study.csv_text import format_csv

Settings = dict[str, dict[str, str]]  # by name, for "model NAME", for "optimizer LABEL", and under "" for all
JOB = "job.npz"
_OTHERS = ("study.json", "experiment.txt", "metrics.csv", "selected.csv", "model.npz", "report.html")
_log = logging.getLogger(__name__)


def is_assessment(folder: str | PathLike[str]) -> bool:
    return (Path(folder) / JOB).exists()


def load_assessment(folder: str | PathLike[str]) -> Assessment:
    """Open the results of a `tune` or a `select`, finished or not."""
    if not is_assessment(folder):
        raise InvalidValueError(f"{folder} holds no results of `tune` or `select`. Give the folder that --out named.")
    return Store(Path(folder)).assessment()


class Store:
    """Without a folder it only remembers."""

    def __init__(self, folder: Path | None) -> None:
        self.folder, self._outcomes = folder, dict[tuple[int, str, str], list[Outcome]]()
        self.job: dict[str, Any] = archive.read(folder / JOB) if folder and (folder / JOB).exists() else {}
        parts = []
        for path in sorted((folder / "outcomes").glob("[!.]*.npz")) if folder and self.job else ():
            try:
                parts.append(archive.read(path))
            except ValueError:
                _log.warning("%s is damaged, so its search counts as missing.", path)
        for part in sorted(parts, key=lambda each: each["place"]):
            self._outcomes[tuple(part["key"])] = list(map(decode_outcome, part["outcomes"]))

    def begin(self, settings: Settings, data: Labelled) -> None:
        """Take up a job, or go on with it. Stored settings bind only as far as there are results for them."""
        if self.folder and not self.job and any((self.folder / name).exists() for name in _OTHERS):
            raise InvalidValueError(f"{self.folder} holds other results. Choose another folder.")
        used = {owner for _, model, label in self._outcomes for owner in (f"model {model}", f"optimizer {label}")}
        empty_journals = []
        for path in list(self.folder.glob("costs/*/*.jsonl")) if self.folder else ():
            if self.job and any(map(math.isfinite, _read_costs(path).values())):
                used.add(f"model {path.parent.name}")
            else:
                empty_journals.append(path)
        stored = {
            owner: own for owner, own in self.job.get("settings", {}).items() if owner in used or (used and not owner)
        }
        if stored and stored[""]["data"] != settings[""]["data"]:
            self._explain_changed_data(data)
        for owner in (owner for owner in settings if owner in stored):
            self._check_section(owner, stored[owner], settings[owner])
        for path in empty_journals:
            path.unlink()
        self.job = (self.job if used else {}) | {"settings": stored | settings}

    def _explain_changed_data(self, data: Labelled) -> None:
        """Raise if the data has the stored labels, and the cause of its other digest can be named."""
        if reason := describe_data_change(self.job["about"], data):
            raise InvalidValueError(
                f"{self.folder} holds results for other data: {reason}. They still open with `report`. "
                "Choose another folder."
            )

    def _check_section(self, section: str, stored: dict[str, str], requested: dict[str, str]) -> None:
        """Raise if the settings differ. A key that only one side has is a difference."""
        for key in stored | requested:
            if stored.get(key) == requested.get(key):
                continue
            detail = f"{key} = {stored.get(key, 'unset')}, not {requested.get(key, 'unset')}"
            if key in ("data", "weights", "code"):
                detail = f"other {key}"
            if key == "time order":
                detail = "splits in another time order" if key in stored else "random splits, not for --split time"
            subject = f"results of the {section}" if section else "results"
            raise InvalidValueError(f"{self.folder} holds {subject} for {detail}. Choose another folder.")

    def update(self, **parts: Any) -> None:
        self.job |= parts
        if self.folder:
            archive.write(self.folder / JOB, self.job)

    @property
    def last_split(self) -> int:
        return max((split for split, _, _ in self._outcomes), default=0)

    def searches(self, model: str, optimizer: str) -> list[Outcome]:
        """On the outer splits, in their order."""
        return [own[0] for key, own in sorted(self._outcomes.items()) if key[0] and key[1:] == (model, optimizer)]

    def __contains__(self, key: tuple[int, str, str]) -> bool:
        """Whether a (split, model, optimizer) is done. Split 0 is the search on all rows."""
        return key in self._outcomes

    def __getitem__(self, key: tuple[int, str, str]) -> list[Outcome]:
        return self._outcomes[key]

    def add(self, key: tuple[int, str, str], outcomes: list[Outcome]) -> None:
        if self.folder:
            content = {"key": key, "place": len(self._outcomes), "outcomes": list(map(encode_outcome, outcomes))}
            (name,) = files.safe_names(["-".join(map(str, key))]).values()
            (self.folder / "outcomes").mkdir(exist_ok=True)
            archive.write(
                self.folder / "outcomes" / f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:6]}.npz", content
            )
        self._outcomes[key] = outcomes

    @contextlib.contextmanager
    def costs(self, split: int, model: str) -> Iterator[dict[str, float]]:
        """The candidates' costs on one split, each saved as soon as it is set, until the searches there have ended."""
        if not self.folder:
            yield {}
            return
        path = self.folder / "costs" / model / f"{split}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", buffering=1) as file:
            file.write("\n")  # after any line that a kill cut short
            yield _Journal(_read_costs(path), file)
        path.unlink()

    def assessment(self) -> Assessment:
        outcomes = [each for (split, *_), own in self._outcomes.items() if split for each in own]
        if not any(each.evaluations for each in outcomes):
            raise InvalidValueError(f"No search in {self.folder} has finished yet. Run its command again to go on.")
        return decode_assessment(self.job, outcomes, {model for _, model, _ in self._outcomes})

    def save_tables(self, assessment: Assessment) -> None:
        tables = {"metrics": assessment.metrics, "predictions": assessment.predictions()}
        if assessment.command == "select":
            chosen = assessment.frequencies((assessment.final["optimizer"], assessment.final["model"]))
            tables["selected"] = chosen[chosen.pop("final")]
        for name, table in tables.items() if self.folder else ():
            table = table.assign(notice=assessment.notice) if assessment.notice else table
            files.write(Path(self.folder or "", f"{name}.csv"), format_csv(table).encode())


def _read_costs(path: Path) -> dict[str, float]:
    costs: dict[str, float] = {}
    for line in path.read_bytes().splitlines():
        with contextlib.suppress(ValueError, TypeError):
            costs.update([json.loads(line)])
    return costs


class _Journal(dict[str, float]):
    def __init__(self, costs: dict[str, float], file: TextIO) -> None:
        super().__init__(costs)
        self._file = file

    def __setitem__(self, key: str, cost: float) -> None:
        super().__setitem__(key, cost)
        self._file.write(json.dumps([key, cost]) + "\n")
