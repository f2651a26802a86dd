"""Dependent rows are grouped or refused, and ordinary tables are left alone."""

import dataclasses
import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn import datasets
from sklearn.neighbors import KNeighborsClassifier

from jaxopt_meta.learn.data import splits
from jaxopt_meta.learn.data.read import load
from jaxopt_meta.learn.data.splits import Plan

SEEDS = range(2)


@pytest.fixture
def tables(data):
    return data / "faults" / "tables"


@pytest.fixture
def load_frame(tmp_path):
    def load_frame(frame, **options):
        frame.to_csv(tmp_path / "table.csv", index=False)
        return load(tmp_path / "table.csv", **options)

    return load_frame


def make_frame(x, y):
    return pd.DataFrame(x).add_prefix("x").assign(label=y)


def make_visits(rng, patient_count=40, visit_count=5, noise=0.15, flip_rate=0.0):
    """Return shuffled visits with random labels, and each row's patient and visit number."""
    patients, visits = np.divmod(rng.permutation(patient_count * visit_count), visit_count)
    x = rng.normal(size=(patient_count, 10))[patients] + noise * rng.normal(size=(len(patients), 10))
    y = rng.integers(2, size=patient_count)[patients] ^ (rng.random(len(patients)) < flip_rate)
    return make_frame(x.round(3), y), patients, visits


def make_clinic(rng, row_count=400):
    frame = pd.DataFrame({"age": rng.integers(20, 90, row_count), "bmi": rng.normal(27, 4, row_count).round(1)})
    frame["pressure"] = rng.normal(130, 15, row_count).round()
    frame["sex"] = rng.choice(["m", "f"], row_count)
    risk = (frame["age"] - 55) / 8 + (frame["bmi"] - 27) / 3
    return frame.assign(label=(risk + rng.logistic(size=row_count) > 0).astype(int))


def make_series(rng):
    x = lfilter([1], [1, -0.97], rng.normal(size=(400, 7)), axis=0)
    return make_frame(x[:, 1:].round(3), (x[:, 0] > np.median(x[:, 0])).astype(int))


def make_dates(count, date_format="%Y-%m-%d"):
    return pd.date_range("2019-01-01", periods=count).strftime(date_format)


def oversample(rng, x):
    y = (rng.random(len(x)) < 0.2).astype(int)
    sources = np.concatenate([np.arange(len(y)), rng.choice(np.flatnonzero(y), len(y) - 2 * y.sum())])
    return make_frame(x[sources], y[sources]), sources


def score_nearest_neighbour(dataset):
    x = dataset.features.to_numpy()
    parts = Plan(folds=5, repeats=1).splits(dataset)
    return np.mean([KNeighborsClassifier(1).fit(x[a], dataset.y[a]).score(x[b], dataset.y[b]) for a, b in parts])


@pytest.mark.parametrize(
    ("name", "group_count"),
    [
        ("subject_and_admission", 40),
        ("visits_patient_id", 40),
        ("visits_subjid", 40),
        ("visits_recording_name", 40),
        ("noise_oversampled", 200),
    ],
)
def test_noise_labels_score_at_chance(name, group_count, tables):
    dataset = load(tables / f"{name}.csv")
    assert dataset.groups.max() + 1 == group_count
    assert list(dataset.features) == [f"x{index}" for index in range(10)]
    assert score_nearest_neighbour(dataset) < 0.5 + 2.5 * np.sqrt(0.25 / group_count)
    assert score_nearest_neighbour(dataclasses.replace(dataset, groups=None)) > 0.8


def test_patient_is_the_group_and_categories_stay_features(tables):
    dataset = load(tables / "diabetes130_header.csv")
    patients = pd.read_csv(tables / "diabetes130_header.csv")["patient_nbr"]
    np.testing.assert_array_equal(dataset.groups, pd.factorize(patients)[0])
    assert list(dataset.features.select_dtypes("category")) == ["admission_type_id", "discharge_disposition_id"]
    assert list(dataset.features.select_dtypes("number")) == ["age", "bmi"]
    dataset = load(tables / "icd10.csv")
    assert (list(dataset.features), dataset.groups) == (["age", "bmi", "icd10"], None)


ID_FORMATS = {
    "probe": lambda patient, visit: 1000 + patient * 7919 % 8999,
    "who": lambda patient, visit: f"{'abcdefgh'[patient // 8]}nna {'klmnopqr'[patient % 8]}mith",
    "file": lambda patient, visit: f"v{visit}-{patient:03}.wav",
    "tube": lambda patient, visit: f"S{patient}{'abcde'[visit]}",
    "hash": lambda patient, visit: f"{(patient + 3) * 2654435761 % 2**32:08x}_{visit}",
    "record_id": lambda patient, visit: 100 * (patient + 100) + visit,
}


@pytest.mark.parametrize("name", ID_FORMATS)
@pytest.mark.parametrize("options", [{}, {"noise": 1.0}, {"flip_rate": 0.15}], ids=str)
def test_patients_are_found_under_any_name(name, options, load_frame):
    rng = np.random.default_rng(0)
    frame, patients, visits = make_visits(rng, **options)
    frame["age"] = rng.integers(30, 80, 40)[patients]
    frame[name] = list(map(ID_FORMATS[name], patients.tolist(), visits.tolist()))
    dataset = load_frame(frame)
    np.testing.assert_array_equal(dataset.groups, pd.factorize(patients)[0])
    assert set(frame) - set(dataset.features) == {name, "label"}


def test_two_patients_in_each_class_are_found(load_frame):
    frame, patients, visits = make_visits(np.random.default_rng(0), patient_count=20)
    frame = frame.assign(label=patients % 10, file=[f"s{p}_{v}" for p, v in zip(patients, visits, strict=True)])
    np.testing.assert_array_equal(load_frame(frame).groups, pd.factorize(patients)[0])


def test_patients_are_found_by_constant_measurements(load_frame):
    rng = np.random.default_rng(0)
    frame, patients, _ = make_visits(rng, patient_count=80, noise=50)
    for name in ("age", "height", "weight"):
        frame[name] = rng.integers(30, 90, 80)[patients]
    dataset = load_frame(frame)
    assert (pd.Series(dataset.groups).groupby(patients).nunique() == 1).all()
    assert set(frame) - set(dataset.features) == {"label"}


def test_patients_are_found_in_decimal_visit_numbers(load_frame):
    frame, patients, visits = make_visits(np.random.default_rng(0))
    frame["proband"] = patients + (visits + 1) / 10
    for variant in (frame, frame.assign(patient_id=patients)):
        dataset = load_frame(variant)
        np.testing.assert_array_equal(dataset.groups, pd.factorize(patients)[0])
        assert "proband" not in dataset.features


def test_constant_decimal_measurement_stays_a_feature(load_frame):
    frame, patients, _ = make_visits(np.random.default_rng(0))
    assert "weight" in load_frame(frame.assign(patient_id=patients, weight=50.5 + patients)).features


@pytest.mark.parametrize(("name", "options"), [("patient_id", {}), ("proband", {}), ("proband", {"groups": "proband"})])
def test_spellings_of_an_id_are_one_group(name, options, load_frame):
    rng = np.random.default_rng(0)
    frame, patients, _ = make_visits(rng, noise=1.0)
    frame[name] = [rng.choice(["P{:03}", "P-{:03}", "P{}", "p {}"]).format(patient) for patient in patients]
    dataset = load_frame(frame, **options)
    np.testing.assert_array_equal(dataset.groups, pd.factorize(patients)[0])
    assert name not in dataset.features


def test_id_in_the_first_row_of_each_patient_is_filled_down(load_frame):
    frame, patients, visits = make_visits(np.random.default_rng(0), noise=0.8)
    frame["patient_id"] = np.where(visits == 0, patients, np.nan)
    groups = load_frame(frame.iloc[np.lexsort((visits, patients))]).groups
    np.testing.assert_array_equal(groups, np.arange(200) // 5)


def test_measurements_that_are_zero_together_are_no_patient(load_frame):
    x, y = datasets.load_breast_cancer(return_X_y=True)
    assert load_frame(make_frame(x.round(3), y)).groups is None


def test_id_that_crosses_patients_is_a_category(load_frame):
    rng = np.random.default_rng(0)
    frame, patients, _ = make_visits(rng)
    dataset = load_frame(frame.assign(patient_id=patients, doctor_id=rng.integers(60, size=200)))
    np.testing.assert_array_equal(dataset.groups, pd.factorize(patients)[0])
    assert dataset.features["doctor_id"].dtype == "category"


@pytest.mark.parametrize(("level_count", "column_count"), [(100, 2), (4, 8), (2, 20)])
def test_copies_of_discrete_rows_stay_together(level_count, column_count, load_frame):
    rng = np.random.default_rng(0)
    frame, sources = oversample(rng, rng.integers(level_count, size=(300, column_count)))
    groups = load_frame(frame).groups
    np.testing.assert_array_equal(groups, groups[sources])


def test_near_copies_without_an_id_are_refused(load_frame):
    rng = np.random.default_rng(0)
    jittered, _ = oversample(rng, rng.normal(size=(300, 8)))
    jittered.iloc[:, :-1] += 0.05 * rng.normal(size=(len(jittered), 8))
    for frame in (make_visits(rng)[0], make_visits(rng, 12, 80)[0], jittered.sample(frac=1, random_state=0)):
        with pytest.raises(ValueError, match=r"near copy.*--groups none"):
            load_frame(frame)
        assert load_frame(frame, groups="none").groups is None
    with pytest.raises(ValueError, match="near copy"):
        load_frame(make_visits(rng)[0].assign(date=make_dates(200)), split="time")


LABEL_COPIES = {
    "words": lambda y, rng: np.where(y, "ill", "fine"),
    "gaps": lambda y, rng: np.where(rng.random(len(y)) < 0.3, np.nan, 3 + 2 * y),
    "typos": lambda y, rng: y ^ (np.arange(len(y)) < 2),
    "stages": lambda y, rng: y * rng.integers(1, 5, len(y)),
    "missing unless ill": lambda y, rng: np.where(y, 900 * rng.random(len(y)), np.nan),
    "zero unless ill": lambda y, rng: y * rng.integers(1, 900, len(y)),
    "-1 unless ill": lambda y, rng: np.where(y, rng.normal(50, 9, len(y)).round(1), -1),
    "jittered": lambda y, rng: y + 0.01 * rng.normal(size=len(y)),
    "numbered by class": lambda y, rng: 5000 * y + rng.permutation(4000)[: len(y)],
}


@pytest.mark.parametrize("name", LABEL_COPIES)
def test_label_copy_is_refused(name, load_frame):
    rng = np.random.default_rng(0)
    frame = make_clinic(rng)
    frame["extra"] = LABEL_COPIES[name](frame["label"].to_numpy(), rng)
    with pytest.raises(ValueError, match=r"--ignore 'extra', or --keep 'extra'"):
        load_frame(frame)
    assert "extra" in load_frame(frame, keep="extra").features
    assert "extra" not in load_frame(frame, ignore="extra").features


def test_label_in_other_codes_is_refused(tables, load_frame):
    with pytest.raises(ValueError, match=r"--ignore 'label_code', or --keep 'label_code'"):
        load(tables / "target_copy.csv")
    y = np.arange(400) % 3
    with pytest.raises(ValueError, match=r"--ignore 'a','b'"):
        load_frame(make_clinic(np.random.default_rng(0)).assign(label=y, a=(y == 0) * 1, b=(y == 1) * 1))


def test_small_table_sorted_by_a_predictor_is_no_label_copy(load_frame):
    frame = make_clinic(np.random.default_rng(0), 30).sort_values("age")
    frame["label"] = frame["age"] > 55
    assert "age" in load_frame(frame).features
    with pytest.raises(ValueError, match="--ignore 'extra'"):
        load_frame(frame.assign(extra=np.cumsum(frame["age"].diff() != 0)).drop(columns="age"))


def test_random_walk_needs_a_time_split(tables):
    with pytest.raises(ValueError, match=r"--split time.*--split random"):
        load(tables / "random_walk.csv")
    assert load(tables / "random_walk.csv", split="random").times is None
    dataset = load(tables / "random_walk.csv", split="time")
    ((train, test),) = Plan().splits(dataset)
    assert (train.tolist(), test.tolist()) == (list(range(280)), list(range(280, 400)))
    with pytest.raises(ValueError, match="--folds instead of --repeats"):
        Plan(repeats=2).splits(dataset)


DATE_FORMATS = [
    "%d.%m.%Y",
    "%m/%d/%y",
    "%m/%d/%Y, %H:%M",
    "%Y%m%d",
    "%d%b%Y",
    "%d%b%Y:%H:%M:%S",
    "%b %d %Y",
    "%a, %d %b %Y",
    "%d. %B %Y",
    "%d/%b/%Y",
    "%Y-%b-%d",
    "%Y_%m_%d",
    "%Y年%m月%d日",
]


@pytest.mark.parametrize(
    "times",
    [*(make_dates(400, date_format) for date_format in DATE_FORMATS), 44000 + 2 * np.arange(400)],
    ids=lambda times: str(times[20]),
)
def test_shuffled_series_is_refused_and_then_ordered(times, load_frame):
    frame = make_series(np.random.default_rng(0)).assign(seen=times).sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="--split time --time 'seen'"):
        load_frame(frame)
    dataset = load_frame(frame, time="seen")
    np.testing.assert_array_equal(dataset.times, frame.index)
    assert "seen" not in dataset.features


@pytest.mark.parametrize("seed", range(4))
def test_shuffled_series_with_a_day_counter_is_refused(seed, load_frame):
    x = np.random.default_rng(seed).normal(size=(300, 7)).cumsum(axis=0)
    frame = make_frame(x[:, 1:].round(3), x[:, 0] > np.median(x[:, 0])).assign(day=np.arange(1, 301))
    frame = frame.sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="--split time --time 'day'"):
        load_frame(frame)
    np.testing.assert_array_equal(load_frame(frame, time="day").times, frame.index)


def test_series_without_dates_is_split_in_file_order(load_frame):
    frame = make_series(np.random.default_rng(0))
    with pytest.raises(ValueError, match="neighbours in the file"):
        load_frame(frame)
    np.testing.assert_array_equal(load_frame(frame, split="time").times, np.arange(400))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"seen": ["01/02/2020", "02/01/2020", "03/01/2020", "01/03/2020"] * 100}, "day or with the month"),
        ({"seen": ["", *make_dates(399)]}, "time for every row, but line 2"),
        ({"seen": make_dates(400), "left": make_dates(400)}, "--time from: 'seen', 'left'"),
    ],
)
def test_uncertain_time_order_is_refused(columns, message, load_frame):
    with pytest.raises(ValueError, match=message):
        load_frame(make_clinic(np.random.default_rng(0)).assign(**columns), split="time")


@pytest.mark.parametrize("seed", range(10))
def test_time_splits_train_on_earlier_rows_of_other_groups(seed):
    rng = np.random.default_rng(seed)
    y, groups, times = (rng.integers(high, size=200) for high in (2, 150, 40))
    for train, test in [*splits.folds(y, groups, 4, [0], times), splits.hold_out(y, groups, 0.3, [0], times)]:
        assert times[train].max() < times[test].min()
        assert not set(groups[train]) & set(groups[test])


def make_diagnoses(rng):
    codes = rng.integers(30, size=600)
    x = rng.normal(size=(600, 6)) + 0.5 * rng.normal(size=(30, 6))[codes]
    return make_frame(x.round(2), rng.random(600) < rng.beta(2, 2, 30)[codes]).assign(icd=[f"C5{c:02}" for c in codes])


GRID = np.array(list(itertools.product(range(1, 6), repeat=4)))
INDEPENDENT = {
    "sorted by label": lambda rng: make_clinic(rng).sort_values("label"),
    "sorted by age": lambda rng: make_clinic(rng).sort_values("age"),
    "sorted by sex and age": lambda rng: make_clinic(rng)[["age", "sex", "label"]].sort_values(["sex", "age"]),
    "admission dates": lambda rng: make_clinic(rng).assign(date=make_dates(400)),
    "shared admission dates": lambda rng: make_clinic(rng).assign(date=make_dates(60)[rng.integers(60, size=400)]),
    "two columns": lambda rng: make_clinic(rng, 1500)[["age", "sex", "label"]],
    "threshold": lambda rng: make_clinic(rng).assign(label=lambda frame: frame["age"] > 55),
    "informative diagnoses": make_diagnoses,
    "symptoms": lambda rng: make_frame(x := (rng.random((800, 12)) < 0.2) * 1, x[:, :4].any(axis=1)),
    "parity": lambda rng: make_frame(x := rng.integers(2, size=(500, 4)), x.sum(axis=1) % 2),
    "grid": lambda rng: make_frame(GRID, np.sign(GRID[:, 0] * GRID[:, 1] - GRID[:, 2] * GRID[:, 3])),
    "genotypes": lambda rng: make_frame(rng.binomial(2, 0.3, (40, 2000)), np.arange(40) % 2),
    "blobs": lambda rng: make_frame(*datasets.make_blobs(300, 5, centers=12, shuffle=False, random_state=0)),
    "wine": lambda rng: make_frame(*datasets.load_wine(return_X_y=True)),
    "digits": lambda rng: make_frame(*datasets.load_digits(return_X_y=True))[:600],
}


@pytest.mark.parametrize("name", INDEPENDENT)
@pytest.mark.parametrize("seed", SEEDS)
def test_independent_rows_split_at_random(name, seed, load_frame):
    frame = INDEPENDENT[name](np.random.default_rng(seed))
    dataset = load_frame(frame)
    assert (dataset.groups, dataset.times) == (None, None)
    assert set(frame) - set(dataset.features) <= {"label", "date"}
