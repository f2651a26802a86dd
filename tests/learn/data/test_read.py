"""Files as people save them give the clean file's result, or a message with the remedy."""

import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest

from jaxopt_meta.learn.data import limits
from jaxopt_meta.learn.data.names import distinct
from jaxopt_meta.learn.data.read import load, read_features, read_table

ROWS = 24
rng = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "patient_id": [f"P{i:03}" for i in rng.permutation(ROWS)],
        "age": rng.integers(30, 80, ROWS),
        "größe": [np.nan if i == 5 else value for i, value in enumerate(rng.normal(0, 900, ROWS).round(2))],
        "site": np.resize(["côté", "left upper", "none"], ROWS),
        "diagnosis": np.resize(["malignant", "benign", "malignant", "malignant"], ROWS),
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, BODY = TEXT.split("\n", 1)
KINDS = {"age": False, "größe": False, "site": True}


@pytest.fixture
def save(tmp_path):
    def save(content, name="table.csv", **options):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(**{"index": False} | options)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def assert_clean(data):
    assert list(data.features) == list(KINDS)
    np.testing.assert_array_equal(data.features[["age", "größe"]], CLEAN[["age", "größe"]])
    assert data.features["site"].tolist() == CLEAN["site"].tolist()
    assert [str(kind) for kind in data.features.dtypes] == ["float64", "float64", "category"]
    assert data.classes == ("benign", "malignant")
    np.testing.assert_array_equal(data.y, CLEAN["diagnosis"] == "malignant")
    assert data.groups is None


ARFF = "% a\n@RELATION r\n@attribute patient_id string\n@ATTRIBUTE\tage\tREAL\n@attribute 'größe' numeric\n"
ARFF += "@attribute site {côté,'left upper',none}\n@attribute diagnosis{ benign , malignant }\n@DATA\n"
SAVED = {
    "clean": TEXT,
    "tabs": TEXT.replace(",", "\t"),
    "spaces": CLEAN.to_csv(index=False, sep=" ", na_rep="NA"),
    "decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "thousands": CLEAN.to_csv(index=False, float_format="{:,.2f}".format),
    "declared separator": "sep=;\n" + TEXT.replace(",", ";"),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "windows": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "old line ends": TEXT.replace("\n", "\r"),
    "title": "Study, 2020\n\n" + TEXT,
    "padded titles": "Study,,,,\nRows,24,,,\n,,,,\n" + TEXT,
    "two header rows": ",body,body,,\n" + TEXT,
    "units": f"{HEADER}\n,-,mm,,\n{BODY}",
    "total": TEXT + "Total,1300,5.5,,\nSource: registry\n",
    "empty rows": TEXT.replace("\n", "\n,,,,\n\n"),
    "trailing separator": TEXT.replace("\n", ",\n"),
    "trailing separator in the header": f"{HEADER},\n{BODY}",
    "question mark": TEXT.replace(",,", ",?,"),
    "dash": TEXT.replace(",,", ",-,"),
    "mixed case": TEXT.replace("malignant", " Malignant", 2).replace("left upper", "LEFT  upper", 1),
    "minus sign": TEXT.replace("-", "\u2212"),
    "pandas index": CLEAN.to_csv(),
    "row names of R": CLEAN.to_csv(index_label=False),
    "unlabelled row": TEXT + "P900,50,1.5,elsewhere,?\n",
    "dates": CLEAN.assign(seen="03/04/2020", visit_date=44000 + CLEAN["age"]).to_csv(index=False),
    "arff": ARFF + BODY.replace("left upper", "'left upper'").replace(",,", ",?,") + "%\n",
    "gzip": gzip.compress(TEXT.encode()),
    "bzip2": bz2.compress(TEXT.encode()),
    "xz": lzma.compress(TEXT.encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_ways_of_saving(way, save):
    assert_clean(load(save(SAVED[way])))


def test_parquet_workbooks_and_archives(tmp_path):
    CLEAN.set_axis(rng.permutation(ROWS) * 7).to_parquet(tmp_path / "a.parquet")
    assert_clean(load(tmp_path / "a.parquet"))
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"About": ["a study"]}).to_excel(book, sheet_name="About", index=False)
        CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert_clean(load(tmp_path / "a.xlsx"))
    with pd.ExcelWriter(tmp_path / "a.xlsx", mode="a") as book:
        CLEAN[:9].to_excel(book, sheet_name="Pilot")
    with pytest.raises(ValueError, match="--sheet from: 'Data', 'Pilot'"):
        load(tmp_path / "a.xlsx")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(tmp_path / "a.xlsx", "folder/a.xlsx")
        archive.writestr("README.txt", "About")
    assert_clean(load(tmp_path / "a.zip", sheet="data"))


def test_the_notes_say_what_was_read(save):
    notes = " ".join(load(save(SAVED["unlabelled row"])).notes)
    for part in ("24 rows", "2 numeric, 1 categorical", "1 missing cell", "1 row without", "'patient_id': an id"):
        assert part in notes
    assert "benign 6, malignant 18. The positive class is malignant" in notes


def test_read_table(save):
    X, y = read_table(save(TEXT), target="DIAGNOSIS", ignore="site", positive="Benign")
    assert list(X) == ["age", "größe"]
    assert (y.name, y.tolist()) == ("diagnosis", CLEAN["diagnosis"].tolist())
    assert list(y.cat.categories) == ["malignant", "benign"]


AMBIGUOUS = "x;class\n1.234;a\n2.500;b\n900;a\n3.100;b\n"
UNSURE = [
    (TEXT.replace(",,", ",<0.5,"), r"'größe'.*line 7 has '<0.5'.*--missing", {"missing": "<0.5"}),
    (CLEAN.assign(age=CLEAN["age"].astype(str) + " y"), "'age'.*--categorical", {"categorical": ["age"]}),
    (CLEAN.assign(outcome=[0, 1] * 12), "--target; candidates: 'diagnosis', 'outcome'", {"target": "outcome"}),
    ("1.5,a,x\n2.5,b,x\n0.5,a,y\n3.5,b,y\n", "--target; candidates: 3, 2", {"target": 2}),
    ("x,sex\n1.5,M\n2.5,F\n0.5,M\n3.5,F\n", "--target; candidates: 'sex'", {"target": "sex"}),
    ("400,410,kind\n1.5,2,a\n2.5,3.5,b\n.5,4,a\n3.5,1,b\n", "--header 1", {"header": 1}),
    (AMBIGUOUS, "'1.234' in line 2.*--decimal", {"decimal": ","}),
]


@pytest.mark.parametrize(("content", "message", "options"), UNSURE, ids=[case[1] for case in UNSURE])
def test_the_option_that_a_message_names_settles_it(content, message, options, save):
    with pytest.raises(ValueError, match=message):
        load(save(content))
    assert len(load(save(content), **options).classes) == 2


def test_the_decimal_mark_and_the_encoding_can_be_given(save):
    assert load(save(AMBIGUOUS), decimal=",").features["x"].tolist() == [1234, 2500, 900, 3100]
    assert load(save(AMBIGUOUS), decimal=".").features["x"].tolist() == [1.234, 2.5, 900, 3.1]
    path = save("возраст,class\n1.5,a\n2.5,b\n".encode("cp1251"))
    assert list(load(path, encoding="windows-1251").features) == ["возраст"]


REFUSED = [
    ("", {}, "no rows"),
    (HEADER, {}, "no rows"),
    (bytes(range(256)) * 4, {}, "not text"),
    (SAVED["xz"][:-30], {}, "Cannot read"),
    (b"PK\x03\x04 cut short", {}, "Cannot read"),
    (b"PAR1\0 cut short", {}, "Cannot read"),
    (TEXT.replace(",,", ","), {}, "Line 7 .* 4 fields, not 5"),
    (TEXT.replace(".", ","), {}, "Line 2 .* 6 fields, not 5"),
    (TEXT.replace("benign", '"benign', 1), {}, "Line 3 .* quote"),
    (ARFF + "{1 50, 9 benign}", {}, "index from 0 to 4"),
    (TEXT.replace("benign", "malignant"), {}, "only the class 'malignant'"),
    (TEXT, {"target": "größe"}, "continuous"),
    (TEXT, {"target": "diagnoses"}, "--target: .* Try 'diagnosis'"),
    (TEXT, {"target": 5, "ignore": [5]}, "cannot be in --ignore"),
    (TEXT, {"positive": "ill"}, "Choose from 'benign', 'malignant'"),
    (TEXT, {"target": "site", "positive": "none"}, "needs two classes"),
    (TEXT, {"ignore": KINDS}, "no features"),
    (TEXT, {"header": 99}, "--header must"),
    (TEXT, {"sheet": 1}, "not a workbook"),
    (TEXT, {"encoding": "nonsense"}, "not text in nonsense"),
]


@pytest.mark.parametrize(("content", "options", "message"), REFUSED, ids=[case[2] for case in REFUSED])
def test_refusals(content, options, message, save):
    with pytest.raises(ValueError, match=message):
        load(save(content), **options)


def test_a_wrong_path_lists_the_bundled_tables(tmp_path):
    for path in (tmp_path, tmp_path / "wdcb"):
        with pytest.raises(ValueError, match="wdbc, wbc"):
            load(path)


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", len(TEXT) - 10), ("MAX_CELLS", 100)])
def test_limits_hold_in_every_format(limit, value, save, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    CLEAN.to_excel(tmp_path / "a.xlsx")
    CLEAN.to_parquet(tmp_path / "a.parquet")
    for path in (save(TEXT), save(SAVED["gzip"], "a.gz"), tmp_path / "a.xlsx", tmp_path / "a.parquet"):
        with pytest.raises(ValueError, match="beyond the limit"):
            load(path)


@pytest.mark.parametrize(
    ("common", "rare", "positive"),
    [
        ("M", "B", "M"),
        ("4", "2", "4"),
        ("1", "0", "1"),
        ("1", "-1", "1"),
        ("2", "1", "1"),
        ("1", "2", "2"),
        ("+", "-", "+"),
        ("TRUE", "FALSE", "TRUE"),
        ("TNBC", "non-TNBC", "TNBC"),
        ("Tumor", "Normal", "Tumor"),
        ("AML", "ALL", "ALL"),
    ],
)
def test_the_positive_class(common, rare, positive, save):
    labels = [common, common, rare] * 8
    data = load(save(CLEAN.assign(diagnosis=labels)))
    assert data.classes[1] == positive
    assert [data.classes[i] for i in data.y] == labels


SCATTERED = rng.integers(10**5, 10**7, ROWS)


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("PatientID", SCATTERED % 999, True),
        ("Sample code number", SCATTERED % 999, True),
        ("Kennung", SCATTERED, True),
        ("lfd", np.arange(ROWS) + 101, True),
        ("lfd", rng.permutation(ROWS), True),
        ("who", CLEAN["patient_id"], True),
        ("platelets", SCATTERED, False),
        ("weight", SCATTERED % 4999, False),
        ("ID1", SCATTERED % 999, False),
        ("index", SCATTERED / 7, False),
        ("lipid", SCATTERED % 999, False),
    ],
)
def test_ids_are_dropped_and_measurements_kept(name, values, is_id, save):
    path = save(pd.concat([pd.Series(values, name=name), CLEAN.iloc[:, 1:]], axis=1))
    assert (name not in load(path).features) == is_id
    assert name in load(path, keep=name).features


def test_gene_counts_are_not_ids(save):
    counts = pd.DataFrame(rng.integers(10**5, 10**7, (ROWS, 200))).assign(label=CLEAN["diagnosis"])
    for header in (True, False):  # the header is 0, 1, 2, ...
        assert load(save(counts, header=header)).features.shape == (ROWS, 200)


def test_groups(save):
    path = save(CLEAN.assign(patient_id=[f"P{i // 2}" for i in range(ROWS - 2)] + ["", ""]))
    assert load(path).groups.tolist() == [i // 2 for i in range(ROWS - 2)] + [11, 12]
    assert load(path, groups="none").groups is None
    by_site = load(path, groups="site")
    assert by_site.groups.tolist() == [0, 1, 2] * 8
    assert "site" not in by_site.features


def test_repeated_names_become_distinct():
    assert distinct(["a", "a", "a.1", "b", "a"]) == ["a", "a.2", "a.1", "b", "a.3"]


def test_a_first_row_with_gaps_is_data(save):
    assert load(save("1.5,,,,M\n" + "1.5,2.5,3.5,4.5,B\n2.5,1.5,0.5,4.5,M\n" * 3)).features.shape == (7, 4)


@pytest.mark.parametrize("rows", [[5], [0, 1], list(range(ROWS))])
def test_features_are_matched_by_name(rows, save):
    expected = load(save(TEXT)).features.iloc[rows].reset_index(drop=True)
    new = CLEAN.iloc[rows, 3::-1].assign(site=CLEAN["site"].str.upper(), extra="12 mm").rename(columns=str.title)
    features, ids = read_features(save(new), KINDS)
    pd.testing.assert_frame_equal(features.astype({"site": object}), expected.astype({"site": object}))
    assert ids.tolist() == CLEAN["patient_id"][rows].tolist()


def test_repeated_names_are_matched_only_in_the_order_of_training(save):
    columns = {"a": False, "b": False, "a.1": False}
    assert read_features(save("a,b,other,a\n1,2,0,3\n"), columns)[0].to_numpy().tolist() == [[1, 2, 3]]
    assert read_features(save("a.1,a,b\n3,1,2\n"), columns)[0].to_numpy().tolist() == [[1, 2, 3]]
    with pytest.raises(ValueError, match=r"named 'a'.*another order"):
        read_features(save("a,a,b\n3,1,2\n"), columns)
    order = load(save("a,b,c,a,class\n" + "1.5,2.5,0.5,3.5,x\n2.5,1.5,3.5,0.5,y\n" * 3)).order
    assert read_features(save("a,b,a\n1,2,3\n"), {"a": False}, order=order)[0]["a"].tolist() == [1]
    with pytest.raises(ValueError, match="another order"):
        read_features(save("c,a,a,b\n0,3,1,2\n"), {"a": False, "b": False}, order=order)


def test_a_table_with_samples_in_columns_is_named_as_such(save):
    path = save(
        "gene,s1,s2,s3,s4\nTissue,tumor,normal,tumor,normal\n"
        + "".join(f"g{n},1.{n},2.{n},3.{n},4.{n}\n" for n in range(30))
    )
    for target in (None, "tissue"):
        with pytest.raises(ValueError, match="ranspose"):
            load(path, target=target)


def test_numbers_as_categories_are_spelt_alike(save):
    trained = load(save(CLEAN.assign(grade=[1.0, 2.5, np.nan] * 8)), categorical="grade").features["grade"]
    features, ids = read_features(save("id;grade\n007;1\n008;2,50\n009;\n"), {"grade": True})
    assert features["grade"].tolist()[:2] == trained.tolist()[:2] == ["1", "2.5"]
    assert ids.tolist() == ["007", "008", "009"]
    assert read_features(save("grade\nlow\n"), {"grade": True})[1] is None


def test_features_without_a_header(save):
    table = CLEAN.iloc[:, [0, 4, 3, 1, 2]]
    data = load(save(table, header=False))
    columns = {data.features.columns[1]: False}
    for new in (table[:1], table, table.drop(columns="diagnosis")):
        features, _ = read_features(save(new, header=False), columns, target=data.target)
        assert features.iloc[:, 0].tolist() == new["age"].tolist()
    # Row 5 ends in an empty cell, which must not pass for a missing label column.
    for new, target in ((table.iloc[:, 1:], None), (table[5:6], data.target)):
        with pytest.raises(ValueError, match=r"trained on 5 columns .* has 4"):
            read_features(save(new, header=False), columns, target=target)


def test_prediction_names_what_is_wrong(save):
    with pytest.raises(ValueError, match="lacks 1 column of the model: 'age'"):
        read_features(save(CLEAN.drop(columns="age")), KINDS)
    with pytest.raises(ValueError, match="line 2 has 'old'"):
        read_features(save("age,größe,site\nold,1.5,none\n"), KINDS)
    with pytest.warns(UserWarning, match="not data: 26, 27"):
        assert len(read_features(save(SAVED["total"]), KINDS)[0]) == ROWS
