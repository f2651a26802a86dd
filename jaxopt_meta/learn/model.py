"""A finished model: preparation and classifier, saved together."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxopt_meta.errors import InvalidTypeError, InvalidValueError
from jaxopt_meta.learn import archive
from jaxopt_meta.learn.data.names import listed, locate
from jaxopt_meta.learn.data.prepare import Preparation
from jaxopt_meta.learn.data.profile import ColumnCheck, ColumnProfile

if TYPE_CHECKING:
    from jaxopt_meta.learn.classifiers.scikit import Refitted
    from jaxopt_meta.learn.models.trained import TrainedNetwork

FILE = "model.npz"
Examples = Any  # a DataFrame, or an array of pixels or activations, with a row for each sample


def take(examples: Examples, rows: np.ndarray) -> Examples:
    return examples.take(rows, axis=0)


@dataclass(frozen=True, eq=False)
class Model:
    classes: tuple[str, ...]
    preparation: Preparation | None
    classifier: "TrainedNetwork | Refitted"
    settings: dict[str, Any] = field(default_factory=dict)  # that the search chose
    view: dict[str, Any] | None = None  # how images become examples
    reading: dict[str, Any] = field(default_factory=dict)  # the options of the training table that hold for new ones
    notice: str = ""  # stands on every output
    profile: ColumnProfile | None = None  # of the training table

    def probabilities(self, examples: Examples) -> np.ndarray:
        """(rows, classes)."""
        return self.classifier.probabilities(self.preparation(examples) if self.preparation else examples)

    def predict(self, source: str | PathLike[str] | pd.DataFrame, **options: Any) -> pd.DataFrame:
        """Classify the rows of a table or a DataFrame, or the images in a directory.

        Args:
            source: a path, or a DataFrame with the model's columns.
            **options: for a table, `read_table`'s `missing`, `zero`, `header`, `decimal`, `sheet` and `encoding`, and
                `keep`: columns, or "all", to accept although they are unlike those in training. For images, `weights`.

        Returns:
            Each sample's name, `predicted`, and `p(CLASS)` for each class. If some rows are unlike those in training,
            `warning` says why. A row without any of the model's values gets no prediction.
        """
        names: Any
        blank: Any = []
        row_warnings: list[str] = []
        if not self.view:
            examples, names, row_warnings = self._read_table(source, **options)
            blank = examples.isna().all(axis=1).to_numpy()
        elif isinstance(source, pd.DataFrame):
            raise InvalidTypeError("This model classifies images. Pass the path of a directory, an image or a CSV.")
        else:
            from jaxopt_meta.learn.images.view import examples_for

            examples, names = examples_for(self.view, Path(source), **options)
        probabilities = self.probabilities(examples)
        result = pd.DataFrame(probabilities, columns=[f"p({name})" for name in self.classes])
        result.insert(0, "predicted", np.array(self.classes)[probabilities.argmax(1)])
        result.loc[blank] = np.nan
        if names is not None:
            result.insert(0, "image" if self.view else "id", list(names))
        result.insert(0, "row", range(1, len(result) + 1))
        if odd_rows := [row for row, warning in enumerate(row_warnings, 1) if warning]:
            result["warning"] = row_warnings
            message = f"These rows are unlike those in training, as the column `warning` says: {listed(odd_rows)}."
            warnings.warn(message, stacklevel=2)
        if isinstance(source, pd.DataFrame):
            result.index = source.index
        return result.assign(notice=self.notice) if self.notice else result

    def save(self, path: Path) -> None:
        archive.write(path, _encode_model(self))

    def _read_table(
        self, source: str | PathLike[str] | pd.DataFrame, keep: str | Iterable[str] = (), **options: Any
    ) -> tuple[pd.DataFrame, pd.Series | None, list[str]]:
        """Return the model's columns of `source`, its ids, and a warning or an empty string for each row."""
        from jaxopt_meta.learn.data.read import read_features

        preparation = self.preparation
        assert preparation
        options = {"target": self.reading.get("target"), "order": self.reading.get("order", ())} | options
        for key in ("missing", "zero"):
            options[key] = [*self.reading.get(key, ()), *np.ravel(options.get(key, ()))]
        kinds = {name: name in preparation.categories for name in preparation.columns}
        examples, ids = read_features(source, kinds, categories=preparation.categories, **options)
        kept = [keep] if isinstance(keep, str) else list(keep)
        accepted = [preparation.columns[index] for index in locate(kept, preparation.columns).values()]
        profile = self.profile or ColumnProfile.create_unknown(len(preparation.columns))
        check = ColumnCheck(examples, preparation, profile)
        check.refuse_changed_columns(preparation.columns if "all" in kept else accepted)
        return examples, ids, check.describe_odd_rows()


def load_model(path: str | PathLike[str]) -> Model:
    """The model in a folder that `tune` or `select` wrote, or in a copy of its model.npz."""
    file = Path(path) / FILE if Path(path).is_dir() else Path(path)
    if not file.exists():
        raise InvalidValueError(f"{path} holds no model. Give the folder of a `tune` or `select` that has finished.")
    content = archive.read(file)
    if "classifier" not in content:
        raise InvalidValueError(f"{file} is not a model. Give the folder that `tune` or `select` wrote, or its {FILE}.")
    return _decode_model(content)


def _encode_model(model: Model) -> dict[str, Any]:
    """Return the content of model.npz. Its keys are the stored format, independent of Python field names."""
    return {
        "classes": model.classes,
        "preparation": model.preparation and model.preparation.encode(),
        "classifier": model.classifier.encode(),
        "settings": model.settings,
        "view": model.view,
        "reading": model.reading,
        "notice": model.notice,
        "profile": model.profile and model.profile.encode(),
    }


def _decode_model(stored: dict[str, Any]) -> Model:
    # JAX and scikit-learn each take a second to import, and a model needs only one of them.
    classifier: TrainedNetwork | Refitted
    if "network" in stored["classifier"]:
        from jaxopt_meta.learn.models import trained

        classifier = trained.TrainedNetwork.decode(stored["classifier"])
    else:
        from jaxopt_meta.learn.classifiers import scikit

        classifier = scikit.Refitted.decode(stored["classifier"])
    return Model(
        classes=tuple(stored["classes"]),
        preparation=stored["preparation"] and Preparation.decode(stored["preparation"]),
        classifier=classifier,
        settings=stored["settings"],
        view=stored["view"],
        reading=stored["reading"],
        notice=stored["notice"],
        profile=ColumnProfile.decode(stored["profile"]) if stored.get("profile") else None,
    )
