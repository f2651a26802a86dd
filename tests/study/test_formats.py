"""Stored keys, and studies that release 4450fc6 wrote."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import jaxopt_meta as jm
from jaxopt_meta.study import encoding
from jaxopt_meta.study.records import Protocol

pytestmark = pytest.mark.xdist_group("formats")


@pytest.fixture(scope="module")
def user_code(data):
    return (data / "studies" / "format-1-user-code" / "user_code.py").read_text()


@pytest.fixture
def directory(data, tmp_path):
    return shutil.copytree(data / "studies" / "format-1-user-code" / "study", tmp_path / "study")


def resume_study(directory, code, problems=slice(None)):
    names = {"__name__": "user_code"}
    exec(code, names)
    return jm.benchmark(names["OPTIMIZERS"], names["PROBLEMS"][problems], out=directory, **names["SETTINGS"])


def remove_digests(directory):
    """Leave only behaviour to compare, as under other versions of Python and JAX."""
    manifest = json.loads((directory / "study.json").read_text())
    manifest["origin"]["python"] = "3.0.0"
    manifest["problems"][0]["fingerprint"]["program"] = "0"
    (directory / "study.json").write_text(json.dumps(manifest))


def test_format_1_with_user_code_opens(directory):
    study = jm.load_study(directory)
    expected = pd.read_csv(directory / "runs.csv", converters={"best": float}).drop(columns="error")
    pd.testing.assert_frame_equal(study.runs.drop(columns="error"), expected, check_exact=True)
    assert (len(study.runs), study.missing) == (24, 0)


@pytest.mark.parametrize("has_digests", [True, False])
def test_format_1_with_user_code_resumes(directory, user_code, has_digests):
    if not has_digests:
        remove_digests(directory)
    expected = jm.load_study(directory).runs.query("problem != 'noisy'")
    for name in ("1-1-1", "2-2-2", "3-2-1"):
        (directory / "pieces" / f"{name}.npz").unlink()
    resume_study(directory, user_code)
    actual = jm.load_study(directory).runs.query("problem != 'noisy'")
    np.testing.assert_allclose(actual["best"], expected["best"], rtol=1e-4)
    assert json.loads((directory / "study.json").read_text())["format"] == encoding.FORMAT
    study = resume_study(directory, user_code)
    assert study.missing == 0
    assert jm.load_study(directory).points("de", "named") == study.points("de", "named")


@pytest.mark.parametrize(
    ("old", "new", "has_digests", "message"),
    [
        ("LATE_STEP = 0.1", "LATE_STEP = 0.2", True, r"optimizer drift has changed \(ask.LATE_STEP\)"),
        ("STEP = 0.3", "STEP = 0.31", False, "optimizer drift or the problem jnp has changed"),
        ("normal(0, 0.2,", "normal(0, 0.3,", False, "optimizer walk or the problem jnp has changed"),
        ("(x - SHIFT) ** 2", "(x - SHIFT) ** 4", False, "problem jnp has changed"),
        ("TARGET(x) + 1.0", "TARGET(x) + 1.001", False, "problem python has changed"),
        ("float(x @ x) +", "float(x @ x) + 100 +", False, "problem noisy has changed"),
    ],
)
def test_format_1_refuses_edited_code(directory, user_code, old, new, has_digests, message):
    if not has_digests:
        remove_digests(directory)
    assert old in user_code
    with pytest.raises(ValueError, match=message):
        resume_study(directory, user_code.replace(old, new))


def test_format_1_resumes_on_python_objectives_alone(directory, user_code):
    assert len(resume_study(directory, user_code, slice(1, 2)).runs) == 6


def test_format_1_of_a_suite_resumes(data, tmp_path):
    directory = shutil.copytree(data / "studies" / "format-1", tmp_path / "study")
    expected = jm.load_study(directory).runs
    jm.benchmark("de", jm.cec2022(4), official=True, runs=2, diversity=True, out=directory)
    pd.testing.assert_frame_equal(jm.load_study(directory).runs, expected, check_exact=True)


def test_format_1_ignores_a_piece_of_another_study(data, directory):
    shutil.copy(data / "studies" / "format-1" / "pieces" / "1-1-1.npz", directory / "pieces")
    assert jm.load_study(directory).missing == 2


def test_manifest_round_trip_keeps_engine(data):
    manifest = encoding.decode_manifest(json.loads((data / "studies" / "format-1" / "study.json").read_text()))
    assert manifest.layouts[0].engine == "stepwise"
    manifest.layouts[0] = manifest.layouts[0]._replace(engine="fused")
    assert encoding.decode_manifest(json.loads(json.dumps(encoding.encode_manifest(manifest)))) == manifest


def test_every_setting_is_stored_and_compared():
    values = range(len(Protocol._fields))
    assert sorted(Protocol(*values).encode().values()) == list(values)
