import contextlib
import os
import pty
import signal
from importlib.metadata import version

import pandas as pd
import pytest

from jaxopt_meta.cli import arguments
from jaxopt_meta.optimizers.registry import REGISTRY
from jaxopt_meta.papers.catalogue import CATALOGUE

SMALL = "bench --suite CEC2022 --functions 1,3-4 --runs 3 --iterations 9"
SMALL += " --optimizers gwo:label=GWO,de:mutation=0.7,crossover=0.5"


def test_bench_prints_the_table_writes_the_files_and_caches_its_programs(run, tmp_path):
    home = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    out, err, status = run(f"{SMALL} --out results", env=home)
    assert (status, err.splitlines()[0]) == (0, "To do: 18 runs, about 6,930 evaluations")
    assert "numbered as in the organisers' code" in out
    assert "\x1b" not in out
    rows = [line.split() for line in out.splitlines()]
    assert rows[2] == ["GWO", "de:mutation=0.7:crossover=0.5"]
    assert ["Evaluations", "270", "500"] in rows
    summary = pd.read_csv(tmp_path / "results" / "summary.csv")
    assert [cell.rstrip("*") for cell in rows[4][1:]] == [f"{mean:.4E}" for mean in summary["mean"][:2]]

    cached = sorted((tmp_path / "cache" / "jaxopt-meta").iterdir())
    assert len(cached) > 5
    assert run(f"{SMALL} --out again --workers 1", env=home)[::2] == (out, 0)
    assert (tmp_path / "again" / "runs.csv").read_bytes() == (tmp_path / "results" / "runs.csv").read_bytes()
    assert sorted((tmp_path / "cache" / "jaxopt-meta").iterdir()) == cached


def read_until(terminal, text):
    seen = ""
    while text not in seen:
        seen += os.read(terminal, 4096).decode(errors="ignore")
    return seen


def test_a_terminal_gets_a_progress_bar_and_a_table_that_fits(start):
    ours, theirs = pty.openpty()
    with start(SMALL, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        screen = read_until(ours, "per run")
    os.close(ours)
    assert process.returncode == 0
    assert "left" in screen
    assert screen.count("Evaluations ") == 3  # two blocks and the note
    assert "\x1b[1m" in screen[screen.index("F1 Best") :]


def test_ctrl_c_ends_a_long_study_quietly(start):
    ours, theirs = pty.openpty()
    with start("bench --functions 1 --optimizers gwo,sca --evaluations 1000000000", stderr=theirs) as process:
        os.close(theirs)
        read_until(ours, "0:00:04")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    screen = b""
    with contextlib.suppress(OSError):  # a terminal's end of file
        while part := os.read(ours, 65536):
            screen += part
    assert b"Traceback" not in screen
    assert b"Stopped. Nothing was saved." in screen
    os.close(ours)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--optimizers paeo", "Did you mean 'peao'"),
        ("--optimizers gwo --dim 20 --functions 11", "Its dimensions are 10, 30, 50, 100"),
        ("--optimizers gwo --functions 1-99999999999", "functions 1 to 30, not 31"),
        ("--optimizers gwo --evaluations 100 --iterations 5", "not both"),
        ("--optimizers bo", "hours"),
        ("--optimizers gwo --official --dim 10,20", "for dim 10, 30, 50, 100, not 20"),
        ("--optimizers gwo --population 2000000000 --iterations 1", "needs about 2,816 GB"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(call, tmp_path, options, message):
    result = call(f"bench {options} --out results")
    assert (result.stdout, result.exit_code, result.stderr.count("\n")) == ("", 2, 1)
    assert message in result.stderr
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("report nowhere", "nowhere holds no study. Give the folder that `bench --out` or `benchmark(out=...)` wrote."),
        ("report tuned --control random", "are for a study, which tuned is not. Leave them out."),
        ("reproduce peao-group", "Did you mean 'peao-groups'"),
        ("reproduce camel-svm --runs 0", "runs must be at least 1"),
        ("reproduce epo-genes --evaluations -5", "evaluations must be at least 1"),
    ],
)
def test_the_other_commands_refuse_mistakes_alike(call, tmp_path, line, message):
    (tmp_path / "tuned").mkdir()
    (tmp_path / "tuned" / "job.npz").touch()
    result = call(line)
    assert (result.exit_code, result.stderr.startswith("Error: "), result.stderr.count("\n")) == (2, True, 1)
    assert message in result.stderr
    assert not (tmp_path / "results").exists()


def test_an_optimizer_that_raises_keeps_its_traceback_and_costs_the_others_nothing(run, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import jaxopt_meta as jm\nclass Mine(jm.Optimizer):\n    def ask(self, state, ctx):\n        return int('x')\n"
    )
    options = "--suite cec2022 --functions 1 --dim 2,10 --runs 2 --evaluations 100"
    _, err, status = run(f"bench --optimizers mine:Mine {options}")
    assert (status, 'mine.py", line 4' in err) == (1, True)
    out, err, status = run(f"bench --optimizers mine:Mine,random {options} --out results")
    assert (status, 'mine.py", line 4' in err, "mine failed" in err) == (1, True, True)
    assert all(text in out for text in ("D = 2,", "D = 10,", "4 runs of the study are not finished"))
    assert pd.read_csv(tmp_path / "results" / "runs.csv")["optimizer"].tolist() == ["random"] * 4


def test_list(run):
    out, _, status = run("list")
    assert status == 0
    assert all(f"\n  {name} " in out for name in [*REGISTRY, "cec2017", "cec2022"])
    assert (out.count("reconstruction"), out.count("second-hand")) == (3, 2)


@pytest.mark.parametrize(
    ("line", "text", "count"),
    [
        ("--help", "Usage:", 1),
        ("--version", f"jaxopt-meta {version('jaxopt-meta')}\n", 1),
        ("reproduce", " min ", len(CATALOGUE)),
    ],
)
def test_help_the_version_and_the_list_of_experiments_do_not_import_jax(run, line, text, count):
    out, imports, status = run(line, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert (status, out.count(text)) == (0, count)
    assert {"typer", "jax"} & set(imports.split()) == {"typer"}


@pytest.mark.parametrize(
    "line", ["bench --out o --optimizers de", "select wdbc", "reproduce peao-groups --optimizers de"]
)
def test_ctrl_c_says_that_saved_work_resumes(call, monkeypatch, line):
    monkeypatch.setattr(arguments, "optimizers", lambda text: signal.raise_signal(signal.SIGINT))
    result = call(line)
    assert (result.exit_code, result.stderr.strip()) == (130, "Stopped. The same command resumes.")


def test_lists():
    assert list(arguments.numbers(" 1, F3-f5,")) == [1, 3, 4, 5]
    assert arguments.optimizers("peao, peao:groups=4,levy=false,m:C,") == ["peao", "peao:groups=4:levy=false", "m:C"]
    assert arguments.dims("10, 30,") == [10, 30]
    with pytest.raises(ValueError, match="like 10,30"):
        arguments.dims("10-30")
    for text in ("5-3", "a", "", "1;2"):
        with pytest.raises(ValueError, match="like 1,3-30"):
            list(arguments.numbers(text))


USER_MODULE = """
import jaxopt_meta as jm

class Checked(jm.optimizers.RandomSearch):
    def check(self):
        validate_population(self.size)

def validate_population(size):
    raise ValueError(f"population={size} must be odd.")

class Empty(jm.Optimizer):
    pass
"""


@pytest.mark.parametrize(
    ("name", "message"), [("Checked", "population=30 must be odd."), ("Empty", "Empty needs an ask method.")]
)
def test_user_validation_errors_exit_with_status_2(call, tmp_path, monkeypatch, name, message):
    (tmp_path / "user_module.py").write_text(USER_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    result = call(f"bench --suite cec2022 --functions 1 --dim 2 --evaluations 60 --optimizers user_module:{name}")
    assert (result.exit_code, result.stderr.splitlines()[-1]) == (2, f"Error: {message}")


def test_internal_value_error_keeps_its_traceback(call, monkeypatch):
    monkeypatch.setattr(arguments, "dims", lambda text: int("x"))
    with pytest.raises(ValueError, match="invalid literal"):
        call("bench --optimizers de")
