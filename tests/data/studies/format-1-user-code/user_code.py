"""The program that wrote `study/` under release 4450fc6. Tests resume the study with it."""

import jax.numpy as jnp
import numpy as np

import jaxopt_meta as jm
from jaxopt_meta.optimizers.operators import keep_better

SHIFT = np.array([0.5, -1.0, 2.0])
STEP = 0.3
LATE_STEP = 0.1
TARGET = jm.Problem(lambda x: float(np.abs(x - SHIFT).sum()), [(-5, 5)] * 3, jit=False)
NOISE = np.random.default_rng()


class Drift(jm.Optimizer):
    pull: float = 0.6

    def ask(self, state, ctx):
        step = jnp.where(ctx.progress < 0.8, STEP, LATE_STEP) * ctx.random.normal(*state.x.shape)
        return jm.Proposal(state.x + self.pull * (ctx.best - state.x) + step, state)

    def tell(self, state, trial, ctx):
        return keep_better(state, trial)


class Walk(jm.Optimizer):
    host = True

    def ask(self, state, ctx):
        return jm.Proposal(ctx.best + ctx.random.numpy().normal(0, 0.2, state.x.shape), state)

    def tell(self, state, trial, ctx):
        return trial


def evaluate_jnp(x):
    return jnp.sum((x - SHIFT) ** 2)


def evaluate_python(x):
    return TARGET(x) + 1.0


def evaluate_named(point):
    return abs(point["units"] - 100) + point["rate"] + sum(point["layers"])


def evaluate_noisy(x):
    return float(x @ x) + NOISE.normal(0, 0.1)


SPACE = {"units": jm.Int(32, 256), "rate": jm.Float(1e-3, 1, log=True), "layers": jm.Choice([(8,), (4, 2)])}
OPTIMIZERS = [Drift(), Walk(), "de"]
PROBLEMS = [
    jm.Problem(evaluate_jnp, [(-5, 5)] * 3, name="jnp", optimum=0),
    jm.Problem(evaluate_python, [(-5, 5)] * 3, name="python", jit=False),
    jm.Problem(evaluate_named, SPACE, name="named"),
    jm.Problem(evaluate_noisy, [(-5, 5)] * 3, name="noisy", jit=False),
]
SETTINGS = {"runs": 2, "population": 8, "evaluations": 200}
