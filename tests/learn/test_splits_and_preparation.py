import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from jaxopt_meta.learn.data import splits
from jaxopt_meta.learn.data.prepare import Preparation


@given(st.lists(st.integers(2, 40), min_size=2, max_size=4), st.integers(2, 10), st.integers(0, 99))
def test_folds_cover_each_row_once_and_are_stratified(sizes, count, seed):
    y = np.repeat(np.arange(len(sizes)), sizes)
    parts = splits.folds(y, None, count, [seed])
    assert sorted(np.concatenate([part.test for part in parts])) == list(range(len(y)))
    assert np.ptp([np.bincount(y[part.test], minlength=len(sizes)) for part in parts], axis=0).max() <= 1
    assert np.ptp([len(part.test) for part in parts]) <= 2
    assert (
        np.abs(np.bincount(y[splits.hold_out(y, None, 0.3, [seed]).test]) - 0.3 * np.array(sizes)).max() <= 0.5 + 1e-9
    )


@given(st.integers(0, 999))
def test_groups_stay_whole(seed):
    groups = np.random.default_rng(seed).integers(40, size=300)
    y = (groups + (np.arange(300) % 7 == 0)) % 2
    held = splits.hold_out(y, groups, 0.3, [seed])
    assert 0.2 < len(held.test) / 300 < 0.4
    for train, test in [held, *splits.folds(y, groups, 5, [seed])]:
        assert not set(groups[train]) & set(groups[test])
        assert set(y[test]) == {0, 1}


def test_too_few_groups_are_refused():
    with pytest.raises(ValueError, match="too few groups"):
        splits.hold_out(np.arange(20) % 2, np.arange(20) % 2, 0.3, [0])


def test_preparation_is_scikit_learns_fitted_on_the_training_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(np.where(rng.random((60, 3)) < 0.2, np.nan, rng.normal(5, 3, (60, 3))), columns=[*"abc"])
    frame["d"] = pd.Categorical([*rng.choice(["x", "x", "x", "x", "y", "y", None], 59), "new"])
    frame["constant"] = 0.1
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    words = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    )
    theirs = make_column_transformer((numbers, [*"abc"]), (words, ["d"]), (numbers, ["constant"])).fit(frame[:40])
    ours = Preparation.fit(frame[:40])
    np.testing.assert_allclose(ours(frame[frame.columns[::-1]]), theirs.transform(frame), atol=1e-6)
    np.testing.assert_array_equal(ours.only(["d", "a"])(frame), ours(frame)[:, [3, 4, 0]])
    assert ours.owners.tolist() == [0, 1, 2, 3, 3, 4]


def test_a_missing_cell_leaves_whole_number_categories_as_they_are():
    whole, gappy = (pd.DataFrame({"grade": pd.Series(own).astype("category")}) for own in ([1, 2, 2], [1, 2, None]))
    assert Preparation.fit(whole)(gappy).tolist() == [[0, 1], [1, 0], [1, 0]]
