"""A resume reuses stored runs only if the code that made them behaves as it did, and only its own files."""

import contextlib
import functools
import os
import shutil

import jax.numpy as jnp
import numpy as np
import pytest

import jaxopt_meta as jm
from jaxopt_meta.study import request
from jaxopt_meta.study.fingerprint import fingerprint, optimizer_fingerprint
from jaxopt_meta.testing import compilations

pytestmark = pytest.mark.xdist_group("store")

BOUNDS = [(-5, 5)] * 2


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


def run_study(directory, objective=lambda x: x @ x, optimizer="random", **settings):
    problem = objective if isinstance(objective, jm.Problem) else jm.Problem(objective, BOUNDS, name="p", jit=False)
    settings = {"runs": 2, "population": 10, "evaluations": 100} | settings
    return jm.benchmark(optimizer, problem, out=directory, **settings)


def read_offset():
    return float(os.environ["TEST_OFFSET"])


def create_written_array(offset, directory):
    parameters = np.array([0, 0, offset])

    def evaluate_point(x):
        parameters[:2] = x
        return parameters @ parameters

    return evaluate_point


def create_function_attribute(offset, directory):
    def evaluate_point(x):
        return x @ x + evaluate_point.offset * (x[0] > 4.99)

    evaluate_point.offset = offset
    return evaluate_point


def create_data_file(offset, directory):
    np.savetxt(directory / "offset.txt", [offset])
    return lambda x: x @ x + np.loadtxt(directory / "offset.txt")


def create_environment_variable(offset, directory):
    return lambda x: x @ x + read_offset()


def create_noise_with_offset(offset, directory):
    generator = np.random.default_rng(int(offset * 100))
    return lambda x: x @ x + read_offset() + generator.normal(0, 1e-3)


def create_noise_level(offset, directory):
    generator = np.random.default_rng(0)
    return lambda x: x @ x + generator.normal(0, read_offset())


@pytest.mark.parametrize(
    "create_objective",
    [
        create_written_array,
        create_function_attribute,
        create_data_file,
        create_environment_variable,
        create_noise_with_offset,
        create_noise_level,
    ],
)
def test_changed_objective_is_refused(tmp_path, monkeypatch, capsys, create_objective):
    monkeypatch.setenv("TEST_OFFSET", "0")
    first = run_study(tmp_path, create_objective(0.0, tmp_path))
    assert run_study(tmp_path, create_objective(0.0, tmp_path)).runs.equals(first.runs)
    assert capsys.readouterr().err.count("Reusing 2 runs") == 1
    monkeypatch.setenv("TEST_OFFSET", "0.01")
    with pytest.raises(ValueError, match="the problem p has changed"):
        run_study(tmp_path, create_objective(0.01, tmp_path))


def test_objective_without_finite_values_resumes(tmp_path):
    for _ in range(2):
        assert run_study(tmp_path, lambda x: np.nan).missing == 0


class LateStep(jm.Optimizer):
    host = True

    def ask(self, state, ctx):
        step = 1 + read_offset() * (ctx.progress > 0.8)
        return ctx.best + step * ctx.random.numpy().normal(size=state.x.shape), state

    def tell(self, state, trial, ctx):
        return state


def test_optimizer_with_changed_late_phase_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_OFFSET", "0")
    run_study(tmp_path, optimizer=LateStep())
    monkeypatch.setenv("TEST_OFFSET", "1e-13")
    run_study(tmp_path, optimizer=LateStep())
    monkeypatch.setenv("TEST_OFFSET", "0.01")
    with pytest.raises(ValueError, match=r"latestep has changed \(a short test search"):
        run_study(tmp_path, optimizer=LateStep())


def test_unseeded_optimizer_resumes(tmp_path, monkeypatch):
    class Unseeded(LateStep):
        def ask(self, state, ctx):
            return np.random.default_rng().normal(size=state.x.shape), state

    first = run_study(tmp_path, optimizer=Unseeded())
    monkeypatch.setattr(request, "compute_package_digest", lambda: "edited")
    assert run_study(tmp_path, optimizer=Unseeded()).runs.equals(first.runs)


@pytest.mark.parametrize(
    ("first_progress", "factor", "is_refused"), [(0, 1, False), (0, 1 + 1e-15, False), (0, 0.9, True), (0.5, 0.9, True)]
)
def test_edit_of_built_in_optimizer(tmp_path, monkeypatch, first_progress, factor, is_refused):
    problem = jm.cec2022(1, dim=2)
    settings = {"runs": 5, "evaluations": 400}
    run_study(tmp_path, problem, "sca", **settings)

    class SCA(jm.optimizers.SCA):  # a class of its own, so that it gets its own programs
        __module__ = jm.optimizers.SCA.__module__

        def ask(self, state, ctx):
            proposal = jm.Proposal(*super().ask(state, ctx))
            return proposal._replace(x=proposal.x * jnp.where(ctx.progress > first_progress, factor, 1))

    monkeypatch.setattr(request, "compute_package_digest", lambda: "edited")
    if is_refused:
        with pytest.raises(ValueError, match=r"sca has changed \(its stored runs on cec2022-f1 do not repeat"):
            run_study(tmp_path, problem, {"sca": SCA()}, **settings)
    else:
        assert run_study(tmp_path, problem, {"sca": SCA()}, **settings).missing == 0


def test_edit_of_built_in_function_is_refused(tmp_path, monkeypatch):
    run_study(tmp_path, jm.cec2022(1, dim=2), "sca", runs=5)
    edited = jm.cec2022(1, dim=2)
    edited.objective = jm.cec2022(2, dim=2).objective
    monkeypatch.setattr(request, "compute_package_digest", lambda: "edited")
    with pytest.raises(ValueError, match="cec2022-f1 has changed"):
        run_study(tmp_path, edited, "sca", runs=5)


@pytest.mark.parametrize("problem", [jm.cec2022(1, dim=2), jm.Problem(np.linalg.norm, BOUNDS, jit=False)])
def test_storing_built_in_optimizers_compiles_nothing_more(tmp_path, problem):
    run_study(None, problem, "sca", runs=5, evaluations=2000)
    with compilations() as names:
        for _ in range(2):
            run_study(tmp_path, problem, "sca", runs=5, evaluations=2000)
    assert not names


@pytest.mark.parametrize(("noise", "message"), [(0, "do not repeat"), (1, "a short test search")])
def test_edit_of_built_in_optimizer_with_python_objective(tmp_path, monkeypatch, noise, message):
    class RandomSearch(jm.optimizers.RandomSearch):
        __module__ = jm.optimizers.RandomSearch.__module__

        def ask(self, state, ctx):
            return jm.Proposal(0.1 * super().ask(state, ctx)[0], state)

    generator = np.random.default_rng(0)
    problem = jm.Problem(lambda x: x @ x + generator.normal(0, noise), BOUNDS, jit=False)
    run_study(tmp_path, problem)
    monkeypatch.setattr(request, "compute_package_digest", lambda: "comment added")
    run_study(tmp_path, problem)
    monkeypatch.setattr(request, "compute_package_digest", lambda: "edited")
    with pytest.raises(ValueError, match=message):
        run_study(tmp_path, problem, {"random": RandomSearch()})


def test_study_of_another_platform_is_verified_in_a_small_batch(tmp_path, monkeypatch):
    expected = run_study(tmp_path, jm.cec2022(1, dim=2), "sca", runs=40).runs
    manifest = tmp_path / "study.json"
    manifest.write_text(manifest.read_text().replace('"platform": "cpu"', '"platform": "gpu"'))
    monkeypatch.setattr(request, "compute_package_digest", lambda: "edited")
    assert run_study(tmp_path, jm.cec2022(1, dim=2), "sca", runs=40).runs.equals(expected)


def test_stable_fingerprints_ignore_the_packages_names(monkeypatch, cleanup):
    problem = jm.Problem(read_offset, {"units": jm.Int(1, 5)})

    def compute_digests():
        return optimizer_fingerprint(LateStep(), stable=True), fingerprint(lambda x: problem(x), stable=True)

    before = compute_digests()
    base = jm.Optimizer.__base__
    cleanup.callback(functools.partial(setattr, base, "__name__", base.__name__))
    base.__name__ = "Renamed"
    monkeypatch.setattr(problem.space, "added", 1, raising=False)
    assert compute_digests() == before


def test_copy_of_a_piece_counts_once(tmp_path, caplog):
    expected = run_study(tmp_path).runs
    for path in list(tmp_path.glob("pieces/*.npz")):
        shutil.copy(path, path.with_stem(f"{path.stem} (1)"))
    (tmp_path / "pieces" / "1-1-2.npz").unlink()
    assert jm.load_study(tmp_path).runs.equals(expected)
    assert "1-1-1 (1).npz repeats runs" in caplog.text


def test_piece_of_another_study_is_set_aside(tmp_path):
    expected = run_study(tmp_path / "a").runs
    run_study(tmp_path / "b", seed=1)
    shutil.copy(tmp_path / "b" / "pieces" / "1-1-1.npz", tmp_path / "a" / "pieces")
    assert jm.load_study(tmp_path / "a").missing == 1
    assert run_study(tmp_path / "a").runs.equals(expected)
    assert (tmp_path / "a" / "pieces" / "1-1-1.foreign").exists()


def test_study_refuses_to_read_replaced_pieces(tmp_path):
    studies = [run_study(tmp_path / "a"), jm.load_study(tmp_path / "a")]
    shutil.rmtree(tmp_path / "a")
    run_study(tmp_path / "a", seed=1)
    for study in studies:
        with pytest.raises(ValueError, match="was replaced"):
            study.history("random", "p")


def test_points_of_a_named_space_are_decoded(tmp_path):
    space = {
        "layers": jm.Choice([(8, 4), "(8, 4)", None, np.float64(0.5), -np.inf]),
        "activation": jm.Choice([abs]),
        "rate": jm.Float(1e-3, 1, log=True),
        "units": jm.Int(32, 256),
    }
    problem = jm.Problem(lambda point: point["rate"] + point["units"], space, name="p")
    study = run_study(tmp_path, problem, runs=12, evaluations=10)
    points = study.points("random", "p")
    assert [problem(point) for point in points] == study.runs["best"].tolist()
    assert all(point["activation"] is abs for point in points)
    assert jm.load_study(tmp_path).points("random", "p") == [point | {"activation": "abs"} for point in points]


@pytest.mark.parametrize("later_noise", [[1, 0], [1, 2] * 6 + [0]])
def test_resume_accepts_discrete_noise_that_the_stored_samples_missed(tmp_path, monkeypatch, later_noise):
    def objective(x):
        noise, _, remaining = os.environ["NOISE_SEQUENCE"].partition(",")
        os.environ["NOISE_SEQUENCE"] = remaining
        return float(x @ x) + int(noise or 0)

    problem = jm.Problem(objective, BOUNDS, jit=False)
    settings = {"runs": 2, "evaluations": 60, "workers": 1, "out": tmp_path}
    monkeypatch.setenv("NOISE_SEQUENCE", "")
    expected = jm.benchmark("random", problem, **settings).runs
    monkeypatch.setenv("NOISE_SEQUENCE", ",".join(map(str, later_noise)))
    assert jm.benchmark("random", problem, **settings).runs.equals(expected)
    assert not os.environ["NOISE_SEQUENCE"]
