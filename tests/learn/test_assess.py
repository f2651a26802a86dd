"""Whole assessments: honesty, selection, resuming and stored formats."""

import dataclasses
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import jaxopt_meta as jm
from jaxopt_meta.learn import load_assessment, load_model, subsets, tuning
from jaxopt_meta.learn.assess import assess
from jaxopt_meta.learn.assessment import Assessment, Outcome
from jaxopt_meta.learn.classifiers import scikit
from jaxopt_meta.learn.data import splits
from jaxopt_meta.learn.data.dataset import Dataset
from jaxopt_meta.learn.data.read import load
from jaxopt_meta.learn.data.splits import Plan
from jaxopt_meta.learn.search import Searcher
from jaxopt_meta.learn.selection import Selecting, Selection
from jaxopt_meta.learn.tuning import Tuning
from jaxopt_meta.report.learning import tables
from jaxopt_meta.report.learning.contents import contents

pytestmark = pytest.mark.xdist_group("assess")  # these share programs
SMALL = Tuning("bilstm", {"units": (8, 32), "epochs": (5, 30)})


def table(rows, columns, planted=0, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(rows) % 2
    x = rng.normal(size=(rows, columns)) + 1.5 * y[:, None] * (np.arange(columns) < planted)
    return Dataset(name="made up", classes=("no", "yes"), y=y, features=pd.DataFrame(x).add_prefix("g"))


def accuracies(assessment):
    return assessment.metrics.groupby(["optimizer", "model"], sort=False)["accuracy"].mean()


def test_tuning_on_noise_scores_at_chance_unless_it_sees_the_test_rows():
    def mean(method):
        own = [assess(table(100, 10, seed=n), [method], [Searcher("random", 30)], Plan()) for n in range(8)]
        return np.mean([accuracies(each).iloc[0] for each in own])

    assert abs(mean(SMALL) - 0.5) < 0.085  # 2.6 standard errors of 240 test rows
    assert mean(dataclasses.replace(SMALL, on_test_rows=True)) > 0.585


def test_selection_on_noise_scores_at_chance_unless_it_sees_the_test_rows():
    def mean(method):
        own = [assess(table(60, 2000, seed=n), [method], [Searcher("epo", 100)], Plan(folds=5)) for n in range(3)]
        return np.mean([accuracies(each).iloc[0] for each in own])

    assert abs(mean(Selection()) - 0.5) < 0.12
    assert mean(Selection(sees_test_rows="search")) > 0.85


@pytest.mark.parametrize("method", [SMALL, Selection()], ids=["tune", "select"])
def test_test_rows_cannot_change_what_is_learnt(method):
    data, plan = table(60, 10, planted=2), Plan()
    kept, *changed = plan.splits(data)[0].test
    features = data.features.copy()
    features.iloc[changed] = 1000 * features.iloc[changed].mask(features > 1)
    first, second = (
        assess(each, [method], [Searcher("random", 8)], plan).outcomes
        for each in (data, dataclasses.replace(data, features=features))
    )
    for one, other in zip(first, second, strict=True):
        assert (one.settings, one.rows[0]) == (other.settings, kept)
        np.testing.assert_array_equal(one.probabilities[0], other.probabilities[0])


def test_planted_genes_are_found():
    result = assess(table(60, 2000, planted=10), [Selection()], [Searcher("epo", 300)], Plan(folds=5))
    chosen = result.final["settings"]["features"]
    assert len(chosen) == 50
    assert len(set(chosen) & {f"g{n}" for n in range(10)}) >= 6  # chance gives 0.25


def test_the_filter_beside_a_selection_is_scikit_learns():
    data, plan = table(60, 2000, planted=10), Plan(folds=5)
    ours = assess(data, [Selection()], [Searcher("random", 4)], plan).metrics.query("optimizer == 'filter for random'")
    theirs = make_pipeline(StandardScaler(), SelectKBest(k=50), SVC(kernel="linear", C=1 / 50))
    np.testing.assert_allclose(ours["accuracy"], cross_val_score(theirs, data.features, data.y, cv=plan.splits(data)))


def test_the_search_itself_finds_planted_features_without_a_filter():
    method = Selection("knn", max_features=5, prefilter=0)
    result = assess(table(100, 40, planted=3), [method], [Searcher("ga", 400)], Plan())
    assert len({"g0", "g1", "g2"} & set(result.final["settings"]["features"])) >= 2  # chance gives 0.4


@given(st.sampled_from([*subsets.TRANSFERS]), st.integers(1, 12), st.floats(0, 1), st.integers(0, 99))
def test_subsets_are_never_empty_nor_above_the_cap(transfer, most, reach, seed):
    rng, (low, high) = np.random.default_rng(seed), subsets.TRANSFERS[transfer][0]
    points = low + (high - low) * np.vstack([reach * rng.random((20, 12)), np.full((3, 12), [[0], [0.5], [1]])])
    sizes = subsets.decode(points, transfer, (1, most), rng).sum(1)
    assert 1 <= sizes.min() <= sizes.max() <= most


@pytest.mark.parametrize("columns", [1, 4, 30])
def test_redundancy_is_the_mean_squared_correlation(columns):
    x = np.random.default_rng(0).normal(size=(10, columns))
    wanted = (np.corrcoef(x.T)[np.triu_indices(columns, 1)] ** 2).mean() if columns > 1 else 0
    assert subsets.redundancy(subsets.unit_columns(x)) == pytest.approx(wanted)


@pytest.mark.parametrize(
    "method",
    [
        Selection("svm", tune_first=True, class_weight="balanced", redundancy_weight=0.1, transfer="s"),
        Selection("knn", bootstrap=5, transfer="v", max_features=2),
        Selection("tree", cv=3, metric="auc"),
        Selection("mlp", cv=2, metric="f1"),
        Tuning("svm"),
    ],
    ids=lambda method: f"{method.command} {method.name}",
)
def test_awkward_tables_work_and_the_saved_model_predicts(tmp_path, method):
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], [30, 26, 4])
    frame = pd.DataFrame({"constant": 1.0, "noise": np.where(rng.random(60) < 0.3, np.nan, rng.random(60))})
    frame["word"], frame["class"] = np.array(["red", "green", "blue"])[y], np.array([*"abc"])[y]
    frame.to_csv(tmp_path / "table.csv", index=False)
    result = assess(
        load(tmp_path / "table.csv", keep="word"), [method], [Searcher("random", 16)], Plan(folds=2), tmp_path / "out"
    )
    if method.command == "select":
        assert "word" in (chosen := pd.read_csv(tmp_path / "out" / "selected.csv")["feature"].tolist())
        assert "constant" not in chosen
    assert accuracies(result).iloc[0] > 0.9
    frame.iloc[::-1, [2, 1, 0]].to_csv(tmp_path / "new.csv", index=False, sep=";")
    predicted = load_model(tmp_path / "out").predict(tmp_path / "new.csv")["predicted"]
    assert (predicted == frame["class"][::-1].to_numpy()).mean() > 0.9


def test_an_interrupted_job_resumes_to_the_same_result_without_training_twice(tmp_path, monkeypatch):
    job = table(80, 10, planted=3), [SMALL], [Searcher("random", 12), Searcher("peao", 12)], Plan(repeats=2)
    costs, trained, stop = tuning.TuningNetwork.costs, [], None

    def counted(self, candidates):
        for result in costs(self, candidates):
            if len(trained) == stop:
                raise KeyboardInterrupt
            trained.append(result)
            yield result

    monkeypatch.setattr(tuning.TuningNetwork, "costs", counted)
    whole, needed = assess(*job, tmp_path / "whole"), len(trained)
    trained.clear()
    for stop in (5, 30):  # noqa: B007
        with pytest.raises(KeyboardInterrupt):
            assess(*job, tmp_path / "parts")
        with next(tmp_path.glob("parts/costs/*/*")).open("a") as journal:
            journal.write('["[8, 5')
    assert len(load_assessment(tmp_path / "parts").searched) == 2
    stop = None
    parts = assess(*job, tmp_path / "parts")
    assert len(trained) == needed
    pd.testing.assert_frame_equal(*(each.metrics.drop(columns="seconds") for each in (parts, whole)))
    assert (tmp_path / "parts" / "predictions.csv").read_text() == (tmp_path / "whole" / "predictions.csv").read_text()

    next((tmp_path / "parts" / "outcomes").glob("1-bilstm-peao*")).write_bytes(b"damaged")
    assert accuracies(assess(*job, tmp_path / "parts")).to_dict() == accuracies(whole).to_dict()
    for place, other, message in [
        (0, table(80, 10), "other data"),
        (1, [dataclasses.replace(SMALL, metric="f1")], "metric = accuracy, not f1"),
        (2, [Searcher("peao", 13)], "evaluations = 12, not 13"),
        (3, Plan(seed=1), "seed = 0, not 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            assess(*job[:place], other, *job[place + 1 :], tmp_path / "parts")


@pytest.mark.parametrize("method", [SMALL, Selection()], ids=["tune", "select"])
def test_a_finished_folder_fits_its_model_again_only_if_that_is_damaged(tmp_path, monkeypatch, method):
    job = table(60, 10, planted=2), [method], [Searcher("random", 4)], Plan(), tmp_path
    first, saved = assess(*job), (tmp_path / "model.npz").read_bytes()
    with monkeypatch.context() as patch:
        patch.delattr(tuning.TuningNetwork, "fit")
        patch.delattr(Selecting, "fit")
        assert assess(*job).exhibits.keys() == first.exhibits.keys()
    assert (tmp_path / "model.npz").read_bytes() == saved
    (tmp_path / "model.npz").write_bytes(b"damaged")
    assess(*job)
    assert (tmp_path / "model.npz").read_bytes() == saved


def test_a_long_table_calibrates_its_svm_as_well_on_fewer_folds(monkeypatch):
    data = table(2000, 4, planted=1)
    svm = scikit.Refitted("svm", {}, 0, data.features.to_numpy(), data.y, np.ones(2))
    folds = splits.folds(data.y, None, 5, [0])
    whole = svm.calibrated(folds).sharpness
    monkeypatch.setattr(scikit, "_CALIBRATING_ROWS", 800)
    assert whole != svm.calibrated(folds).sharpness == pytest.approx(whole, rel=0.15)


def test_intervals_cover_and_repeats_do_not_narrow_them():
    one = assess(table(200, 10, planted=1), [SMALL], [Searcher("random", 4)], Plan())
    many = dataclasses.replace(one, outcomes=[dataclasses.replace(o, split=n) for o in one.outcomes for n in range(9)])
    pd.testing.assert_frame_equal(one.summary, many.summary)
    mean, low, high = one.summary.iloc[0, 3:]
    assert low < mean < high
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(mean * (1 - mean) / 60), rel=0.25)


@pytest.mark.parametrize("name", ["tune", "select"])
def test_format_1_opens(data, tmp_path, name):
    folder = shutil.copytree(data / "learning" / "format-1" / name, tmp_path / name)
    stored = pd.read_csv(folder / "metrics.csv", dtype={"evaluations": "Int64"})
    pd.testing.assert_frame_equal(load_assessment(folder).metrics[stored.columns], stored)
    predicted = load_model(folder).predict("ljubljana")
    pd.testing.assert_frame_equal(predicted, pd.read_csv(folder / "predicted.csv"), check_dtype=False, atol=1e-4)
    if name == "select":
        assert "tumor-size" in jm.write_report(folder).read_text()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["wdbc", "wbc"])
def test_a_tuned_bilstm_is_level_with_logistic_regression(name):
    means = accuracies(assess(load(name), [Tuning()], [Searcher("peao", 100)], Plan(repeats=10)))
    assert means["peao", "bilstm"] > means["none", "logistic regression"] - 0.015


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SRBCT", "Leukemia"])
def test_the_default_list_of_genes_is_short_and_nearly_as_good_as_all(data, name):
    if not (path := data.parents[2] / "shared" / "data" / "microarray" / f"{name}.arff.xz").exists():
        pytest.skip("the microarrays are not at hand")
    result = assess(load(path), [Selection()], [Searcher("epo", 2000)], Plan(folds=5, repeats=5))
    assert result.metrics.query("optimizer == 'epo'")["features"].max() <= 50
    assert accuracies(result)["epo", "svm"] > accuracies(result)["all features", "svm"] - 0.03


def made_up(y, predicted, folds, groups=None):
    tests = [split.test for split in splits.folds(y, groups, folds, [0])]
    outcomes = [Outcome("a", "b", n, rows, np.eye(y.max() + 1)[predicted[rows]]) for n, rows in enumerate(tests)]
    result = Assessment("tune", "", [*"abc"][: y.max() + 1], y, groups, [], [], "", "", 1, outcomes)
    return result.summary.set_index("metric")


def test_a_class_smaller_than_the_folds_is_scored_whole_and_with_doubt():
    y = np.repeat([0, 1], [57, 3])
    perfect = made_up(y, y, 5)
    assert (perfect["mean"] == 1).all()
    assert perfect["low"][["precision", "recall", "f1", "auc"]].tolist() == pytest.approx([0.4385] * 4, abs=1e-4)
    y = np.repeat([0, 1, 2], [30, 30, 2])
    assert made_up(y, y % 2, 5)["mean"]["recall"] == pytest.approx(2 / 3)


def test_intervals_count_patients_and_not_their_rows():
    groups = np.arange(240) // 40
    assert made_up(groups % 2, groups % 2, 3, groups)["low"]["accuracy"] == pytest.approx(0.6097, abs=1e-4)  # 6 of 6


def test_a_folder_keeps_its_better_model_and_forgets_what_failed(tmp_path):
    data, searchers = table(80, 10, planted=3), [Searcher("random", 4)]
    with pytest.raises(ValueError, match="Every candidate diverged"):
        assess(data, [Tuning("mlp", {"units": 8, "learning_rate": 1e12, "solver": "sgd"})], searchers, Plan(), tmp_path)
    assess(data, [SMALL], searchers, Plan(repeats=2), tmp_path)
    saved = (tmp_path / "model.npz").read_bytes()
    with pytest.raises(ValueError, match="Raise the budget"):
        assess(data, [SMALL], [Searcher("peao", 3)], Plan(), tmp_path)
    poor = Tuning("mlp", {"units": 8, "learning_rate": 1e-9, "epochs": 1, "solver": "sgd"})
    result = assess(data, [poor], [Searcher("peao", 4)], Plan(), tmp_path)
    assert (result.final["model"], (tmp_path / "model.npz").read_bytes()) == ("bilstm", saved)
    assert list(map(len, result.searched.values())) == [2, 2]


def test_predictions_name_their_rows_and_keep_the_marks_of_missing_cells(tmp_path):
    data = table(60, 10, planted=3)
    frame = data.features.mask(data.features > 2, -999).assign(label=np.array(data.classes)[data.y])
    frame.insert(0, "id", [f"P{number:03}" for number in range(1, 61)])
    frame.loc[:4, "label"] = None
    frame.to_csv(tmp_path / "a.csv", index=False)
    assess(load(tmp_path / "a.csv", missing="-999"), [SMALL], [Searcher("random", 4)], Plan(), tmp_path / "out")
    tested = pd.read_csv(tmp_path / "out" / "predictions.csv")
    assert tested[["id", "true"]].to_numpy().tolist() == frame.iloc[tested["row"] - 1, [0, -1]].to_numpy().tolist()
    model = load_model(tmp_path / "out")
    wanted = model.probabilities(data.features.mask(data.features > 2))[:, 1]
    np.testing.assert_allclose(model.predict(tmp_path / "a.csv")["p(yes)"], wanted, atol=1e-6)

    data.features[:3].mul([1, np.nan, 1], axis=0).assign(id=list("abc")).to_csv(tmp_path / "blank.csv", index=False)
    with pytest.warns(UserWarning, match="unlike those in training.*: 2"):
        predicted = model.predict(tmp_path / "blank.csv").set_index(["row", "id"])
    assert predicted.isna().sum(axis=1).tolist() == [0, 3, 0]
    for factor in (1000, 0.001):
        (factor * data.features).to_csv(tmp_path / "units.csv", index=False)
        with pytest.raises(ValueError, match="another scale"):
            model.predict(tmp_path / "units.csv")
    constant = load_assessment(tmp_path / "out").summary.query("model == 'majority class' and metric == 'auc'")
    assert constant[["low", "high"]].to_numpy().tolist() == [[0.5, 0.5]]


def test_a_label_may_not_hide_a_baseline():
    with pytest.raises(ValueError, match="'untuned' is a baseline's"):
        assess(table(20, 2), [SMALL], [Searcher("random:label=untuned", 4)], Plan())


@pytest.mark.parametrize(("metric", "name"), [("mcc", "MCC"), ("log_loss", "log loss"), ("f1", "F1")])
def test_report_leads_with_the_chosen_metric(metric, name):
    method = dataclasses.replace(SMALL, metric=metric)
    result = assess(table(80, 10, planted=3), [method], [Searcher("random", 4)], Plan(repeats=3))
    means = result.metrics.groupby("optimizer", sort=False)[metric].mean()
    report = contents(result)
    score = f"{100 * means['random']:.1f}%" if metric == "f1" else f"{means['random']:.3f}"
    assert f"has a test {name} of {score} (" in report.findings[0]
    assert report.headline.frame.columns[0].lower() == name.lower()
    gain = tables.paired(result).frame["points"]["random", "untuned"]
    factor = {"mcc": 1, "log_loss": -1, "f1": 100}[metric]
    assert gain == pytest.approx(factor * (means["random"] - means["untuned"]), abs=1e-6)


def test_resume_with_other_groups_is_refused_and_changes_nothing(data, tmp_path):
    path = data / "faults" / "tables" / "visits_recording_name.csv"
    job = [SMALL], [Searcher("random", 4)], Plan(), tmp_path
    assess(load(path, groups="none"), *job)
    (tmp_path / "costs" / "bilstm" / "2.jsonl").write_text("\n")

    def read_files():
        return {file: file.read_bytes() for file in tmp_path.rglob("[!.]*") if file.is_file()}

    before = read_files()
    with pytest.raises(ValueError, match="kept 200 groups whole, and the samples now form 40, so the splits would"):
        assess(load(path), *job)
    with pytest.raises(ValueError, match="random splits, not for --split time"):
        assess(load(path, groups="none", split="time"), *job)
    assert read_files() == before


@pytest.mark.parametrize("method", [SMALL, Selection(cv=3)], ids=["tune", "select"])
def test_time_split_tests_the_latest_rows(method):
    dataset = dataclasses.replace(table(100, 10, planted=3), times=np.arange(100)[::-1])
    result = assess(dataset, [method], [Searcher("random", 4)], Plan())
    assert result.outcomes[0].rows.tolist() == list(range(30))
    assert np.bincount(result.groups).tolist() == [10] * 10  # intervals resample blocks
