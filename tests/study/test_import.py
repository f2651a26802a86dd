"""The layouts and mistakes of real entrants' result files."""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import jaxopt_meta as jm
from jaxopt_meta.study.manifest import Manifest
from jaxopt_meta.study.official.rules import COMPETITIONS
from jaxopt_meta.study.records import ProblemRecord, Protocol
from jaxopt_meta.study.store import writing


def create_empty_study(directory, suite, dims):
    problems = {
        (problem.name, dim): ProblemRecord(problem.optimum, [], {}, {}, suite, problem.number)
        for dim in dims
        for problem in jm.suite(suite, dim)
    }
    with writing(directory) as store:
        store.save_manifest(Manifest(Protocol(COMPETITIONS[suite].runs, official=suite), "cpu", {}, problems=problems))
    return directory


def import_table(tmp_path, errors, feterm):
    np.savetxt(tmp_path / "x_1_10.txt", np.vstack([errors, feterm]))
    return jm.import_official(create_empty_study(tmp_path / "study", "cec2022", [10]), tmp_path / "x_1_10.txt").study


def create_errors():
    """Return a run that is solved by the 11th checkpoint, 20,000 evaluations, and one that improves to the end."""
    errors = np.tile(np.arange(100.0, 84, -1)[:, None], 2)
    errors[10:, 0] = 1e-8
    return errors


@pytest.mark.parametrize(
    ("feterm", "expected", "is_repaired"),
    [
        ([15_000, 200_000], [15_000, 200_000], False),
        ([11, 17], [20_000, 200_000], True),
        ([200_000, 200_000], [20_000, 200_000], True),
        ([5_000, 5_000], [20_000, 200_000], True),
    ],
)
def test_feterm_is_checked_against_the_errors(tmp_path, caplog, feterm, expected, is_repaired):
    study = import_table(tmp_path, create_errors(), feterm)
    assert study.runs["evaluations"].tolist() == expected
    assert ("FEterm" in caplog.text) == ("FEterm" in study.optimizers["x"].caveat) == is_repaired


def test_rising_error_is_replaced_by_the_best_so_far(tmp_path, caplog):
    errors = create_errors()
    errors[[0, 3], 1] = np.inf, 500
    history = import_table(tmp_path, errors, [15_000, 200_000]).history("x", "cec2022-f1") - 300
    assert history[2].tolist()[:5] == [np.inf, 99, 98, 98, 96]
    assert "error that rises" in caplog.text


@pytest.mark.parametrize("pattern", ["x_{dim}_{number}.txt", "x_D{dim}_F{number}.txt", "x_{number}_{dim}.txt"])
def test_order_of_function_and_dim_is_inferred(tmp_path, pattern):
    for number, dim in ((5, 10), (30, 10), (10, 30)):
        np.savetxt(tmp_path / pattern.format(number=number, dim=dim), np.full((14, 3), number))
    np.savetxt(tmp_path / "Basics_x_10_10.txt", np.ones((30, 6)))
    directory = create_empty_study(tmp_path / "study", "cec2017", [10, 30])
    alone = jm.import_official(directory, tmp_path / pattern.format(number=30, dim=10)).study
    assert alone.runs[["problem", "dim"]].drop_duplicates().to_numpy().tolist() == [["cec2017-f30", 10]]
    study, read, passed_over = jm.import_official(directory, tmp_path, name="x")
    assert (len(read), [path.name for path in passed_over]) == (3, ["Basics_x_10_10.txt"])
    assert [f"cec2017-f{error:.0f}" for error in study.runs["error"]] == study.runs["problem"].tolist()


@pytest.fixture(scope="module")
def entries(tmp_path_factory):
    archive = Path(__file__).parents[3] / "shared" / "cec" / "competition_entries.tar.xz"
    if not archive.exists():
        pytest.skip("needs the entrants' result files")
    directory = tmp_path_factory.mktemp("entries")
    with tarfile.open(archive) as file:
        file.extractall(directory, filter="data")
    return directory


@pytest.mark.slow
def test_cec2022_entries_rank_in_the_organisers_order(entries, tmp_path):
    directory = create_empty_study(tmp_path, "cec2022", [10, 20])
    ranked = [path for path in (entries / "cec2022").iterdir() if path.name != "report1"]
    scores = jm.report.official_score(jm.import_official(directory, ranked).study).iloc[[0, 1, 2, 3, 4, -1]]
    expected = {
        "EA4eigN100_10": 168_485.5,
        "NL-SHADE-LBC": 164_349.5,
        "NL-SHADE-RSP-MID": 138_013.5,
        "jSObinexpEig": 126_155,
        "MTT_SHADE": 125_472,
        "Co-PPSO": 78_360,
    }
    assert scores["optimizer"].tolist() == list(expected)
    np.testing.assert_allclose(scores["score"], list(expected.values()), rtol=0.005)
    assert len(jm.import_official(directory, entries / "cec2022" / "report1").study.runs) == 13 * 24 * 30


@pytest.mark.slow
def test_all_cec2017_entries_import(entries, tmp_path):
    runs = jm.import_official(create_empty_study(tmp_path, "cec2017", [10, 30]), entries / "cec2017").study.runs
    assert len(runs) == 13 * 60 * 51
    errors = runs.query("optimizer == 'IDEbestNsize' and problem == 'cec2017-f30' and dim == 10")["error"]
    assert round(errors.mean()) == 404
