import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from jaxopt_meta.learn import FeatureSelector, TunedClassifier, read_table
from jaxopt_meta.learn.data import splits
from jaxopt_meta.learn.parallel import workers
from jaxopt_meta.learn.search import Searcher
from jaxopt_meta.optimizers.registry import REGISTRY

SMALL = {"units": (8, 32), "epochs": (10, 30), "learning_rate": (0.01, 0.03)}


@pytest.mark.parametrize(
    "estimator",
    [TunedClassifier(evaluations=4, space=SMALL), FeatureSelector("knn", "random", 4, cv=3)],
    ids=["classifier", "selector"],
)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []
    assert sum(each["status"] == "passed" for each in results) > 40


def test_a_pipeline_of_both_is_cross_validated_on_categories_with_missing_cells():
    X, y = read_table("wbc")
    X = X.assign(**{X.columns[0]: pd.cut(X.iloc[:, 0], 3).astype(str)})
    selector = FeatureSelector("knn", "random", 8, max_features=4).set_output(transform="pandas")
    pipeline = make_pipeline(selector, TunedClassifier(evaluations=4, space=SMALL))
    assert cross_val_score(pipeline, X, y, cv=2).min() > 0.9
    pipeline.fit(X, y)
    assert list(selector.get_feature_names_out()) == list(X.columns[selector.get_support()])
    assert 1 <= pipeline[1].n_features_in_ <= 4
    assert 8 <= pipeline[1].best_params_["units"] <= 32


def test_any_scikit_learn_classifier_scores_subsets_in_one_pool_of_workers():
    X, before = np.random.default_rng(0).normal(size=(80, 5)), len(psutil.Process().children())
    selector = FeatureSelector(GaussianNB(), "random", 60, cv=4).fit(X, X[:, 3] > 0)
    assert len(psutil.Process().children()) <= before + workers() + 2  # and loky's two trackers
    assert selector.get_support()[3]
    assert selector.history_[-1] < 0.06


@pytest.mark.parametrize("name", REGISTRY)
def test_a_hundred_evaluations_are_a_real_search(name):
    optimizer = Searcher(name, 100).sized(5).for_dim(5)
    assert (100 - optimizer.size) // optimizer.cost >= 5


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (TunedClassifier("bilstn"), "Did you mean 'bilstm'"),
        (TunedClassifier(space={"unit": 3}), "Did you mean 'units'"),
        (TunedClassifier(space={"dropout": (0, 1)}), "dropout must be from 0 to 0.95"),
        (TunedClassifier(metric="acuracy"), "Did you mean 'accuracy'"),
        (TunedClassifier(class_weight={7: 2}), "class_weight names"),
        (TunedClassifier("cnn", space={"filters": 0}), "at least one filter"),
        (FeatureSelector(max_features=0), "at least 1"),
        (FeatureSelector("knn", tune_first=True), "for the SVM"),
        (FeatureSelector(svm={"C": (1, 9)}), "one value each"),
        (FeatureSelector("forrest"), "Did you mean 'forest'"),
    ],
)
def test_mistakes_are_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(np.eye(8), np.arange(8) % 2)


@pytest.fixture
def record_inner_splits(monkeypatch):
    """Return the list to which each inner split's groups and times are appended."""
    calls = []
    folds = splits.folds

    def record_folds(y, groups, count, seed, times=None):
        calls.append((groups, times))
        return folds(y, groups, count, seed, times)

    monkeypatch.setattr(splits, "folds", record_folds)
    return calls


def test_groups_of_a_table_reach_the_inner_splits(data, record_inner_splits, caplog):
    path = data / "faults" / "tables" / "visits_patient_id.csv"
    X, y, groups = read_table(path, return_groups=True)
    np.testing.assert_array_equal(groups, pd.factorize(pd.read_csv(path)["patient_id"])[0])
    assert "Dropped 'patient_id'" in caplog.text
    rows = np.random.default_rng(0).permutation(200)[:150]
    selector = FeatureSelector("knn", "random", 4, cv=3)
    for features, labels in [
        (X.iloc[rows], y.iloc[rows]),
        (X.iloc[rows].reset_index(drop=True), y.iloc[rows].to_numpy()),
        (2 * X.iloc[rows].to_numpy(), y.iloc[rows]),
    ]:
        selector.fit(features, labels)
        np.testing.assert_array_equal(record_inner_splits.pop()[0], groups[rows])


def test_time_order_of_a_table_reaches_the_inner_splits(data, record_inner_splits, tmp_path):
    frame = pd.read_csv(data / "faults" / "tables" / "random_walk.csv")
    frame.sample(frac=1, random_state=0).to_csv(tmp_path / "shuffled.csv", index=False)
    X, y = read_table(tmp_path / "shuffled.csv", split="time")
    np.testing.assert_array_equal(X, frame[X.columns])
    FeatureSelector("knn", "random", 4, cv=3).fit(X[:150], y[:150])
    np.testing.assert_array_equal(record_inner_splits.pop()[1], np.arange(150))


def test_f1_is_that_of_the_positive_class(data):
    path = data / "faults" / "tables" / "case_control.csv"
    X, y = read_table(path)

    def fit_model(features, labels, **options):
        return TunedClassifier(evaluations=8, space=SMALL, metric="f1", **options).fit(features, labels)

    model = fit_model(X, y)
    expected = fit_model(X.to_numpy(), (y == "case").to_numpy().astype(int))
    np.testing.assert_array_equal(model.history_, expected.history_)
    assert model.classes_.tolist() == ["case", "control"]
    np.testing.assert_array_equal(model.predict_proba(X), expected.predict_proba(X.to_numpy())[:, ::-1])
    np.testing.assert_array_equal(fit_model(X.to_numpy(), y.to_numpy()).history_, expected.history_)
    for control in (fit_model(X, y, pos_label="control"), fit_model(*read_table(path, positive="control"))):
        assert control.history_[-1] < 0.1 < model.history_[-1]
    with pytest.raises(ValueError, match="pos_label='ill'"):
        fit_model(X, y, pos_label="ill")
