"""The manual's examples run, and its generated table is current."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from jaxopt_meta.learn import read_table

pytestmark = pytest.mark.xdist_group("docs")  # groups start first, and these take long

ROOT = Path(__file__).parent.parent
QUICK = ("benchmarking", "minimize", "tables")
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```" in page.read_text()]
NUMBER = re.compile(r"\d\.\d{4}E[+-]\d\d[* ]?")


def save_users_files(folder):
    """Those that the README's commands name."""
    genes, labels = read_table("srbct")
    genes.assign(diagnosis=labels)[10:].to_excel(folder / "genes.xlsx", index=False)
    genes[:10].to_csv(folder / "new-patients.csv", index=False)
    cells, labels = read_table("wdbc")
    cells.assign(diagnosis=labels).to_csv(folder / "patients.csv", index=False, sep=";", decimal=",")


@pytest.mark.parametrize(
    "page", [pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.stem not in QUICK)) for page in PAGES]
)
def test_examples_run(page, tmp_path, cache):
    """A Python block that starts with a file name is saved; the others run as one script. Then the commands run.

    A text block must be printed by the command before it, but for the digits, which depend on the machine's rounding.
    """
    script, commands, images = "", {}, ROOT.parent / "shared" / "data" / "images" / "busi"
    if page.stem == "README":
        save_users_files(tmp_path)
    if page.stem == "images":
        if not images.exists():
            pytest.skip("the BUSI images are not at hand")
        (tmp_path / "busi").symlink_to(images)
    for language, code in re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "sh" and code.startswith("jaxopt-meta"):
            commands[code] = "Evaluations|Accuracy"
        elif language == "text":
            commands[list(commands)[-1]] = NUMBER.pattern.join(map(re.escape, NUMBER.split(code)))
        elif language == "python" and (name := re.match(r"# (\w+\.py)\n", code)):
            (tmp_path / name[1]).write_text(code)
        elif language == "python":
            script += code
        else:
            assert code.startswith("make "), f"this example is not run: {code}"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    where = {"cwd": tmp_path, "env": os.environ | cache | {"PATH": path}, "text": True}
    assert script or commands
    assert not script or subprocess.check_output([sys.executable, "-W", "error", "-c", script], **where)
    for command, expected in commands.items():
        assert re.search(expected, subprocess.check_output(["sh", "-ec", command], **where))


def test_the_table_of_optimizers_is_current():
    generator = runpy.run_path(str(ROOT / "docs" / "optimizer_table.py"))
    assert generator["PAGE"].read_text() == generator["page"](), "run python docs/optimizer_table.py"
