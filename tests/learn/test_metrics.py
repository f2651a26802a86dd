import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as theirs

from jaxopt_meta.learn import metrics
from jaxopt_meta.learn.validation import Validation, error_632_plus


@given(st.integers(0, 1000), st.integers(2, 4))
def test_metrics_are_scikit_learns(seed, classes):
    rng = np.random.default_rng(seed)
    y, weights = np.arange(40) % classes, rng.integers(1, 4, 40)
    chances = rng.integers(1, 5, (40, classes)) + np.eye(classes)[y]  # with ties
    chances /= chances.sum(1, keepdims=True)
    called, own = chances.argmax(1), {"sample_weight": weights}
    average = own | {"average": "binary" if classes == 2 else "macro", "zero_division": 0}
    scores = chances[:, 1] if classes == 2 else chances
    negatives = [theirs.recall_score(y != c, called != c, **own) for c in range(classes == 2, classes)]
    wanted = {
        "accuracy": theirs.accuracy_score(y, called, **own),
        "precision": theirs.precision_score(y, called, **average),
        "recall": theirs.recall_score(y, called, **average),
        "specificity": np.mean(negatives),
        "f1": theirs.f1_score(y, called, **average),
        "auc": theirs.roc_auc_score(y, scores, multi_class="ovr", **own),
        "balanced_accuracy": theirs.balanced_accuracy_score(y, called, **own),
        "mcc": theirs.matthews_corrcoef(y, called, **own),
        "mse": theirs.brier_score_loss(y, scores, scale_by_half=True, **own),
        "log_loss": theirs.log_loss(y, chances, **own),
    }
    for name in metrics.ALL:
        assert metrics.measure(name, y, chances, np.array([weights] * 2)) == pytest.approx([wanted[name]] * 2), name
        assert metrics.measure(name, y, np.array([chances] * 2), weights) == pytest.approx([wanted[name]] * 2), name


def test_the_loss_breaks_ties_and_never_outweighs_a_row():
    y, right = np.arange(1000) % 2, np.eye(2)[np.arange(1000) % 2]
    one_wrong = 30 * right
    one_wrong[0] = [0, 1e-3]
    costs = metrics.cost("accuracy", y, np.array([5 * right, 1e-3 * right, one_wrong, np.nan * right]), np.ones(2))
    assert costs[0] < costs[1] < costs[2] < costs[3] == np.inf


def test_balanced_weights_make_accuracy_balanced():
    y = np.array([0] * 9 + [1])
    weights = metrics.class_weights("balanced", y, 2)
    assert metrics.cost("accuracy", y, np.tile([1.0, 0], (10, 1)), weights) == pytest.approx(0.5, abs=1e-5)


def test_the_632_plus_estimate_by_hand():
    y, left_out = np.array([0, 0, 1, 1]), np.array([[1, 0, 1, 0], [1, 1, 0, 0], [0, 0, 0, 0]], bool)
    predicted = np.array([[1, 1, 1, 0], [0, 0, 0, 0], [1, 1, 0, 0]])
    # Rows 1 to 3 were left out, with errors of 1/2, 0 and 0, so 1/6. The full fit makes none, and chance gives 1/2.
    share = 0.632 / (1 - 0.368 / 3)
    assert error_632_plus(y, predicted, left_out, y, np.ones(2)) == pytest.approx(share / 6)
    # An error above chance is capped, and then counts fully.
    assert error_632_plus(y, np.tile(1 - y, (3, 1)), left_out, y, np.ones(2)) == pytest.approx(0.5)
    # Without overfitting it is the plain .632 estimate.
    assert error_632_plus(y, predicted, left_out, np.array([0, 0, 0, 1]), np.ones(2)) == pytest.approx(
        0.368 / 4 + 0.632 / 6
    )


@pytest.mark.parametrize("resamples", [0, 7])
def test_inner_fits_never_divide_a_group(resamples):
    groups = np.arange(60) // 3
    counts = Validation(groups % 2, groups, np.ones(2), 5, resamples, 0).task(np.zeros((60, 1))).counts
    assert len(counts) == (resamples + 1 if resamples else 5)
    assert not np.ptp(counts.reshape(-1, 20, 3), axis=2).any()
