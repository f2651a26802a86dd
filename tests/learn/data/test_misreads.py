"""Labels, words among numbers, dates and ARFF files are read as they are meant, or refused."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import arff
from sklearn.datasets import load_breast_cancer

from jaxopt_meta.learn.data.read import load, read_features, read_table

ARFF_HEADER = "@relation r\n@attribute a numeric\n@attribute s {p,q}\n@attribute class {yes,no}\n@data\n"


@pytest.fixture
def faults(data):
    return data / "faults"


def test_two_label_candidates_are_refused(faults):
    with pytest.raises(ValueError, match="--target; candidates: 'diagnosis', 'died'"):
        load(faults / "tables" / "diagnosis_feature.csv")


def test_malignant_is_positive_in_scikit_learns_wdbc(tmp_path):
    wdbc = load_breast_cancer(as_frame=True)
    wdbc.frame.to_csv(tmp_path / "a.csv", index=False)
    assert wdbc.target_names[int(load(tmp_path / "a.csv").classes[1])] == "malignant"


def test_none_is_a_class(faults, tmp_path):
    path = faults / "tables" / "none_label.csv"
    assert read_table(path)[1].tolist() == pd.read_csv(path, keep_default_na=False)["outcome"].tolist()
    (tmp_path / "a.csv").write_text(path.read_text().replace(",2\n", ",0\n"))
    with pytest.raises(ValueError, match=r"'None'.*--missing.*--categorical"):
        load(tmp_path / "a.csv")


def test_none_among_numbers_needs_an_option(faults):
    path = faults / "tables" / "none_means_zero.csv"
    with pytest.raises(ValueError, match=r"'drinks_per_week'.*line 3.*--missing none or --zero none"):
        load(path)
    expected = pd.read_csv(path, na_values="none")["drinks_per_week"]
    np.testing.assert_array_equal(load(path, missing="none").features["drinks_per_week"], expected)
    np.testing.assert_array_equal(load(path, zero="None").features["drinks_per_week"], expected.fillna(0))


def test_zero_leaves_categories_alone():
    frame = pd.DataFrame({"dose": ["nil", "nil"], "drug": ["nil", "nil"]})
    features, _ = read_features(frame, {"dose": False, "drug": True}, zero="nil")
    assert features.to_numpy().tolist() == [[0, "nil"], [0, "nil"]]


@pytest.mark.parametrize("number_format", ["yyyy-mm-dd", "d-mmm-yy", "mm/dd/yy hh:mm", 14, 31, 57])
def test_formatted_day_numbers_are_dates(number_format, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["admitted", "size", "label"])
    for row, size in enumerate(np.random.default_rng(0).random(30), 2):
        book.active.append([44000 + 37 * row % 101, size, "ab"[row % 2]])
        cell = book.active.cell(row, 1)
        cell.number_format = number_format if isinstance(number_format, str) else "0"
        if isinstance(number_format, int):  # built in; 31 and 57 are East Asian
            cell._style.numFmtId = number_format
    book.save(tmp_path / "a.xlsx")
    dataset = load(tmp_path / "a.xlsx")
    assert list(dataset.features) == ["size"]
    assert "Dropped 'admitted': dates or times" in " ".join(dataset.notes)


@pytest.mark.parametrize("name", ["nominal_case", "nominal_na"])
def test_declared_values_stay_distinct(name, faults):
    path = faults / "arff" / f"{name}.arff"
    expected = arff.loadarff(path)[0]["s"]
    values = load(path).features["s"]
    np.testing.assert_array_equal(pd.factorize(values)[0], pd.factorize(expected)[0])
    new_rows = pd.DataFrame({"s": expected.astype(str)})
    assert read_features(new_rows, {"s": True}, categories={"s": values.cat.categories})[0]["s"].equals(values)


@pytest.mark.parametrize(
    ("name", "categories"), [("quote_after_space", ["x, y", "z w"]), ("quote_after_space_no_comma", ["x y", "z"])]
)
def test_quotes_after_a_space(name, categories, faults):
    assert list(load(faults / "arff" / f"{name}.arff").features["s"].cat.categories) == categories


@pytest.mark.parametrize("name", ["trailing_comment", "sparse"])
def test_comments_and_sparse_rows(name, faults):
    dataset = load(faults / "arff" / f"{name}.arff")
    assert (dataset.classes, dataset.y.tolist(), dataset.features.shape) == (("no", "yes"), [0, 1] * 20, (40, 2))


@pytest.mark.parametrize(
    "rows",
    [
        "0,p,yes\n1.5,q,no\n?,?,no",
        "{}\n{0 1.5, 1 q, 2 no} % it's sparse\n{0 ?,1 ?,2 'no'}",
        "0 p yes\n1.5\t'q', \"no\", {1}\n? , ? , no%",
    ],
)
def test_row_syntax(rows, tmp_path):
    (tmp_path / "a.arff").write_text(ARFF_HEADER + rows)
    dataset = load(tmp_path / "a.arff")
    np.testing.assert_equal(dataset.features.to_numpy().tolist(), [[0, "p"], [1.5, "q"], [np.nan, np.nan]])
    assert dataset.y.tolist() == [1, 0, 0]


def test_weights_and_undeclared_values_are_refused(faults, tmp_path):
    with pytest.raises(ValueError, match=r"Line 9 .* instance weight \{5\}"):
        load(faults / "arff" / "weights_some.arff")
    (tmp_path / "a.arff").write_text(ARFF_HEADER + "0,p,yes\n1,q,maybe")
    with pytest.raises(ValueError, match=r"Line 7 .* 'maybe', which attribute 'class' does not declare"):
        load(tmp_path / "a.arff")
