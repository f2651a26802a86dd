"""The competitions' rules and file formats. The expected numbers are those of the organisers' reports."""

import math
import shutil

import numpy as np
import pandas as pd
import pytest

import jaxopt_meta as jm
from jaxopt_meta.study import files
from jaxopt_meta.study.official import rules
from jaxopt_meta.study.official.rules import COMPETITIONS

pytestmark = pytest.mark.xdist_group("official")

AT_D10 = [200, 316, 502, 796, 1261, 2000, 3169, 5023, 7962, 12619, 20000, 31697, 50237, 79621, 126191, 200000]
AT_D20 = [125, 227, 414, 754, 1373, 2500, 4551, 8286, 15085, 27464, 50000, 91028, 165722, 301708, 549280, 1000000]


def test_checkpoints():
    assert list(COMPETITIONS["cec2022"].checkpoints(10, 200_000)) == AT_D10
    assert list(COMPETITIONS["cec2022"].checkpoints(20, 1_000_000)) == AT_D20
    assert COMPETITIONS["cec2017"].checkpoints(30, 300_000) == (3000, 6000, 9000, 15000, *range(30000, 300001, 30000))


@pytest.mark.parametrize("optimum", range(100, 3001, 100))
def test_the_target_is_the_last_value_below_the_floor(optimum):
    target = rules.target(optimum)
    assert target - optimum < 1e-8 <= math.nextafter(target, math.inf) - optimum


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("official")
    jm.benchmark("de", [jm.cec2022(1), jm.cec2022(4)], official=True, runs=3, out=root / "cec2022")
    jm.benchmark("de", jm.cec2017(3), official=True, out=root / "cec2017")
    return root


@pytest.fixture
def folder(folders, tmp_path):
    return shutil.copytree(folders / "cec2022", tmp_path / "study")


class Recording(jm.optimizers.DE):
    """Heads for F1's optimum, and keeps every point."""

    host = True

    def init(self, start, ctx):
        SEEN.append(start.x)
        return start

    def ask(self, state, ctx):
        rng = ctx.random.numpy()
        SEEN.append(OPTIMUM + rng.uniform(-1, 1, state.x.shape) * 0.7**ctx.t)
        return SEEN[-1], state

    def tell(self, state, trial, ctx):
        return state


SEEN = []
OPTIMUM = jm.cec2022(1).shift


def test_the_result_file_follows_from_the_evaluations_one_by_one(tmp_path):
    study = jm.benchmark(Recording(), jm.cec2022(1), population=130, official=True, runs=1)
    jm.export_official(study, tmp_path / "official")
    errors = jm.cec2022(1)(np.concatenate(SEEN)) - 300
    feterm = np.argmax(errors < 1e-8) + 1
    assert 2000 < feterm <= len(errors) < feterm + 130
    expected = [errors[:count].min() if count < feterm else 1e-8 for count in AT_D10]
    assert np.loadtxt(tmp_path / "official" / "recording_1_10.txt").tolist() == pytest.approx([*expected, feterm], 1e-9)
    assert study.runs[["best", "error", "evaluations"]].to_numpy().tolist() == [[300, 0, feterm]]


def test_cec2017_has_51_runs_and_records_0(folders):
    table = np.loadtxt(folders / "cec2017" / "official" / "de_3_10.txt")
    assert table.shape == (14, 51)
    assert (table[0] > 0).all()
    assert (table[-1] == 0).any()
    assert not ((table > 0) & (table < 1e-8)).any()


def test_an_unsolved_run_spends_the_whole_budget(folders):
    assert np.loadtxt(folders / "cec2022" / "official" / "de_4_10.txt")[-1].tolist() == [200_000] * 3


def test_exported_files_come_back_as_an_entry(folder, run):
    out, err, status = run("import study study/official --name again")
    assert (status, err) == (0, "Read 2 result files.\n")
    assert "again was imported" in out
    ours, theirs = (runs.iloc[:, 1:].to_numpy().tolist() for _, runs in jm.load_study(folder).runs.groupby("optimizer"))
    assert ours == theirs
    assert run("export study --format official --out exported")[2] == 0
    assert (folder.parent / "exported" / "again_1_10.txt").read_text() == (
        folder / "official" / "de_1_10.txt"
    ).read_text()
    assert len(jm.import_official(folder, folder / "official" / "de_1_10.txt", name="again").study.runs) == 12


def lines(table, between=" ", number=repr):
    return "\n".join(between.join(map(number, row)) for row in table.tolist())


SAVED = {
    "tabs and CRLF": lambda t: lines(t, "\t").replace("\n", "\t\r\n"),
    "commas and a byte-order mark": lambda t: "\ufeff" + lines(t, ","),
    "commas and spaces": lambda t: lines(t, ", "),
    "semicolons and decimal commas": lambda t: lines(t, ";").replace(".", ","),
    "quoted decimal commas": lambda t: lines(t, ",", lambda x: f'"{x}"'.replace(".", ",")),
    "MATLAB's": lambda t: lines(t, "", lambda x: f"   {x:.17E}"),
    "a title, a header and empty rows": lambda t: "Results of CEC 2022\n\nRun 1,Run 2,Run 3\n,,\n" + lines(t, ","),
    "run numbers": lambda t: "1 2 3\n" + lines(t),
    "a run per row": lambda t: lines(t.T),
    "checkpoints at the side": lambda t: lines(np.column_stack([[*AT_D10, 0], t])),
    "fractions at the side": lambda t: lines(np.column_stack([np.array([*AT_D10, 0]) / 200_000, t])),
    "a pandas index": lambda t: pd.DataFrame(t).to_csv(),
    "a pandas index and a run per row": lambda t: pd.DataFrame(t.T).to_csv(),
    "checkpoints and FEterm as the index": lambda t: pd.DataFrame(t, [*AT_D10, "FEterm"]).to_csv(),
    "words before each row": lambda t: "\n".join(
        f"Error when FEs = {count} , {line}"
        for count, line in zip([*AT_D10, 0], lines(t, ", ").split("\n"), strict=True)
    ),
    "a column of means": lambda t: lines(np.column_stack([t, t.mean(axis=1)])),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(folder, tmp_path, form):
    table = np.loadtxt(folder / "official" / "de_4_10.txt")
    (tmp_path / "My_Entry_F4_D10.TXT").write_bytes(SAVED[form](table).encode())
    study = jm.import_official(folder, tmp_path / "My_Entry_F4_D10.TXT").study
    assert study.history("My_Entry", "cec2022-f4").equals(study.history("de", "cec2022-f4"))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("x_4_10.txt", lambda t: lines(t[:-1]), "has 16 rows of numbers, and a result file of this suite has 17"),
        ("x_4_10.txt", lambda t: lines(t[::-1]), "must end with a row of evaluation counts"),
        ("x_4_10.txt", lambda t: lines(t).replace("200000.0", "NaN", 1), "line 17: 'NaN' is not a finite number"),
        ("x_4_10.txt", lambda t: lines(t).replace("200000.0", "200,000", 1), "line 17: '200,000' is ambiguous"),
        ("x_4_10.txt", lambda t: lines(t).replace("200000.0", "", 1), "line 17: 2 numbers"),
        ("x_4_10.txt", lambda t: lines(np.vstack([t[15::-1], t[16:]])), "run 1 ends at the error"),
        ("x_4_10.txt", lambda t: lines(-t), "cannot be negative"),
        ("x_4_10.txt", lambda t: "", "no table of numbers"),
        ("x_4_10.txt", lambda t: " " * 10_000_001, "over 10 MB"),
        ("y_5_10.txt", lines, "None of the files of y"),
        ("de_4_10.txt", lines, "has run an optimizer named de"),
    ],
)
def test_a_faulty_file_is_named_and_nothing_is_added(folder, tmp_path, name, change, message):
    (entry := tmp_path / "entry").mkdir()
    shutil.copy(folder / "official" / "de_1_10.txt", entry / "x_1_10.txt")
    (entry / name).write_text(change(np.loadtxt(folder / "official" / "de_4_10.txt")))
    with pytest.raises(ValueError, match=message):
        jm.import_official(folder, entry)
    assert list(jm.load_study(folder).optimizers) == ["de"]


def test_other_results_under_an_imported_name_are_refused(folder, tmp_path):
    jm.import_official(folder, folder / "official", name="x")
    shutil.copy(folder / "official" / "de_4_10.txt", tmp_path / "x_1_10.txt")
    with pytest.raises(ValueError, match="holds other results of x"):
        jm.import_official(folder, tmp_path / "x_1_10.txt")


def test_29_files_of_cec2017_may_be_in_either_numbering(folders, tmp_path):
    folder = shutil.copytree(folders / "cec2017", tmp_path / "study")
    for number in range(1, 30):
        np.savetxt(tmp_path / f"x_{number}_10.txt", np.full((14, 51), number))
    paths = list(tmp_path.glob("x_*"))
    with pytest.raises(ValueError, match="--renumbered or --not-renumbered"):
        jm.import_official(folder, paths)
    for renumbered, error in ((True, 2), (False, 3)):
        study, read, passed_over = jm.import_official(folder, paths, name=str(renumbered), renumbered=renumbered)
        assert (study.runs["error"].iloc[-1], len(read), len(passed_over)) == (error, 1, 28)


def test_iohanalyzers_csv(folder, run):
    assert run("export study --format IOHanalyzer")[2] == 0
    table, runs = pd.read_csv(folder / "iohanalyzer.csv"), jm.load_study(folder).runs
    by_run = table.groupby(["Algorithm ID", "Function ID", "Problem dimension", "Run ID"])
    assert by_run["Evaluation counter"].last().tolist() == runs["evaluations"].tolist()
    assert by_run["Function values"].last().tolist() == pytest.approx(runs["error"].tolist())
    assert (by_run["Evaluation counter"].diff().dropna() > 0).all()
    assert table.query("`Function ID` == 'cec2022-f4' and `Run ID` == 2")["Evaluation counter"].tolist() == AT_D10


def test_labels_become_file_names_that_are_safe_and_distinct():
    names = files.safe_names(["peao:groups=4", "PEAO/groups/4", "../x", "é"])
    assert list(names.values()) == ["peao-groups-4", "PEAO-groups-4-2", "x", "unnamed"]
    names = files.safe_names(["差分 进化", "हिन्दी", "e\u0301", "É", "../Δ", "差" * 100], keep_unicode=True)
    assert list(names.values()) == ["差分-进化", "हिन्दी", "é", "É-2", "Δ", "差" * 66]


def test_the_command_records_the_complexity_measure_once(run, tmp_path):
    line, measures = "bench --suite cec2022 --functions 1 --optimizers random --official --runs 2 --out study", []
    for _ in range(2):
        out, _, status = run(line)
        assert (status, "which ask for 30 runs" in out, "Median" in out) == (0, True, True)
        measures.append(jm.load_study(tmp_path / "study").complexity)
    (measure,) = measures[0]
    assert measures[0] == measures[1]
    assert (measure.optimizer, measure.dim, min(measure.t0, measure.t1, measure.t2) > 0) == ("random", 10, True)
