"""The SVM and the nearest neighbours, against scikit-learn's. Most tasks have one shape, and so share a program."""

from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from jaxopt_meta.learn.classifiers import neighbours
from jaxopt_meta.learn.classifiers.gram import MOST_ROWS
from jaxopt_meta.learn.classifiers.neighbours import Neighbours
from jaxopt_meta.learn.classifiers.svm import KERNELS, SVM, WALKOVER
from jaxopt_meta.learn.classifiers.task import Task
from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.compilation import get_compile_seconds

both = pytest.mark.parametrize("kind", [SVM, Neighbours])
# Against SVC solved to 1e-6. That is about as close as SVC comes at its own default tolerance.
CLOSE = {"atol": 5e-3, "rtol": 2e-3}


def blobs(rows=60, columns=12):
    rng, y = np.random.default_rng(0), np.arange(rows) % 3
    return scale(rng.normal(size=(rows, columns)) + 0.6 * rng.normal(size=(3, columns))[y]).astype(np.float32), y


def folded(x, y, folds=4):
    splits = list(StratifiedKFold(folds, shuffle=True, random_state=0).split(x, y))
    counts = np.stack([np.bincount(train, minlength=len(y)) for train, _ in splits])
    queries = np.stack([np.resize(test, -(-len(y) // folds)) for _, test in splits])
    return Task(x, y, y.max() + 1, counts, queries, np.ones(y.max() + 1))


def bootstrapped(x, y):
    rows = len(y)
    counts = np.vstack([np.random.default_rng(0).multinomial(rows, np.full(rows, 1 / rows), 3), np.ones(rows, int)])
    return Task(x, y, 3, counts, np.tile(np.arange(rows), (4, 1)), np.array([1.0, 2.0, 0.75]))


def masks_for(task, *shares):
    return np.random.default_rng(0).random((len(shares), task.x.shape[1])) < np.array(shares)[:, None]


def svc(task, mask, method, **settings):
    """What `method` of a fitted SVC says of each fit's queries."""
    x, weights = task.x[:, mask], task.counts * task.class_weights[task.y]
    model = SVC(decision_function_shape="ovo", **settings)
    fitted = (model.fit(x[own > 0], task.y[own > 0], sample_weight=own[own > 0]) for own in weights)
    return np.stack([getattr(fit, method)(x[rows]) for fit, rows in zip(fitted, task.queries, strict=True)])


def knn_votes(task, mask, k):
    x, votes = task.x[:, mask].astype(float), np.zeros((*task.queries.shape, task.classes))
    for own, counts, queries in zip(votes, task.counts, task.queries, strict=True):
        model = KNeighborsClassifier(min(k, counts.sum())).fit(x.repeat(counts, axis=0), task.y.repeat(counts))
        own[:, model.classes_] = (model.predict_proba(x[queries]) * model.n_neighbors).round()
    return votes * task.class_weights


def check_neighbours(task, masks, k):
    answers, votes = Neighbours(task, k)(masks), np.stack([knn_votes(task, mask, k) for mask in masks])
    np.testing.assert_allclose(answers.evidence, np.log(votes + 0.5), atol=1e-5)
    np.testing.assert_array_equal(answers.predicted, votes.argmax(axis=-1))
    assert not answers.unconverged.any()


@pytest.fixture(scope="module")
def wdbc():
    x, y = load_breast_cancer(return_X_y=True)
    return folded(scale(x).astype(np.float32), y, 10)


# Boxes are binary fractions. With every row on a bound a range of intercepts is optimal, and libsvm leaves its middle
# for one end when rounding lifts a row off its bound.
@pytest.mark.parametrize("make", [folded, bootstrapped])
@pytest.mark.parametrize("kernel", KERNELS[:3])
@pytest.mark.parametrize(("C", "gamma"), [(1.0, np.nan), (2**-6, 0.5), (8.0, 0.03)])
def test_svm_decides_and_votes_as_svc(make, kernel, C, gamma):
    task = make(*blobs())
    model, masks = SVM(task), masks_for(task, 0.5, 1)
    answers, settings = model(masks, kernel, C, gamma), {"kernel": kernel, "C": C, "tol": 1e-6}
    settings["gamma"] = "auto" if np.isnan(gamma) else gamma
    expected = np.stack([svc(task, mask, "decision_function", **settings) for mask in masks])
    np.testing.assert_allclose(model.decisions(masks, kernel, C, gamma), expected, **CLOSE)
    ab, ac, bc = np.moveaxis(expected, -1, 0)
    np.testing.assert_allclose(answers.evidence, np.stack(np.minimum([ab, -ab, -ac], [ac, bc, -bc]), axis=-1), **CLOSE)
    clear = abs(expected).min(axis=-1) > CLOSE["atol"]
    predicted = np.stack([svc(task, mask, "predict", **settings) for mask in masks])
    np.testing.assert_array_equal(answers.predicted[clear], predicted[clear])
    assert not answers.unconverged.any()


@pytest.mark.parametrize(("kernel", "C", "gamma"), [("rbf", 1, 0.1), ("linear", 1, 1), ("poly", 1, 0.1)])
def test_svm_evidence_for_two_classes_is_the_decision_value(wdbc, kernel, C, gamma):
    masks = masks_for(wdbc, 0.5)
    answers = SVM(wdbc)(masks, kernel, C, gamma)
    expected = svc(wdbc, masks[0], "decision_function", kernel=kernel, C=C, gamma=gamma, tol=1e-6)
    np.testing.assert_allclose(answers.evidence[0], np.stack([-expected, expected], axis=-1), **CLOSE)
    assert not answers.unconverged.any()


def test_a_nearly_flat_rbf_kernel_keeps_its_digits(wdbc):
    def shifted(a, b):  # libsvm rounds kernels to float32, so it needs the same help; a constant changes no fit
        return np.expm1(-cdist(a, b, "sqeuclidean") / 2**15)

    masks = masks_for(wdbc, 0.5)
    expected = svc(wdbc, masks[0], "decision_function", kernel=shifted, C=2**15, tol=1e-6)
    np.testing.assert_allclose(SVM(wdbc)(masks, "rbf", 2**15, 2**-15).evidence[0, ..., 1], expected, **CLOSE)


def test_sigmoid_is_as_accurate_as_svc(wdbc):
    masks, truth = masks_for(wdbc, 0.3, 0.5, 1), wdbc.y[wdbc.queries]
    for mask, predicted in zip(masks, SVM(wdbc)(masks, "sigmoid").predicted, strict=True):
        expected = svc(wdbc, mask, "predict", kernel="sigmoid", gamma="auto")
        assert (predicted == truth).mean() == pytest.approx((expected == truth).mean(), abs=0.01)


def test_svm_counts_the_fits_that_it_cuts_short(wdbc):
    answers = SVM(wdbc)(masks_for(wdbc, 0.2).repeat(2, axis=0), "linear", [0.1, 2**15])
    assert answers.unconverged.tolist() == [0, 10]


@pytest.mark.parametrize("make", [folded, bootstrapped])
@pytest.mark.parametrize("k", [4, 1000])
def test_neighbours_vote_as_scikit_learn(make, k):
    task = make(*blobs())
    check_neighbours(task, masks_for(task, 0.3, 0.5, 1), k)


def test_neighbours_on_real_data(wdbc):
    check_neighbours(wdbc, masks_for(wdbc, 0.3, 1), 5)


@pytest.mark.parametrize(("columns", "sizes"), [(24, [3, 16, 17]), (700, [128, 257, 700])])
def test_neighbours_of_long_tables_come_fit_by_fit(monkeypatch, columns, sizes):
    monkeypatch.setattr(neighbours, "_MOST_CACHED", 0)
    check_neighbours(folded(*blobs(columns=columns)), np.arange(columns)[::-1] < np.array(sizes)[:, None], 4)


def test_neighbours_in_fits_of_fewer_than_k_rows():
    task = folded(*blobs())
    check_neighbours(task._replace(counts=task.counts * (np.arange(60) < 3)), masks_for(task, 1), 4)


def test_tied_neighbours_share_the_votes():
    x, y = blobs()
    task = folded(x, y * (np.arange(60) < 30))
    votes = np.exp(Neighbours(task, 4)(masks_for(task, 0)).evidence[0, :, 0]) - 0.5
    np.testing.assert_allclose(votes, 4 * task.counts @ np.eye(3)[task.y] / 45, rtol=1e-5)


def test_wide_tables_are_summed_in_blocks():
    task = folded(*blobs(columns=700))
    masks = np.arange(700)[::-1] < np.array([[3], [256], [257], [700]])
    check_neighbours(task, masks, 4)
    expected = np.stack([svc(task, mask, "decision_function", gamma="auto", tol=1e-6) for mask in masks])
    np.testing.assert_allclose(SVM(task).decisions(masks), expected, **CLOSE)


def test_a_class_that_a_fit_lacks_is_never_predicted():
    task = bootstrapped(*blobs())
    task = task._replace(counts=task.counts * np.stack([task.y != 0, task.y != 1, task.y != 2, task.y == 1]))
    masks = masks_for(task, 1)
    check_neighbours(task, masks, 4)
    answers = SVM(task)(masks)
    pairs = task._replace(counts=task.counts[:3], queries=task.queries[:3])
    np.testing.assert_array_equal(answers.predicted[0, :3], svc(pairs, masks[0], "predict", gamma="auto"))
    assert (answers.predicted[0, 3] == 1).all()
    assert (answers.evidence[0, 3] == [-WALKOVER, WALKOVER, -WALKOVER]).all()


def test_degenerate_data_and_extreme_settings_stay_finite():
    x, y = blobs()
    x[:, 0], x[:, 1], x[:20], x[-1] = 0, 3, x[20:40], 1000
    task, extremes = folded(x, y), [2.0**-15, 2.0**15]
    masks = np.arange(12) < np.array([[0], [1], [2], [3], [12]])
    answers = [SVM(task)(masks, kernel, C, g) for kernel in KERNELS for C in extremes for g in [*extremes, np.nan]]
    for own in [*answers, Neighbours(task, 4)(masks)]:
        assert np.isfinite(own.evidence).all()
        assert np.isin(own.predicted, range(3)).all()


def mixed(task):
    """Answers to a population with settings of its own for each subset."""
    masks = masks_for(task, *np.linspace(0.3, 1, 8))
    settings = np.tile(KERNELS, 2), np.geomspace(0.1, 3, 8), np.resize([np.nan, 0.05, 0.02], 8)
    return [(SVM(task), (masks, *settings)), (Neighbours(task, 4), (masks,))]


def check_alone(model, arguments):
    """A subset's answer is the same on its own, from any thread."""
    with ThreadPoolExecutor(2) as pool:
        alone = list(pool.map(lambda *own: model(own[0][None], *own[1:]), *arguments))
    for whole, parts in zip(model(*arguments), zip(*alone, strict=True), strict=True):
        np.testing.assert_array_equal(whole, np.concatenate(parts))


def test_answers_do_not_depend_on_the_population_or_on_x64():
    for model, arguments in mixed(folded(*blobs())):
        check_alone(model, arguments)
    expected = [model(*arguments) for model, arguments in mixed(folded(*blobs()))]
    with jax.enable_x64(True):
        np.testing.assert_equal([model(*arguments) for model, arguments in mixed(folded(*blobs()))], expected)


def test_accelerators_give_the_same_answers_in_chunks(monkeypatch):
    cases = mixed(bootstrapped(*blobs(columns=700)))
    expected = [model(*arguments) for model, arguments in cases]
    monkeypatch.setattr(devices, "on_cpu", lambda: False)
    monkeypatch.setattr(devices.Device, "here", lambda: devices.Device("gpu", "small", 3_500_000))
    for (model, arguments), own in zip(cases, expected, strict=True):
        np.testing.assert_allclose(model(*arguments).evidence, own.evidence, **CLOSE)
        check_alone(model, arguments)


@both
def test_similar_tasks_and_other_populations_compile_nothing(kind):
    kind(folded(*blobs(61)))(np.ones((1, 12), bool))
    before = get_compile_seconds()
    for rows, columns, subsets in (62, 9, 3), (63, 15, 0), (64, 12, 40):
        assert len(kind(folded(*blobs(rows, columns)))(np.ones((subsets, columns), bool)).predicted) == subsets
    assert get_compile_seconds() == before


@both
def test_too_many_rows_and_misshapen_masks_are_refused(kind):
    with pytest.raises(ValueError, match="at most 10,000, not 10,001"):
        kind(folded(*blobs(MOST_ROWS + 1, 1)))
    with pytest.raises(ValueError, match=r"\(subsets, 12\)"):
        kind(folded(*blobs()))(np.ones(12, bool))


def test_bad_settings_are_refused():
    task = folded(*blobs())
    for settings in {"kernel": "cubic"}, {"C": 0}, {"C": np.nan}, {"gamma": -1}:
        with pytest.raises(ValueError, match=next(iter(settings))):
            SVM(task)(masks_for(task, 1), **settings)
    with pytest.raises(ValueError, match="k must"):
        Neighbours(task, 0)


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "fits", "m"), [(3, 1, 1), (8, 2, 8), (9, 9, 1), (17, 1, 17), (130, 3, 40)])
@pytest.mark.parametrize("classes", [1, 2, 5])
def test_odd_shapes_compile(rows, fits, m, classes):
    """XLA simplifies programs by their shapes, which `as_one_kernel` must survive."""
    x = np.linspace(-1, 1, rows, dtype=np.float32)[:, None]
    queries = np.arange(fits * m).reshape(fits, m) % rows
    task = Task(x, np.arange(rows) % classes, classes, np.ones((fits, rows)), queries, np.ones(classes))
    masks = masks_for(task, 1)
    np.testing.assert_array_equal(Neighbours(task, 1)(masks).predicted[0], task.y[queries])
    assert np.isfinite(SVM(task)(masks).evidence).all()


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "columns"), [(200, 50_000), (5_000, 100)])
def test_memory_stays_under_four_gigabytes(script, rows, columns):
    code = f"""
import resource, runpy, sys
from types import SimpleNamespace
here = SimpleNamespace(**runpy.run_path({__file__!r}))
x, y = here.blobs({rows}, {columns})
for task in here.folded(x, y, 10), here.bootstrapped(x, y):
    for kind in here.SVM, here.Neighbours:
        kind(task)(here.masks_for(task, 0.1, 1))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""
    assert int(script(code)) < 4e9
