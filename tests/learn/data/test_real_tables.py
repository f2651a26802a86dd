"""The bundled tables, and published files where they are at hand."""

from pathlib import Path

import numpy as np
import pytest

from jaxopt_meta.learn.data.read import load, read_features

SHARED = Path(__file__).parents[4] / "shared" / "data"
needs_files = pytest.mark.skipif(not SHARED.is_dir(), reason="the published files are not here")
RECURRENCE = {"no-recurrence-events": 201, "recurrence-events": 85}
BUNDLED = {  # features, missing cells, and the classes in order
    "WDBC": (30, 0, {"benign": 357, "malignant": 212}),
    "wbc": (9, 16, {"benign": 458, "malignant": 241}),
    "ljubljana": (9, 9, RECURRENCE),
    "srbct": (2308, 0, {"BL": 11, "EWS": 29, "NB": 18, "RMS": 25}),
}
FILES = {
    "wdbc.data": (30, 0, {"B": 357, "M": 212}),
    "wdbc_kaggle.csv": (30, 0, {"B": 357, "M": 212}),
    "breast-cancer-wisconsin.data": (9, 16, {"2": 458, "4": 241}),
    "breast-cancer.data": (9, 9, RECURRENCE),
    "breast-cancer.arff": (9, 9, RECURRENCE),
    "Colon.arff.xz": (2000, 0, {"Normal": 22, "Tumor": 40}),
    "CNS.arff.xz": (7129, 0, {"0": 39, "1": 21}),
    "Lymphoma.arff.xz": (4026, 12269, {"CLL": 11, "DLBCL": 46, "FL": 9}),
    "MLL.arff.xz": (12582, 0, {"ALL": 24, "AML": 28, "MLL": 20}),
    "SRBCT.arff.xz": (2308, 0, {"1": 29, "2": 11, "3": 18, "4": 25}),
    "SRBCT.zip": (2308, 0, {"1": 29, "2": 11, "3": 18, "4": 25}),
    "Leukemia.arff.xz": (7129, 0, {"ALL": 47, "AML": 25}),
    "Leukemia_3c.arff.xz": (7129, 0, {"AML": 25, "B-cell": 38, "T-cell": 9}),
    "Leukemia_4c.arff.xz": (7129, 0, {"B-cell": 38, "BM": 21, "PB": 4, "T-cell": 9}),
}


def published(name):
    return next(SHARED.glob(f"*/{name}"))


@pytest.mark.parametrize("name", [*BUNDLED, *(pytest.param(name, marks=needs_files) for name in FILES)])
def test_shapes_and_classes(name):
    width, missing, classes = (BUNDLED | FILES)[name]
    source = name if name in BUNDLED else published(name)
    data = load(source)
    assert data.features.shape == (sum(classes.values()), width)
    assert data.features.columns.is_unique
    assert data.features.isna().to_numpy().sum() == missing
    assert list(zip(data.classes, np.bincount(data.y), strict=True)) == list(classes.items())
    assert bool(data.credit) == (name in BUNDLED)
    if width < 2001:
        some = data.features.iloc[:, :: 2 if name.startswith("Colon") else -2]  # its repeated names need their order
        assert read_features(source, dict(some.dtypes == "category"))[0].equals(some)


@needs_files
@pytest.mark.parametrize(("name", "file"), [("wdbc", "wdbc.data"), ("wbc", "breast-cancer-wisconsin.data")])
def test_the_wisconsin_tables_equal_the_published_ones(name, file):
    ours, theirs = load(name), load(published(file))
    np.testing.assert_array_equal(ours.features, theirs.features)
    np.testing.assert_array_equal(ours.y, theirs.y)
    np.testing.assert_array_equal(ours.groups, theirs.groups)
    assert name == "wdbc" or ours.groups.max() + 1 == 645


@needs_files
def test_ljubljana_has_the_published_rows():
    tables = load("ljubljana"), load(published("breast-cancer.data"), categorical=7)
    ours, theirs = (sorted(map(str, data.features.assign(y=data.y).to_numpy().tolist())) for data in tables)
    assert ours == theirs


@needs_files
def test_srbct_has_the_published_rows():
    ours, theirs = load("srbct"), load(published("SRBCT.arff.xz"))
    a, b = ours.features.to_numpy(), theirs.features.to_numpy()
    match = [np.abs(b - row).sum(axis=1).argmin() for row in a]
    assert len(set(match)) == 83
    assert (a != b[match]).sum() <= 2
    assert [ours.classes[i] for i in ours.y] == [("EWS", "BL", "NB", "RMS")[i] for i in theirs.y[match]]
