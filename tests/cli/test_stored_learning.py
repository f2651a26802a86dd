"""Directories that commit 4450fc6 wrote open, resume and predict."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxopt_meta.cli import output
from jaxopt_meta.learn import archive, load_assessment, load_model, search, spaces
from jaxopt_meta.learn.assess import assess
from jaxopt_meta.learn.data.read import load
from jaxopt_meta.learn.data.splits import Plan
from jaxopt_meta.learn.identity import encode_settings
from jaxopt_meta.learn.image_tuning import ImageTuning
from jaxopt_meta.learn.models.trained import NETWORKS
from jaxopt_meta.learn.search import Searcher
from jaxopt_meta.learn.selection import Selection
from jaxopt_meta.learn.tuning import Tuning

FIXTURES = Path(__file__).parents[1] / "data" / "learning" / "4450fc6"
COMMANDS = json.loads((FIXTURES / "commands.json").read_text())
DIRECTORIES = json.loads((FIXTURES / "directories.json").read_text())
NAMES = [pytest.param(name, marks=pytest.mark.slow) if "mobilenet" in COMMANDS[name] else name for name in COMMANDS]


@pytest.fixture
def resume(call, tmp_path, monkeypatch):
    """Return a function that runs a fixture's command on a copy, and fails if that scores any candidate."""
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "finished").rename(tmp_path / "results")
    monkeypatch.setattr(output, "deliver", lambda report, directory: None)

    def assert_cached(objective, candidates, known):
        assert candidates.keys() <= known.keys()
        return ()

    def run_command(name, extra_options=""):
        command, data, options = COMMANDS[name].split(maxsplit=2)
        evaluations = 16 if name == "bilstm" else 4
        result = call(f"{command} {data} --optimizers random --evaluations {evaluations} {options} {extra_options}")
        assert result.exit_code == 0, result.stderr

    monkeypatch.setattr(search, "_score", assert_cached)
    return run_command


def test_fixtures_cover_every_network():
    classifiers = [archive.read(path)["classifier"] for path in FIXTURES.glob("finished/*/model.npz")]
    assert {classifier.get("network") for classifier in classifiers} == {*NETWORKS, None}


@pytest.mark.parametrize("name", NAMES)
def test_finished_directory_opens_resumes_and_predicts(name, resume):
    original = FIXTURES / "finished" / DIRECTORIES[name]
    expected_metrics = pd.read_csv(original / "metrics.csv", dtype={"evaluations": "Int64"})
    pd.testing.assert_frame_equal(load_assessment(original).metrics, expected_metrics)

    resume(name)  # without --out, so the default name must be the stored one too
    assert {path.name for path in Path("results").iterdir()} == set(DIRECTORIES.values())
    resumed = Path("results", DIRECTORIES[name])
    pd.testing.assert_frame_equal(load_assessment(resumed).metrics, expected_metrics)
    assert (resumed / "predictions.csv").read_text() == (original / "predictions.csv").read_text()

    expected = pd.read_csv(original / "predicted.csv", dtype={"id": str})
    for directory in (original, resumed):
        predicted = load_model(directory).predict(COMMANDS[name].split()[1])
        pd.testing.assert_frame_equal(predicted[expected.columns], expected, check_dtype=False, atol=1e-4)


@pytest.mark.parametrize(("name", "options"), [("bilstm", "--repeats 2"), ("selection", "")])
def test_interrupted_directory_resumes_from_stored_costs(name, options, resume):
    directory = Path("interrupted", name)
    (costs_file,) = directory.glob("costs/*/2.jsonl")
    costs = [json.loads(line)[1] for line in costs_file.read_text().splitlines() if line]
    if name == "selection":  # its search on all rows has no stored costs
        shutil.copy(next(Path("results", DIRECTORIES[name]).glob("outcomes/0-*")), directory / "outcomes")
    resume(name, f"{options} --out {directory}")
    (outcomes,) = load_assessment(directory).searched.values()
    assert [outcome.split for outcome in outcomes] == [1, 2]
    assert outcomes[1].cost in costs


@pytest.mark.parametrize("name", COMMANDS)
def test_saved_model_keeps_the_stored_keys(name, tmp_path):
    original = FIXTURES / "finished" / DIRECTORIES[name] / "model.npz"
    load_model(original).save(tmp_path / "model.npz")
    saved = archive.read(tmp_path / "model.npz")
    expected = archive.read(original)
    np.testing.assert_equal({key: saved[key] for key in expected}, expected)


@pytest.mark.parametrize("method", [Tuning(), ImageTuning(), Selection()], ids=lambda method: type(method).__name__)
def test_every_setting_is_encoded(method):
    for field in dataclasses.fields(method):
        changed = dataclasses.replace(method)
        vars(changed)[field.name] = {"units": 1} if field.name == "space" else "changed"
        before, after = (
            (variant.encode_cost_settings(), variant.encode_model_settings()) for variant in (method, changed)
        )
        assert (before != after) == field.compare, field.name


def test_candidate_key_ignores_the_order_of_the_space():
    key = search.settings_objective(spaces.SVM, None).key
    assert key({"gamma": 0.5, "C": 2.0, "kernel": "rbf"}) == '["rbf", 2.0, 0.5]'


def test_setting_stored_under_another_key_refuses_resume(tmp_path):
    directory = shutil.copytree(FIXTURES / "finished" / DIRECTORIES["svm"], tmp_path / "svm")
    arguments = load(FIXTURES / "table.csv"), [Tuning("svm")], [Searcher("random", 4)], Plan()
    job = archive.read(directory / "job.npz")
    assert job["settings"] == encode_settings(*arguments)
    job["settings"]["model svm"]["renamed"] = job["settings"]["model svm"].pop("layout")
    archive.write(directory / "job.npz", job)
    with pytest.raises(ValueError, match="renamed = step, not unset"):
        assess(*arguments, directory)
