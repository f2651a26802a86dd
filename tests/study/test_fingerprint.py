import functools
import random
import threading
import types

import jax
import numpy as np
import pandas as pd
import pytest

from jaxopt_meta.study.fingerprint import fingerprint


class Model:
    def __init__(self, data):
        self.data, self.lock, self.me = data, threading.Lock(), self

    def __call__(self, x):
        return self.data * x


def through_a_module(value):
    settings = types.ModuleType("settings")
    settings.scale = value
    return lambda x: settings.scale * x


def passing_a_module(value):
    settings, read = types.ModuleType("settings"), lambda module: module.scale
    settings.scale = value
    return lambda x: read(settings) * x


HOLDERS = [
    passing_a_module,
    lambda value: functools.update_wrapper(functools.partial(through_a_module, value), through_a_module),
    lambda value: functools.update_wrapper(Model(value), through_a_module),
    lambda value: functools.reduce(lambda inner, _: Model(inner), range(2000), value),
    lambda value: (lambda rng: lambda x: value * rng.random() * random.random())(np.random.default_rng()),
    lambda value: lambda x: value * x,
    lambda value: lambda x, scale=value: scale * x,
    lambda value: functools.partial(np.multiply, value),
    lambda value: functools.cache(lambda x: value * x),
    lambda value: jax.jit(lambda x: value * x),
    lambda value: np.vectorize(lambda x: value * x),
    Model,
    lambda value: Model(value).__call__,
    lambda value: Model(pd.DataFrame({"a": [value, 1.0], "b": ["x", "y"]})),
    lambda value: Model({1: [{value, "text"}]}),
    lambda value: Model(np.full(3, value)),
    lambda value: Model(np.array([value, None])),
    lambda value: Model(jax.random.key(value)),
    through_a_module,
]


@pytest.mark.parametrize("holder", HOLDERS)
def test_it_follows_the_values_that_a_function_holds(holder):
    assert fingerprint(holder(2)) == fingerprint(holder(2)) != fingerprint(holder(3))


def test_it_is_the_same_in_another_process(script):
    code = """
import numpy as np, scipy.optimize, jaxopt_meta as jm
from jaxopt_meta.study.fingerprint import fingerprint
names = {"a", "b", "c", "d"}
class Mine(jm.optimizers.DE):
    step: float = 0.5
    def ask(self, state, ctx):
        return super().ask(state, ctx) if self.name in {"a", "b", "c"} | names else np.sum(scipy.optimize.rosen(1))
print(fingerprint(Mine), fingerprint(scipy.optimize.rosen))
"""
    assert script(code, PYTHONHASHSEED="1") == script(code, PYTHONHASHSEED="2")
