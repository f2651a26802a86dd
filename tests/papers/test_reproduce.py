from importlib import resources

import numpy as np
import openpyxl
import pandas as pd
import pytest

import jaxopt_meta as jm
from jaxopt_meta.learn.assessment import Assessment, Outcome
from jaxopt_meta.papers import peao
from jaxopt_meta.papers.catalogue import CATALOGUE
from jaxopt_meta.papers.experiment import Measure
from jaxopt_meta.papers.findings import QUICK
from jaxopt_meta.papers.reproduce import experiment_named
from jaxopt_meta.papers.verdicts import judge

CLAIMS = {"peao-cec2017": 43, "peao-groups": 13, "peao-ablation": 3, "peao-runtime": 3}


def mean_of(values):
    return Measure(lambda picks: np.asarray(values)[picks].mean(-1), len(values), digits=5)


def test_the_rule_accepts_another_sample_of_the_same_runs_and_rejects_a_shifted_one():
    ours, theirs = np.random.default_rng(0).normal(500, 10, (2, 1000, 30))
    verdicts = [
        [judge(str(other.mean() + shift), mean_of(own)).reproduced for own, other in zip(ours, theirs, strict=True)]
        for shift in (0, 15)
    ]
    assert np.mean(verdicts[0]) > 0.95 > 0.05 > np.mean(verdicts[1])


def test_rounding_bounds_and_statements():
    assert [judge("1.0000E+02", mean_of([value])).reproduced for value in (100.004, 100.006)] == [True, False]
    assert [judge("0", mean_of([value])).reproduced for value in (9e-9, 2e-8)] == [True, False]
    assert [judge("0.05", mean_of([p])._replace(at_most=True)).reproduced for p in (1e-9, 0.06)] == [True, False]
    assert not judge("true", Measure(lambda picks: np.array([False]))).reproduced


def test_counts_and_tests_are_measured_as_the_paper_prints_them(made_up):
    errors = {label: [[5, 7]] * 8 for label in peao.TEN} | {"jSO": [[0, 0]] * 8}
    errors["PEAO"] = [[0, 0.001], [5, 7.001], [5, 7.1], *[[1, 2]] * 5]
    studies = peao.Studies(made_up(errors))

    def measured(subject, metric):
        return peao._measure(studies, subject, metric).figures(np.array([[0, 1]]))[0]

    assert measured("PEAO", "functions_with_best_mean") == 7
    assert measured("PEAO", "functions_with_best_best") == 8
    assert measured("PEAO", "functions_where_best_is_optimal") == 1
    assert measured("SCA F3", "std") == pytest.approx(np.sqrt(2))
    assert measured("PEAO vs PO", "wilcoxon_p") == pytest.approx(
        2 * 4 / 256
    )  # sums up to 3 of the ranks 1, 2, 5, ..., 8


def test_the_catalogue_has_each_experiment_that_has_claims():
    stated = pd.read_csv(resources.files("jaxopt_meta.papers") / "claims.csv")
    assert set(stated["experiment"]) == set(CATALOGUE)
    assert all(experiment_named(name.upper()).paper for name in CATALOGUE)


@pytest.mark.slow
@pytest.mark.parametrize("name", CLAIMS)
def test_a_quick_run_says_so_and_gives_no_verdicts(run, tmp_path, name):
    out, _, status = run(f"reproduce {name} --quick --out out")
    claims, folder = pd.read_csv(tmp_path / "out" / "claims.csv"), tmp_path / "out"
    assert (status, len(claims), claims["measured"].isna().any()) == (0, CLAIMS[name], False)
    assert set(claims["verdict"]) == set(claims["fair_verdict"]) == {"none: a quick run"}
    texts = [path.read_text() for path in (folder / "report.html", folder / "tables.md", *folder.glob("tables/[!.]*"))]
    assert all("A shortened run" in text for text in (out, *texts))
    assert all(
        any(row[0].value == QUICK for row in sheet.rows) for sheet in openpyxl.load_workbook(folder / "tables.xlsx")
    )
    fair = jm.load_study(folder / "fair")
    assert (set(fair.runs["evaluations"]), list(fair.optimizers)[-2:]) == ({3000}, ["jSO", "Random"])
    assert "holds the experiment" in run(f"reproduce {name} --out out")[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "count"),
    [("peao-bilstm", 25), ("sho-networks", 8), ("epo-genes", 10), ("camel-svm", 183), ("dohho-images", 21)],
)
def test_a_quick_run_of_an_experiment_on_learning(run, tmp_path, data, name, count):
    images = data.parents[2] / "shared" / "data" / "images" / "stenosis_patches"
    if name == "dohho-images" and not images.exists():
        pytest.skip("the images are not at hand")
    out, messages, status = run(f"reproduce {name} --quick --out out" + f" --data {images}" * (name == "dohho-images"))
    assert (status, QUICK in out) == (0, True), messages
    claims = pd.read_csv(tmp_path / "out" / "claims.csv")
    assert (len(claims), set(claims["verdict"])) == (count, {"none: a quick run"})
    assert claims["measured"].notna().sum() >= 8


def test_claims_without_their_data_are_not_testable(tmp_path):
    claims = jm.reproduce("dohho-images", tmp_path)
    assert (set(claims["verdict"]), set(claims["note"])) == ({"not testable"}, {"it needs images, through --data"})
    with pytest.raises(ValueError, match="takes no --data"):
        jm.reproduce("sho-networks", tmp_path / "other", data=tmp_path)


def test_a_score_from_one_split_is_judged_with_its_sampling_error():
    def verdict(paper, wrong):
        y = np.arange(114) % 2
        outcome = Outcome("SHO", "gru", 1, np.arange(114), np.eye(2)[y ^ (np.arange(114) < wrong)])
        results = {"wdbc": Assessment("tune", "wdbc", ["b", "m"], y, None, [], [], "", "", 30, [outcome])}
        return judge(
            paper, experiment_named("sho-networks").measure(results, "wdbc: SHO-GRU", "accuracy_pct")
        ).reproduced

    assert [verdict(paper, 4) for paper in ("96.49", "93.0", "85.0")] == [True, True, False]
    assert [verdict(paper, 0) for paper in ("99.12", "92.0")] == [True, False]
