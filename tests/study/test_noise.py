"""Each run has its own noise, whatever the number of workers."""

import copy
import random
import sys

import numpy as np
import pytest

import jaxopt_meta as jm
from jaxopt_meta.study import noise

SETTINGS = {"runs": 4, "evaluations": 30}
WITH_WORKERS = """
import random, jax, numpy as np, jaxopt_meta as jm
from scipy import stats

generator = np.random.default_rng(0)
frozen = stats.norm()
key = jax.random.key(0)
calls = []

class Model:
    state = random.Random(0)
    def __call__(self, x):
        return self.state.random()

def split_key(x):
    global key
    key, subkey = jax.random.split(key)
    return jax.random.normal(subkey)

functions = {
    "generator": lambda x: generator.normal(),
    "np.random": lambda x: np.random.normal(),
    "random": lambda x: random.random(),
    "scipy": lambda x: frozen.rvs(),
    "attribute": Model(),
    "log": lambda x: calls.append(x) or x[0],
}
problems = [jm.Problem(function, [(0, 1)], name=name, jit=False) for name, function in functions.items()]
np.random.seed(0)
random.seed(0)
serial = jm.benchmark("random", problems, runs=4, evaluations=30, workers=1)
problems.append(jm.Problem(split_key, [(0, 1)], name="key", jit=False))
try:
    jm.benchmark("random", problems, runs=4, evaluations=30, workers=2)
except jm.IncompleteStudy as error:
    print(serial.runs["best"].nunique(), error.study.runs.equals(serial.runs), error.study.missing)
    print(error)
"""


def run_study(function, **settings):
    problem = jm.Problem(function, [(0, 1)], jit=False)
    return jm.benchmark("random", problem, **SETTINGS | settings)


def test_workers_give_the_independent_runs_of_one_process(script):
    summary, message = script(WITH_WORKERS, JAX_PLATFORMS="cpu").splitlines()
    assert summary == "24 True 4"
    assert "The values of key depend on a state that it updates" in message


@pytest.mark.parametrize("create_generator", [np.random.default_rng, np.random.RandomState, random.Random])
def test_noise_depends_on_both_seeds_and_generator_state_is_restored(create_generator):
    def get_best_values(generator_seed, seed):
        generator = create_generator(generator_seed)
        calls = []
        study = run_study(lambda x: calls.append(x) or generator.random(), seed=seed)
        assert len(calls) == 120
        assert generator.random() == create_generator(generator_seed).random()
        return set(study.runs["best"])

    assert get_best_values(0, 0) == get_best_values(0, 0)
    assert len(get_best_values(0, 0) | get_best_values(0, 1) | get_best_values(1, 0)) == 12


def test_generator_that_is_only_copied_keeps_its_state():
    generator = np.random.RandomState(0)
    study = run_study(lambda x: copy.deepcopy(generator).random())
    assert set(study.runs["best"]) == {np.random.RandomState(0).random()}


def test_generator_that_is_rarely_used_is_seeded():
    generator = np.random.default_rng(0)
    study = run_study(lambda x: generator.random() if x[0] < 0.2 else 1)
    assert study.runs["best"].nunique() == 4
    assert not set(study.runs["best"]) & set(np.random.default_rng(0).random(30))


def test_generator_of_a_module_imported_in_the_objective_is_seeded_for_each_run(tmp_path, monkeypatch):
    (tmp_path / "lazy_simulator.py").write_text("import numpy as np\ngenerator = np.random.default_rng(5)\n")
    monkeypatch.syspath_prepend(tmp_path)

    def objective(x):
        import lazy_simulator

        return lazy_simulator.generator.normal()

    def run_in_fresh_state(seed):
        monkeypatch.setattr(noise, "_attempted_imports", set())
        best = run_study(objective, workers=1, seed=seed).runs["best"]
        del sys.modules["lazy_simulator"]
        return set(best)

    first = run_in_fresh_state(0)
    assert first == run_in_fresh_state(0)
    assert len(first | run_in_fresh_state(1)) == 2 * SETTINGS["runs"]
