"""New rows are checked against the training table, column by column."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from jaxopt_meta.learn import load_model, read_table
from jaxopt_meta.learn.assess import assess
from jaxopt_meta.learn.data.prepare import Preparation
from jaxopt_meta.learn.data.profile import ColumnCheck, ColumnProfile
from jaxopt_meta.learn.data.read import load
from jaxopt_meta.learn.data.splits import Plan
from jaxopt_meta.learn.search import Searcher
from jaxopt_meta.learn.tuning import Tuning

pytestmark = pytest.mark.xdist_group("predict")  # these share a model
CHANGES = {
    "y_n": ("smoker", "holds 'y', 'n', where training had", "unseen value"),
    "1_0": ("smoker", "holds '1', '0', where training had", "unseen value"),
    "empty_column": ("smoker", "lacks a value in 60 of 60 rows", "missing"),
    "mmol": ("glucose", "lies on another scale", "out of range"),
}


@pytest.fixture(scope="module")
def tables(data):
    return data / "faults" / "tables"


@pytest.fixture(scope="module")
def model(tables, tmp_path_factory):
    directory = tmp_path_factory.mktemp("clinic")
    assess(
        load(tables / "clinic_train.csv"),
        [Tuning("svm", {"kernel": "rbf"})],
        [Searcher("random", 8)],
        Plan(),
        directory,
    )
    return load_model(directory)


def test_data_frame_predicts_like_its_file(model, tables):
    expected = model.predict(tables / "clinic_new.csv")
    frame = pd.read_csv(tables / "clinic_new.csv")
    assert list(expected) == ["row", "predicted", "p(healthy)", "p(sick)"]
    assert (expected["predicted"] == frame["outcome"]).mean() > 0.85
    for source in (frame.iloc[:, ::-1], frame.astype(str), read_table(tables / "clinic_new.csv")[0]):
        pd.testing.assert_frame_equal(model.predict(source), expected)
    pd.testing.assert_series_equal(model.predict(frame[7:9])["p(sick)"], expected["p(sick)"][7:9])


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("has_profile", [True, False])
def test_changed_column_is_refused_or_marked(change, has_profile, model, tables):
    model = model if has_profile else dataclasses.replace(model, profile=None)
    path = tables / f"clinic_new_{change}.csv"
    column, cause, warning = CHANGES[change]
    with pytest.raises(ValueError, match=f"Column '{column}' {cause}.*--keep '{column}'"):
        model.predict(path)
    for source, options in ((path, {"keep": column}), (pd.read_csv(path)[:19], {})):
        with pytest.warns(UserWarning, match="unlike those in training"):
            result = model.predict(source, **options)
        assert result["warning"].str.contains(f"{warning}: '{column}'").all()
        assert result["predicted"].notna().all()


def test_only_odd_rows_are_marked(model, tables):
    frame = pd.read_csv(tables / "clinic_new.csv")
    frame.loc[3, "smoker"] = "former"
    frame.loc[5, "glucose"] = 5.5
    with pytest.warns(UserWarning, match=r": 4, 6\."):
        warnings = model.predict(frame)["warning"]
    assert warnings[warnings != ""].to_dict() == {3: "unseen value: 'smoker'", 5: "out of range: 'glucose'"}


def check_columns(train, y, new):
    preparation = Preparation.fit(train)
    ColumnCheck(new, preparation, ColumnProfile.fit(train, y, preparation)).refuse_changed_columns(())


@pytest.mark.parametrize(
    "convert",
    [lambda frame: frame.assign(skewed=frame["skewed"] / 10), lambda frame: frame.assign(flag=frame["flag"] + 1)],
)
def test_change_within_the_training_range_is_refused(convert):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"skewed": rng.lognormal(0, 0.8, 1100), "flag": (rng.random(1100) < 0.4) * 1.0})
    y = np.arange(1000) % 2
    check_columns(frame[:1000], y, frame[1000:])
    with pytest.raises(ValueError, match=r"Column '(skewed|flag)'"):
        check_columns(frame[:1000], y, convert(frame[1000:]))


@pytest.mark.parametrize("name", ["wdbc", "wbc", "ljubljana", "srbct"])
def test_new_rows_of_one_class_are_accepted(name):
    dataset = load(name)
    for label in range(len(dataset.classes)):
        is_new = np.isin(np.arange(len(dataset.y)), np.flatnonzero(dataset.y == label)[3:23])
        check_columns(dataset.features[~is_new], dataset.y[~is_new], dataset.features[is_new])
