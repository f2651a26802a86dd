import jax
import numpy as np
import pytest
from scipy.special import expit, log_softmax

from jaxopt_meta.learn import metrics
from jaxopt_meta.learn.models import epochs, layered, trainer
from jaxopt_meta.learn.models.network import Network
from jaxopt_meta.learn.models.trained import NETWORKS
from jaxopt_meta.learn.models.trainer import Settings, Trainer
from jaxopt_meta.runtime import devices

pytestmark = pytest.mark.xdist_group("trainer")  # these share programs
SOLVERS = ("adam", "sgd", "rmsprop")
SHAPES = {"step": (1, 6), "sequence": (6, 1), "row": (6,)}
X = np.random.default_rng(1).normal(size=(90, 6)).astype(np.float32)
Y = (X[:, :3] + X[:, 3:]).argmax(1)


def made(name="mlp", layout="row", seed=0, **more):
    more["solvers"] = SOLVERS if name == "mlp" else SOLVERS[:1]
    return Trainer(NETWORKS[name](SHAPES[layout], 3), X[:70], np.eye(3)[Y[:70]], seed, X[70:], **more)


def scored(own, candidates):
    return [score for _, score in sorted(own.scores(candidates), key=lambda pair: pair[0])]


@pytest.mark.parametrize(
    "case",
    ["bilstm step adam", "gru step adam", "bilstm sequence adam", "gru sequence adam", "cnn row adam"]
    + [f"mlp row {solver}" for solver in SOLVERS],
)
def test_padded_networks_train_as_pytorch_trains_the_narrow_ones(data, case):
    (name, layout, solver), saved = case.split(), dict(np.load(data / "torch_training.npz"))
    start = {key.partition("/")[2]: value for key, value in saved.items() if key.startswith(f"{case}/")}
    network, targets = NETWORKS[name](SHAPES[layout], 3), np.diag(saved["by_class"])[saved["y"]]
    own = Trainer(
        network, saved["x"], targets, 0, saved["x"], given=start, solvers=SOLVERS if name == "mlp" else [solver]
    )
    ours = scored(own, [Settings(5, count, 64, 0.01, 0, 4 * (name == "cnn"), solver) for count in (1, 2, 3)])
    np.testing.assert_allclose(log_softmax(ours, axis=-1), log_softmax(saved[case], axis=-1), atol=2e-5)


@pytest.mark.parametrize(("name", "layout"), [("bilstm", "step"), ("dbn", "row")])
def test_padding_changes_only_the_rounding(monkeypatch, name, layout):
    candidate = Settings(units=11, epochs=20, batch_size=45, learning_rate=0.01, dropout=0.3)
    (padded,) = scored(made(name, layout), [candidate])
    monkeypatch.setattr(Network, "padded", lambda self: self)
    np.testing.assert_allclose(scored(made(name, layout), [candidate])[0], padded, atol=1e-4)


def mixed(count):
    rng = np.random.default_rng(2)
    sizes = zip(rng.integers(1, 33, count), rng.integers(1, 40, count), rng.integers(1, 100, count), strict=True)
    return [
        Settings(*map(int, own), 10 ** rng.uniform(-3, -2), rng.uniform(0, 0.5), 0, str(rng.choice(SOLVERS)))
        for own in sizes
    ]


def test_a_score_is_the_same_alone_and_side_by_side_with_one_that_diverges(monkeypatch):
    candidates = [*mixed(6), Settings(20, 30, 8, 1e12, solver="sgd")]
    alone = [scored(made(), [each])[0] for each in candidates]
    np.testing.assert_array_equal(scored(made(), candidates), alone)
    assert metrics.cost("accuracy", Y[70:], np.array(alone), np.ones(3)).argmax() == 6
    assert not np.isfinite(alone[6]).all()

    monkeypatch.setattr(devices, "on_cpu", lambda: False)
    own = made()
    scored(own, [each._replace(epochs=each.epochs // 2 + 1) for each in candidates[:3]])  # these are continued
    np.testing.assert_allclose(scored(own, candidates)[:6], alone[:6], atol=1e-3)


def test_no_epoch_is_trained_twice_and_a_forgotten_training_starts_again(monkeypatch):
    lengths = [Settings(9, count, 16, dropout=0.2) for count in (21, 5, 21, 40, 33)]
    judged = []  # an entry for each epoch that was trained

    def judge(logits):
        judged.extend(logits)
        return logits

    own, alone = made(judge=judge), [scored(made(), [each])[0] for each in lengths]
    together = scored(own, lengths[:3]) + scored(own, lengths[3:])
    np.testing.assert_array_equal(together, alone)
    assert len(judged) == 40
    np.testing.assert_allclose(own.fit(lengths[3]).logits(X[70:]), alone[3], atol=1e-5)

    monkeypatch.setattr(trainer, "_KEPT_BYTES", 0)
    own = made(judge=judge)
    judged.clear()
    np.testing.assert_array_equal(scored(own, lengths[:3]) + scored(own, lengths[3:]), alone)
    assert len(judged) == 61


def test_each_setting_and_the_seed_have_an_effect():
    usual = Settings(9, 5, 16, 0.01, 0.2)
    changes = {"units": 10, "epochs": 6, "batch_size": 17, "learning_rate": 0.02, "dropout": 0.3, "solver": "sgd"}
    scores = scored(made(), [usual, *(usual._replace(**{name: value}) for name, value in changes.items())])
    assert len({score.tobytes() for score in [*scores, *scored(made(seed=1), [usual])]}) == 8


def test_the_papers_space_needs_few_programs():
    for layout, most in (("step", 5), ("sequence", 11)):
        assert len({NETWORKS["bilstm"](SHAPES[layout], 2, units).padded() for units in range(32, 257)}) <= most


def test_dropout_draws_are_uniform_and_unrelated():
    draws = np.asarray(epochs.uniform(np.uint32(7), np.arange(400), 2, 50))
    assert abs((draws < 0.3).mean() - 0.3) < 0.01
    assert np.abs(np.corrcoef(draws.T) - np.eye(100)).max() < 0.25


@pytest.mark.parametrize("gaussian", [True, False])
def test_contrastive_divergence_follows_the_gradient_of_the_free_energy(gaussian):
    rng = np.random.default_rng(0)
    machine = {"layer": rng.normal(size=(4, 3)), "layer_bias": rng.normal(size=3), "visible_bias": rng.normal(size=4)}
    visible, draws = rng.random((5, 4)), rng.random((5, 3))
    hidden = draws < expit(visible @ machine["layer"] + machine["layer_bias"])
    dreamt = (np.array if gaussian else expit)(hidden @ machine["layer"].T + machine["visible_bias"])

    def energy(m, v):
        own = ((v - m["visible_bias"]) ** 2).sum(1) / 2 if gaussian else -v @ m["visible_bias"]
        return (own - jax.nn.softplus(v @ m["layer"] + m["layer_bias"]).sum(1)).mean()

    wanted = jax.jit(jax.grad(lambda m: energy(m, dreamt) - energy(m, visible)))(machine)
    found = jax.jit(layered.contrast, static_argnums=4)(machine, visible, np.full((5, 1), 0.2), draws, gaussian)
    for name in machine:
        np.testing.assert_allclose(found[name], wanted[name], atol=1e-5)


def test_pretraining_teaches_each_layer_to_reconstruct_its_input():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(600, 1)) + 0.2 * rng.normal(size=(600, 6))).astype(np.float32)
    network = NETWORKS["dbn"]((6,), 3, 11)
    before = network.initial(0)
    after = Trainer(network, x, np.eye(3)[rng.integers(3, size=600)], 0).fit(Settings(11, 1, 600, 1e-12)).weights

    def fit(visible, layer, bias):
        back = expit(visible @ layer + bias) @ layer.T
        return np.corrcoef((back - back.mean(0)).ravel(), (visible - visible.mean(0)).ravel())[0, 1]

    for name, visible in (("lower", x), ("upper", expit(x @ after["lower"] + after["lower_bias"]))):
        assert fit(visible, after[name], after[f"{name}_bias"]) > max(0.95, fit(visible, before[name], 0))
