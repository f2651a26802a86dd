"""Against SciPy called plainly, counts by brute force, and examples worked by hand."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jaxopt_meta as jm
from jaxopt_meta import report
from jaxopt_meta.report import significance, summaries, ties
from jaxopt_meta.report.contents import contents
from jaxopt_meta.report.figures.ranking import cliques

RNG = np.random.default_rng(0)
ERRORS = {name: RNG.lognormal(level, 1, (12, 20)) for name, level in (("a", 0), ("b", 0.2), ("c", 1.5), ("d", -1.5))}
COMPARISONS = [report.rank_sum, report.paired_t, report.signed_rank, report.wins, report.friedman, report.pairwise]


@pytest.fixture(scope="module")
def study(made_up):
    return made_up(ERRORS)


def test_holm():
    assert significance.holm([0.01, 0.04, 0.03, 0.005]).tolist() == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_each_problem(study):
    ranks, t = (table(study).query("problem == 'cec2017-f3'") for table in (report.rank_sum, report.paired_t))
    ours, rivals = ERRORS["a"][2], [ERRORS[name][2] for name in "bcd"]
    p = [stats.mannwhitneyu(ours, theirs).pvalue for theirs in rivals]
    assert ranks["p"].tolist() == pytest.approx(p)
    assert ranks["p_holm"].min() == pytest.approx(3 * min(p))
    assert ranks["outcome"].tolist() == ["tie", "win", "loss"]
    assert ranks["a12"].tolist() == pytest.approx([(ours[:, None] < theirs).mean() for theirs in rivals])
    expected = np.array([stats.ttest_rel(theirs, ours) for theirs in rivals])
    np.testing.assert_allclose(t[["t", "p"]].to_numpy(float), expected)
    d = [(theirs.mean() - ours.mean()) / np.sqrt((ours.var(ddof=1) + theirs.var(ddof=1)) / 2) for theirs in rivals]
    assert t["cohens_d"].tolist() == pytest.approx(d)


def test_across_problems(study):
    means = {name: errors.mean(axis=1) for name, errors in ERRORS.items()}
    across = report.signed_rank(study, control="B")
    assert across["p"].tolist() == pytest.approx([stats.wilcoxon(means["b"], means[name]).pvalue for name in "acd"])
    assert across["lower"].tolist() == [(means["b"] < means[name]).sum() for name in "acd"]
    ranks = report.friedman(study)
    assert ranks["p"][0] == pytest.approx(stats.friedmanchisquare(*means.values()).pvalue)
    assert ranks[["optimizer", "mean_rank"]].to_numpy()[[0, -1]].tolist() == [["d", 1], ["c", 4]]
    counts = report.wins(study).set_index("optimizer")[["wins", "ties", "losses"]]
    assert (counts.sum(axis=1) == 12).all()
    assert counts["wins"]["c"] == report.rank_sum(study).query("optimizer == 'c' and p_holm < 0.05")["p"].count()
    with pytest.raises(ValueError, match="Unknown control 'e'"):
        report.wins(study, "e")


few = st.lists(st.integers(0, 3), min_size=1, max_size=5).map(lambda values: np.array(values, float))


@given(few, few)
def test_small_samples_with_ties_get_the_exact_p(ours, theirs):
    ranks = stats.rankdata([*ours, *theirs])
    sums, seen = np.array([sum(part) for part in itertools.combinations(ranks, len(ours))]), ranks[: len(ours)].sum()
    exact = min(1, 2 * min((sums <= seen).mean(), (sums >= seen).mean()))
    assert significance.rank_sum(ours, theirs).p == pytest.approx(exact)


@pytest.mark.parametrize(
    ("ours", "theirs", "unsolved"), [(30, 30, 4), (30, 30, 5), (30, 30, 6), (51, 3, 1), (99, 99, 4)]
)
def test_mostly_solved_runs_get_the_p_of_fishers_test(ours, theirs, unsolved):
    p = significance.rank_sum(np.zeros(ours), (np.arange(theirs) < unsolved).astype(float)).p
    exact = 2 * stats.fisher_exact([[ours, 0], [theirs - unsolved, unsolved]], "greater").pvalue
    assert p == pytest.approx(exact, rel=1e-9 if ours < 60 else 0.15)


@pytest.mark.parametrize(("ours", "theirs", "solved"), [(100, 100, 0.9), (130, 20, 0.2)])
def test_large_samples_with_ties_get_nearly_the_exact_p(monkeypatch, ours, theirs, solved):
    rng = np.random.default_rng(0)
    runs = [rng.random(size) * (rng.random(size) > solved) for size in (ours, theirs)]
    sampled = significance.rank_sum(*runs).p
    monkeypatch.setattr(significance, "_MOST_EXACT", 200)
    assert sampled == pytest.approx(significance.rank_sum(*runs).p, abs=0.03)


def test_rounding_is_no_win(made_up):
    noise = RNG.uniform(0, 4e-9, (12, 20))
    study = made_up({"a": noise, "b": noise + 5e-9})
    for table in (report.rank_sum(study), report.signed_rank(study), report.paired_t(study), report.friedman(study)):
        assert (table["p"] == 1).all()
    assert set(report.rank_sum(made_up({"a": noise, "b": noise + 2e-8}))["outcome"]) == {"win"}
    large = np.array([1e12, np.nextafter(1e12, 2e12), 1e12 + 1, np.inf, np.inf])
    assert ties.merge_ties(large, ties.compute_rounding(large)).tolist() == [1e12, 1e12, 1e12 + 1, np.inf, np.inf]


@pytest.mark.parametrize(
    "errors",
    [
        {"a": [[0, 0, 0]] * 3, "b": [[1, 1, 1]] * 3, "c": [[1, 1, 1]] * 3},  # where the approximations say p < 0.05
        {"a": [[2, 2]] * 12, "b": [[2, 2]] * 12, "c": [[2, 2]] * 12},
        {"a": [[1]], "b": [[2]]},
        {"a": [[1, 2]]},
        {"a": [[1, 2], []], "b": [[], [3, 4]]},
        {"a": [[1, 2], [1, 2]], "b": [[3], []], "c": [[], []]},
        {"a": [[1, np.inf], [np.inf] * 2], "b": [[np.inf] * 2] * 2},
        {"a": [[1e200, 3e200]], "b": [[2e200, 5e200]]},
    ],
)
def test_small_and_odd_studies_get_a_reason_and_never_a_false_significance(made_up, errors):
    for table in (compare(made_up(errors)) for compare in COMPARISONS):
        explained = table["note"] != "" if "note" in table else np.zeros(len(table), bool)
        assert not table[~explained].isna().any(axis=None)
        assert not (table.filter(["p", "p_holm"]) < 0.05).any(axis=None)
        assert set(table.get("outcome", [])) <= {"tie"}


def test_it_says_when_a_sample_could_never_be_significant(made_up):
    def notes(runs, problems):
        study = made_up({"a": [list(range(runs))] * problems, "b": [list(range(10, 10 + runs))] * problems})
        return (
            report.rank_sum(study)["note"][0],
            report.signed_rank(study)["note"][0],
            report.friedman(study)["note"][0],
        )

    assert all("too few" in note for note in notes(3, 5))  # 2 / 20 and 2 / 32
    assert notes(4, 6) == ("", "", "")


def test_the_cec2022_score_of_the_organisers_example(made_up):
    order = "PRQQRPQPRQPR"
    study = made_up(
        {name: [[1 + i for i, own in enumerate(order) if own == name]] for name in "PQR"}, official="cec2022"
    )
    assert report.official_score(study)[["optimizer", "score"]].to_numpy().tolist() == [["Q", 18], ["P", 16], ["R", 14]]


def test_the_cec2022_score_orders_solved_runs_by_their_evaluations(made_up):
    study = made_up({"slow": [[0, 0]], "fast": [[0, 1e-7]]}, official="cec2022")
    study.runs["evaluations"] = [900, 800, 100, 1000]
    assert report.official_score(study)["score"].tolist() == [2, 2]


def test_more_runs_earn_no_higher_cec2022_score(made_up):
    study = made_up({"few": [[1, 2]], "many": [[3] * 10], "last": [[4, 5]]}, official="cec2022")
    assert report.official_score(study)[["optimizer", "score"]].to_numpy().tolist() == [
        ["few", 200],
        ["many", 100],
        ["last", 0],
    ]


def test_the_cec2017_score_leaves_out_f2(made_up):
    study = made_up({"a": [[1, 3], [900, 900], [4, 4]], "b": [[0, 2], [0, 0], [11, 11]]}, official="cec2017")
    table = report.official_score(study)
    assert table[["error_sum", "rank_sum", "score"]].to_numpy().ravel() == pytest.approx([0.6, 0.3, 100, 1.2, 0.3, 75])
    assert report.official_score(made_up({"a": [[0]], "b": [[0]]}, official="cec2017"))["score"].tolist() == [100, 100]


def test_bars_join_ranges_without_a_difference():
    assert cliques(list("abcde"), {frozenset(pair) for pair in ("ac", "be", "de")}) == [("a", "b"), ("b", "d")]


def test_ties_do_not_chain(made_up):
    steps = 9e-9 * np.arange(40)
    assert report.rank_sum(made_up({"a": [1 + steps[:20]], "b": [1 + steps[20:]]}))["outcome"].tolist() == ["win"]


@given(st.lists(st.floats(-1, 1), min_size=1), st.floats(0, 1))
def test_merged_ties_keep_order_and_stay_within_tolerance(values, tolerance):
    values = np.array(values)
    merged = ties.merge_ties(values, tolerance)
    assert ((merged <= values) & (values - merged <= tolerance)).all()
    assert (np.diff(merged[np.argsort(values)]) >= 0).all()


def test_units_of_a_users_problem_change_no_statistic():
    def compare_optimizers(scale):
        problem = jm.Problem(
            lambda x: scale * ((x - 1) ** 2).sum(axis=1), [(-5, 5)] * 3, optimum=0, jit=False, batch=True
        )
        return jm.benchmark(["de", "random"], problem, runs=10, population=10, evaluations=600)

    small = compare_optimizers(2.0**-40)
    expected = stats.mannwhitneyu(*(runs for _, runs in small.runs.groupby("optimizer")["best"])).pvalue
    assert report.rank_sum(small)[["p", "outcome"]].to_numpy().tolist() == [[pytest.approx(expected), "win"]]
    large = compare_optimizers(1.0)
    assert summaries.lowest(small, report.results(small)).equals(summaries.lowest(large, report.results(large)))
    for draw in (report.convergence, report.error_boxes, report.std_boxes):
        limits = [draw(study).axes[0].viewLim for study in (small, large)]
        axis = "intervaly" if draw is report.convergence else "intervalx"
        np.testing.assert_allclose(getattr(limits[0], axis) * 2.0**40, getattr(limits[1], axis))
    np.testing.assert_allclose(
        *(report.ecdf(study).axes[0].lines[0].get_ydata() for study in (small, large)), atol=0.01
    )


def test_signed_rank_of_equal_differences_is_the_sign_test():
    ours = np.arange(14) / 10
    theirs = ours + np.repeat([0.1, -0.1], [11, 3])
    assert significance.signed_rank(ours, theirs).p == pytest.approx(stats.binomtest(11, 14).pvalue)


@given(st.lists(st.sampled_from([-3.0, -2.0, -1.0, 1.0, 2.0, 3.0]), min_size=2, max_size=10))
def test_signed_rank_with_ties_matches_enumeration(gains):
    gains = np.array(gains)
    ranks = stats.rankdata(np.abs(gains))
    sums = np.array(list(itertools.product([-1, 1], repeat=len(gains)))) @ ranks
    expected = (np.abs(sums) >= abs(np.sign(gains) @ ranks)).mean()
    assert significance.signed_rank(0 * gains, gains).p == pytest.approx(expected)


def test_runs_below_the_optimum_are_the_first_finding(tmp_path):
    problems = [
        jm.Problem(lambda x: x @ x - 3, [(-5, 5)] * 3, name="wrong", jit=False, optimum=0),
        jm.Problem(lambda x: max(x @ x - 2, -1e-16), [(-5, 5)] * 3, name="rounded", jit=False, optimum=0),
    ]
    study = jm.benchmark("de", problems, runs=2, population=10, evaluations=600, out=tmp_path)
    assert (study.runs["error"] < 0).all()
    first, second = contents(study).findings
    assert first.startswith("wrong (D = 3) has 2 runs below the optimum")
    assert "below the optimum" not in second
    wrong, rounded = report.convergence(study).axes
    assert (wrong.get_yscale(), rounded.get_yscale()) == ("linear", "log")
    assert wrong.get_ylim()[0] < -2.9
    assert jm.write_report(study) == tmp_path.resolve() / "report.html"
