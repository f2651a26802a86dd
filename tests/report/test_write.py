"""The report's files, opened by the programs that users open them with."""

import itertools
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jaxopt_meta as jm
from jaxopt_meta import report
from jaxopt_meta.report import contents, latex, remarks
from jaxopt_meta.report.document import Contents, Section
from jaxopt_meta.report.figures import scales, style
from jaxopt_meta.report.table import Table
from jaxopt_meta.report.write import write
from jaxopt_meta.study import threads

pytestmark = pytest.mark.xdist_group("report")

NAMES = ["my_algo & <b>", "=1+1", "../x", r"_(μ+λ) $\bad{ 100% #[^~|"]
SCRIPT = "<script>document.title='x'</script>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report") / "study"
    problems = [
        jm.cec2022(1, 2),
        jm.Problem(lambda x: np.floor(x @ x), [(-3, 3)] * 2, name=SCRIPT, optimum=0, jit=False),
    ]
    problems.append(jm.Problem(lambda x: x.sum(), [(-3, 3)] * 2, name="*no optimum", jit=False))
    optimizers = dict(zip(NAMES, ["sca", "random", "sca", "sca"], strict=True))
    jm.benchmark(optimizers, problems, runs=4, population=10, evaluations=200, diversity=True, out=folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(threads, "run_batches")  # it runs no search
        assert jm.write_report(folder) == folder / "report.html"
    return folder


def need(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {program}")
    return program


def test_every_figure_is_there_twice_and_nothing_leaves_the_folder(folder):
    names = {"convergence", "errors", "stds", "exploration", "landscapes", "critical-difference", "ecdf", "runtime"}
    assert {path.name for path in folder.glob("figures/[!.]*")} == {
        f"{n}.{end}" for n in names for end in ("png", "pdf")
    }
    assert list(folder.parent.iterdir()) == [folder]


def test_the_spreadsheet_has_numbers_and_text_and_no_formula(folder):
    book, summary = openpyxl.load_workbook(folder / "tables.xlsx"), pd.read_csv(folder / "summary.csv")
    header, _, means, *_ = book["results"].rows
    assert [cell.value for cell in header[2:]] == NAMES
    assert [cell.value for cell in means[2:]] == pytest.approx(summary["mean"][:4].tolist(), rel=1e-14)
    assert [cell.font.bold is True for cell in means[2:]] == (summary["mean"][:4] == summary["mean"][:4].min()).tolist()
    assert "f" not in {cell.data_type for sheet in book for row in sheet.rows for cell in row}
    assert list(pd.read_csv(folder / "tables" / "results.csv"))[2:] == [name.replace("=1", "'=1") for name in NAMES]
    assert r"| my\_algo \& \<b\> |" in (folder / "tables.md").read_text()


def test_the_latex_compiles_and_long_wide_tables_break(folder, made_up, tmp_path):
    errors = np.random.default_rng(0).random((20, 30, 2))
    (long,) = contents.results_tables(made_up({f"optimizer {n}": own for n, own in enumerate(errors)}), None, None)
    (tmp_path / "long.tex").write_text(latex.document([latex.fragment(long)]))
    for source, pages in ((folder / "tables.tex", 2), (tmp_path / "long.tex", 4)):
        command = [need("pdflatex"), "-halt-on-error", "-no-shell-escape", "-interaction=nonstopmode", source]
        log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace").stdout
        assert int(re.search(r"\((\d+) pages", log)[1]) >= pages, log
        assert "Overfull" not in log
    assert re.findall(r"newlabel\{(.*?)\}", (tmp_path / "long.aux").read_text()) == ["tab:results", "tab:results:2"]
    assert "dimension & optimizer & mean rank & problems & p" in (folder / "tables" / "friedman.tex").read_text()
    assert (folder / "tables" / "friedman.csv").read_text().startswith("problems,optimizer,mean rank,count,p")
    assert r"my\_algo \& \textless{}b\textgreater{}" in (folder / "tables.tex").read_text()


PROBE = """<iframe src="report.html" width="1200" height="800" onload="
const page = this.contentDocument, texts = query => [...page.querySelectorAll(query)].map(each => each.textContent);
document.body.textContent = JSON.stringify({
    headings: texts('h2'), cells: texts('th'), injected: texts('b, script'),
    widths: [...page.images].map(image => image.naturalWidth),
    fetched: this.contentWindow.performance.getEntriesByType('resource').map(entry => entry.name),
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth})"></iframe>"""


def test_the_page_alone_in_a_browser(folder, tmp_path):
    shutil.copy(folder / "report.html", tmp_path)
    (tmp_path / "probe.html").write_text(PROBE)
    options = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking"]
    options += ["disable-component-update", "disable-sync", "allow-file-access-from-files", "dump-dom"]
    options += [f"user-data-dir={tmp_path / 'profile'}", *["no-sandbox"] * (os.geteuid() == 0)]
    command = [need("chromium"), *(f"--{option}" for option in options), (tmp_path / "probe.html").as_uri()]
    parser, texts = HTMLParser(), []
    parser.handle_data = texts.append
    parser.feed(subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout)
    page = json.loads("".join(texts))
    assert [page["headings"][0], *page["headings"][-2:]] == ["Findings", "Settings and versions", "References"]
    assert {*NAMES, SCRIPT} <= set(page["cells"])
    assert (page["injected"], page["fetched"], page["overflows"]) == ([], [], False)
    assert len(page["widths"]) == 8
    assert min(page["widths"]) > 500


def test_an_optimizer_keeps_its_look_and_zero_shows_on_the_log_axis(folder):
    study = jm.load_study(folder)
    curves, boxes = report.convergence(study, SCRIPT).axes[0], report.error_boxes(study, SCRIPT).axes[0]
    looks = [[(line.get_color(), line.get_marker()) for line in lines] for lines in (curves.lines, boxes.lines[1::2])]
    assert looks[0] == looks[1]
    assert (curves.get_yscale(), curves.get_yticklabels()[0].get_text()) == ("log", "0")
    assert curves.get_ylim()[0] < curves.lines[0].get_ydata()[-1] == curves.get_yticks()[0]


def test_a_dozen_optimizers_differ_without_colour():
    looks = style.looks("abcdefghijkl").values()
    assert len({look["marker"] for look in looks}) == len({look["color"] for look in looks}) == 12


def test_the_ecdf_counts_targets(made_up):
    (line,) = report.ecdf(made_up({"a": [[0, 1.1]]})).axes[0].lines  # from 9 and 10.1 at the first checkpoint
    assert line.get_ydata().tolist() == pytest.approx([(16 + 15) / 122, (61 + 20) / 122])


def test_the_diagram_names_the_mean_ranks(made_up):
    (panel,) = report.critical_difference(made_up({"a": [[2], [2], [0], [2]], "b": [[1]] * 4})).axes
    assert [text.get_text() for text in panel.texts] == ["b (1.25)", "a (1.75)"]


def test_the_diagram_and_the_findings_name_their_corrections(made_up):
    study = made_up({label: [[place + n / 9] for n in range(7)] for place, label in enumerate("abcd")})
    assert "better than b, c and d (signed-rank test, Holm over its 3 rivals)" in contents.contents(study).findings[1]
    (panel,) = report.critical_difference(study).axes
    assert "(signed-rank test, Holm over all 6 pairs).\nToo few problems" in panel.get_xlabel()


@pytest.mark.parametrize("ticks", [4, 5])
def test_a_log_axis_has_at_least_two_labels(ticks):
    panel = Figure().subplots()
    for low, span in itertools.product([2.05, 2.2, 2.55, 2.9], [0, 0.1, 0.62, 0.89, 0.91, 1.55, 1.79, 1.81, 4.5]):
        scales.log_axis(panel, "y", 10 ** np.array([low, low + span]), 1e-9, ticks)
        assert 2 <= len(panel.get_yticks()) <= 5, (low, span)


def test_the_main_table_and_its_options(made_up):
    study = made_up({"a": [[1, 2, 6]], "b": [[1 + 1e-9, 3, 3]]})
    assert report.results(study)["a"].tolist() == pytest.approx([101, 103, np.sqrt(7)])
    (table,) = contents.results_tables(study, ["Best", "median", "worst"], errors=True)
    assert [[cell.text for cell in row if cell.bold] for row in table.rows()] == [
        ["1.0000E+00"] * 2,
        ["2.0000E+00"],
        ["3.0000E+00"],
    ]
    assert report.runtime(study).iloc[0, 2:].tolist() == pytest.approx([1, 2, 2 / 3, 2e9 / 3000])
    with pytest.raises(ValueError, match="Did you mean 'median'"):
        report.results(study, ["medain"])


@pytest.mark.parametrize("errors", [False, True])
def test_one_step_of_float32_is_a_tie(made_up, errors):
    study = made_up({"a": [[0]], "b": [[2.0**-17]], "c": [[2.0**-16]]}, dtype="float32")
    (table,) = contents.results_tables(study, ["best"], errors)
    assert table.bold.to_numpy().tolist() == [[True, True, False]]


def test_unequal_budgets_are_stated(made_up):
    study = made_up({"a": [[1]], "b": [[2]]}, evaluations=None, iterations=10)
    assert remarks.limits(study) == []
    study.runs["evaluations"] = [3000, 1000]
    assert remarks.limits(study) == ["Budgets were unequal at D = 10: a spent 3,000 evaluations a run, and b 1,000."]


@pytest.mark.parametrize(
    "errors", [{"a": [[0, 1, 1e300]]}, {"a": [[1, np.inf], []], "b": [[], [np.inf]], "c": [[], []]}]
)
def test_the_least_of_studies_get_a_report(made_up, tmp_path, monkeypatch, errors):
    monkeypatch.setattr(contents, "landscapes", lambda study: [])
    (tmp_path / "tables").mkdir()
    for name in (".written", "score.tex", "mine.tex"):
        (tmp_path / "tables" / name).write_text("score")
    page = jm.write_report(made_up(errors), tmp_path).read_text()
    assert [(tmp_path / "tables" / name).exists() for name in ("score.tex", "mine.tex")] == [False, True]
    assert "nothing to compare" in page
    assert not re.search(r">\s*(nan|&lt;NA&gt;|None)\s*<", page, re.IGNORECASE)


def test_the_command_on_an_official_study_of_format_1(run, data, tmp_path):
    shutil.copytree(data / "studies" / "format-1", tmp_path / "study")
    out, _, status = run("report study --control Published --values")
    assert (status, "published wins 0" in out) == (0, True)
    measure = pd.read_csv(tmp_path / "study" / "tables" / "complexity.csv").iloc[0]
    assert measure["(T2 - T1) / T0"] == pytest.approx((measure["T2"] - measure["T1"]) / measure["T0"])
    assert len(pd.read_csv(tmp_path / "study" / "tables" / "score.csv")) == 3


def test_the_report_of_a_tune_does_not_wait_for_jax(script):
    modules = "jaxopt_meta.report.write, jaxopt_meta.report.text, jaxopt_meta.report.learning.contents"
    assert script(f"import sys, {modules}; print('jax' in sys.modules)") == "False\n"


def test_tables_that_are_named_after_a_users_file_get_sheets_and_are_cleared_away(tmp_path):
    names = [f"paper-my [2024] microarray of the colon-{name}" for name in ("scores", "means")]
    tables = [Table(name, name, pd.DataFrame({"a": [1]})) for name in names]
    write(Contents("", [], [], [Section("", tables)]), tmp_path)
    sheets = openpyxl.load_workbook(tmp_path / "tables.xlsx").sheetnames
    assert sheets == ["paper-my -2024- microarray of t", "paper-my -2024- microarray of-2"]
    write(Contents("", [], [], [Section("", tables[:1])]), tmp_path)
    assert [path.stem for path in tmp_path.glob("tables/*.csv")] == names[:1]


def test_figures_draw_no_missing_glyph(made_up):
    figure = jm.report.error_boxes(made_up({"差分": [[1, 2]], "Δ": [[3, 4]]}))
    figure.draw_without_rendering()  # a missing glyph warns, which is an error in these tests
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["[U+5DEE][U+5206]", "Δ"]
