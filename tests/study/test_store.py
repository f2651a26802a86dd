"""The folder: what it keeps, resuming, extending, and refusing what conflicts with it."""

import errno
import functools
import json
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxopt_meta as jm
from jaxopt_meta.runtime import devices
from jaxopt_meta.study import plan, store, threads

pytestmark = pytest.mark.xdist_group("store")

PROBLEMS = [jm.cec2022(number, dim=2) for number in (1, 2, 4)]
SMALL = {"runs": 5, "population": 10, "evaluations": 200, "diversity": True}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(plan, "_SPLIT_BATCH", 400)  # two problems a batch, so the last one is padded


@pytest.fixture
def ran(monkeypatch):
    """The cells that are computed from now on."""
    cells, finish = [], threads.run_batches

    def noting(*arguments):
        pieces = finish(*arguments)
        cells.extend((piece.optimizer, name) for piece in pieces for name, _ in piece.problems)
        return pieces

    monkeypatch.setattr(threads, "run_batches", noting)
    return cells


def bench(out, optimizers=("sca", "gwo"), problems=PROBLEMS, **changes):
    return jm.benchmark(optimizers, problems, out=out, **SMALL | changes)


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.runs, other.runs, check_exact=True)
    for cell in one.cells[["optimizer", "problem", "dim"]].itertuples(index=False):
        assert np.array_equal(one.points(*cell), other.points(*cell))
        assert one.history(*cell).equals(other.history(*cell))
        assert not one.settings.diversity or one.diversity(*cell).equals(other.diversity(*cell))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def test_a_stored_study_opens_whole(tmp_path):
    bench(tmp_path)
    study = jm.load_study(tmp_path)
    assert_same(study, bench(None))
    assert (study.settings.runs, study.settings.dtype, study.missing) == (5, "float64", 0)
    assert study.optimizers["gwo"].parameters == {"population": 10}
    assert {"device", "jaxopt-meta", "jax"} <= set(study.origins)
    assert json.loads((tmp_path / "study.json").read_text())["format"] == 2
    for path in tmp_path.glob("pieces/*.npz"):
        with np.load(path, allow_pickle=False) as arrays:
            assert dict(arrays)["x"].shape[1:] == (5, 2)


def test_a_study_of_format_1_opens_whole(data):
    folder = data / "studies" / "format-1"
    study, exact = jm.load_study(folder), {"best": float, "error": float}
    assert study.runs.equals(pd.read_csv(folder / "runs.csv", converters=exact))
    assert (len(study.runs), study.missing, study.settings.official) == (10, 0, "cec2022")
    assert study.optimizers["published"].imported
    best = study.runs.query("optimizer == 'de' and problem == 'cec2022-f4'")["best"]
    np.testing.assert_allclose(jm.cec2022(4)(study.points("de", "cec2022-f4")), best, rtol=1e-12)
    assert study.history("de", "cec2022-f4").iloc[-1].tolist() == best.tolist()
    assert study.diversity("de", "cec2022-f4").shape == (17, 2)
    assert (study.cells["run_seconds"][:4] > 0).all()


def test_running_again_does_only_what_is_missing_or_damaged(tmp_path, ran, caplog):
    whole = bench(None)
    bench(tmp_path)
    ran.clear()
    assert_same(bench(tmp_path), whole)
    assert not ran

    (tmp_path / "pieces" / "1-3-1.npz").unlink()
    truncated, flipped = tmp_path / "pieces" / "2-1-1.npz", tmp_path / "pieces" / "2-3-1.npz"
    truncated.write_bytes(truncated.read_bytes()[:-100])
    flipped.write_bytes((old := flipped.read_bytes())[:-2000] + bytes([old[-2000] ^ 1]) + old[-1999:])
    for name in ("study.json", "runs.csv"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:50])
    partial = jm.load_study(tmp_path)
    assert (len(partial.runs), partial.missing) == (10, 20)
    assert "2-1-1.npz is damaged" in caplog.text
    assert_same(bench(tmp_path), whole)
    assert sorted(ran) == [("gwo", problem.name) for problem in PROBLEMS] + [("sca", "cec2022-f4")]
    assert len(pd.read_csv(tmp_path / "runs.csv")) == 30


def test_a_part_of_an_unfinished_batch_can_be_asked_for(tmp_path, ran):
    whole = bench(None)
    bench(tmp_path)
    (tmp_path / "pieces" / "1-1-1.npz").unlink()
    ran.clear()
    assert len(bench(tmp_path, "sca", PROBLEMS[1]).runs) == 5
    assert_same(bench(tmp_path), whole)
    assert ran == [("sca", "cec2022-f2"), ("sca", "cec2022-f1")]


def test_more_optimizers_and_problems_extend_it(tmp_path, ran):
    first = bench(tmp_path, "sca", PROBLEMS[:2])
    ran.clear()
    extended = bench(tmp_path)
    assert len(ran) == len(set(ran)) == 4
    assert extended.runs[:10].equals(first.runs)
    np.testing.assert_allclose(extended.runs["best"], bench(None).runs["best"], rtol=1e-9)
    assert len(bench(tmp_path, "gwo").runs) == 15
    assert len(jm.load_study(tmp_path).runs) == len(pd.read_csv(tmp_path / "runs.csv")) == 30


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"runs": 6}, "runs is 5 there and 6 here"),
        ({"evaluations": None, "iterations": 20}, "evaluations is 200 there and not set here; iterations is not set"),
        ({"dtype": "float32"}, "dtype is float64 there and float32 here"),
        ({"population": 12}, "sca's population is 10 there and 12 here"),
        ({"problems": jm.Problem(sum, [(-100, 100)] * 2, name="cec2022-f1", optimum=300)}, "cec2022-f1 has changed"),
    ],
)
def test_a_conflict_is_named_and_changes_nothing(tmp_path, change, message):
    bench(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=message):
        bench(tmp_path, **change)
    assert contents(tmp_path) == before


def test_another_kind_of_device_may_read_it_but_not_add_to_it(tmp_path, monkeypatch):
    before, real = bench(tmp_path, "sca"), devices.platform()
    monkeypatch.setattr(devices, "platform", lambda: "tpu")
    assert_same(bench(tmp_path, "sca"), before)
    with pytest.raises(ValueError, match=f"cut for a {real}, and this is a tpu"):
        bench(tmp_path)


def test_folders_that_are_not_ours_to_write(tmp_path):
    with pytest.raises(ValueError, match="holds no study"):
        jm.load_study(tmp_path)
    with store.writing(tmp_path), pytest.raises(ValueError, match="Another writer"):
        bench(tmp_path)
    (tmp_path / "runs.csv").write_text("mine")
    with pytest.raises(ValueError, match="belongs to no study"):
        bench(tmp_path)
    for text, message in (('{"format": 99}', "from a later jaxopt-meta"), ("[]", "is damaged or is not a study's")):
        (tmp_path / "study.json").write_text(text)
        with pytest.raises(ValueError, match=message):
            bench(tmp_path)
    assert (tmp_path / "runs.csv").read_text() == "mine"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's full device")
def test_a_full_disk_loses_no_finished_piece(tmp_path):
    (tmp_path / "pieces").mkdir()
    (tmp_path / "pieces" / ".2-1-1.npz.partial").symlink_to("/dev/full")
    with pytest.raises(OSError, match=r"2-1-1\.npz") as caught:
        bench(tmp_path, workers=1)
    assert caught.value.errno == errno.ENOSPC
    assert 0 < jm.load_study(tmp_path).missing < 30
    assert_same(bench(tmp_path), bench(None))


MODULE = """
import functools
import numpy as np
import jaxopt_meta as jm

SHIFT, STEP, calls = np.array([0.1, 0.2]), 0.5, []

def helper(x, power=2):
    return ((x - SHIFT) ** power).sum()

def objective(x):
    calls.append(1)
    return helper(x)

class Mine(jm.Optimizer):
    rate: float = 0.9
    host = True

    def ask(self, state, ctx):
        return self.rate * STEP * state.x, state

    def tell(self, state, trial, ctx):
        return trial

problems = [jm.Problem(objective, [(-1, 1)] * 2, name=str(jit), jit=jit) for jit in JIT]
"""


def users_study(out, code, jit):
    exec(code, names := {"__name__": "users", "JIT": jit})
    return functools.partial(jm.benchmark, names["Mine"](), names["problems"], runs=2, evaluations=60, out=out), names


@pytest.mark.parametrize(
    ("old", "new", "jit", "message"),
    [
        ("0.1, 0.2", "0.1, 0.3", True, r"problem True has changed \(captured arrays\)"),
        ("power=2", "power=4", True, r"problem True has changed \(program\)"),
        ("0.1, 0.2", "0.1, 0.3", False, r"problem False has changed \(helper.SHIFT\)"),
        ("power=2", "power=4", False, r"problem False has changed \(helper.defaults\)"),
        ("x - SHIFT", "x + SHIFT", False, r"problem False has changed \(helper\)"),
        ("(-1, 1)", "(-1, 2)", False, "other bounds"),
        ("0.5, []", "0.6, []", False, r"optimizer mine has changed \(ask.STEP\)"),
        ("return trial", "return state", False, r"optimizer mine has changed \(tell\)"),
        ("host = True", "host, least_population = True, 2", False, r"optimizer mine has changed \(attribute names\)"),
        ("= 0.9", "= 0.8", False, "mine's rate is 0.9 there and 0.8 here"),
    ],
)
def test_changed_code_is_never_served_from_old_results(tmp_path, old, new, jit, message):
    users_study(tmp_path, MODULE, [jit])[0]()
    with pytest.raises(ValueError, match=message):
        users_study(tmp_path, MODULE.replace(old, new), [jit])[0]()


@pytest.mark.parametrize(("old", "new"), [("* STEP", "* STPE"), ("return helper(x)", "return helpr(x)")])
def test_code_that_raised_can_be_mended(tmp_path, old, new):
    with pytest.raises(NameError):
        users_study(tmp_path, MODULE.replace(old, new), [False])[0]()
    assert_same(users_study(tmp_path, MODULE, [False])[0](), users_study(None, MODULE, [False])[0]())
    assert jm.load_study(tmp_path).missing == 0


def test_comments_and_an_objectives_own_bookkeeping_are_no_change(tmp_path):
    study, names = users_study(tmp_path, MODULE, [True, False])
    first = study()
    assert_same(study(), first)
    assert len(names["calls"]) == 2 * 60 + 2 + 3 + 2  # a trace for each study, the samples, and their check
    commented = MODULE.replace("    return helper", "    # a remark\n\n    return helper")
    assert_same(users_study(tmp_path, commented, [True, False])[0](), first)


def test_kills_and_ctrl_c_lose_no_piece_and_change_no_bit(start, run, tmp_path):
    line = "bench --suite cec2022 --functions 1-3 --optimizers sca,hho --runs 700 --population 50 --evaluations 1500"
    table, _, status = run(f"{line} --out whole")
    pieces, kept = len(list(tmp_path.glob("whole/pieces/*.npz"))), {}
    assert (status, pieces) == (0, 18)
    for ending, wanted in ((signal.SIGKILL, 0), (signal.SIGKILL, 1), (signal.SIGINT, 5), (signal.SIGKILL, 9)):
        process = start(f"{line} --out cut")
        while not (tmp_path / "cut" / "study.json").exists() or len(list(tmp_path.glob("cut/pieces/*.npz"))) < wanted:
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(ValueError, match="Another writer"):
            bench(tmp_path / "cut")
        process.send_signal(ending)
        process.send_signal(signal.SIGCONT)
        assert process.wait() == (130 if ending == signal.SIGINT else -ending)
        assert jm.load_study(tmp_path / "cut").missing
        kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cut/pieces/*.npz")} | kept
    assert run(f"{line} --out cut")[::2] == (table, 0)
    assert {path: path.stat().st_mtime_ns for path in kept} == kept
    assert_same(jm.load_study(tmp_path / "cut"), jm.load_study(tmp_path / "whole"))
