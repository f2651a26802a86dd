import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxopt_meta.runtime import compilation, options
from jaxopt_meta.testing import compilations


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "cpu_options", [{}, options.SMALL_KERNEL_OPTIONS, options.FAST_COMPILE_OPTIONS, options.UNOPTIMIZED_OPTIONS]
)
def test_our_options_leave_the_functions_of_a_users_objective_right(cpu_options, dtype, x64):
    everywhere = ("sin", "cos", "tan", "arctan", "sinh", "cosh", "tanh", "arcsinh", "exp", "expm1", "cbrt", "rint")
    below_one = ("arcsin", "arccos", "arctanh", "log", "log1p", "log10", "sqrt")

    def values(xp, wide, narrow):
        return {name: getattr(xp, name)(wide if name in everywhere else narrow) for name in everywhere + below_one}

    wide, narrow = np.linspace(-9, 9, 1000, dtype=dtype), np.linspace(0.01, 0.99, 1000, dtype=dtype)
    ours = compilation.jit_with_options(static=("xp",), cpu=cpu_options)(values)(jnp, wide, narrow)
    for name, expected in values(np, wide, narrow).items():
        np.testing.assert_allclose(ours[name], expected, rtol=300 * np.finfo(dtype).eps, err_msg=name)


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_many_programs_do_not_use_up_the_memory_maps(monkeypatch):
    def maps():
        return len(Path("/proc/self/maps").read_bytes().splitlines())

    scale = compilation.jit_with_options(static=("factor",))(lambda x, factor: factor * x)
    compilation.clear_programs()
    scale(1.0, 0)
    start = maps()
    monkeypatch.setattr(compilation, "_MAX_MEMORY_MAPS", start + 30)
    assert [scale(1.0, factor) for factor in range(1, 50)] == list(range(1, 50))  # three maps each
    assert maps() < start + 100


@pytest.mark.parametrize(
    "rejected", [{"xla_removed_option": True, "xla_other_removed_option": 1}, {"xla_cpu_scheduler_type": "REMOVED"}]
)
def test_rejected_compiler_options_are_dropped(monkeypatch, rejected):
    monkeypatch.setattr(compilation, "_rejected_options", set())
    backend = jax.default_backend()
    monkeypatch.setitem(options.BACKEND_OPTIONS, backend, options.BACKEND_OPTIONS[backend] | rejected)
    program = compilation.jit_with_options(donate=("x",))(lambda x: 2 * x)
    assert program(jnp.ones(3)).tolist() == [2, 2, 2]
    assert compilation._rejected_options == set(rejected)


def test_clearing_programs_keeps_callers_cache():
    callers = jax.jit(lambda x: x + 1)
    ours = compilation.jit_with_options()(lambda x: x + 2)
    callers(1.0)
    ours(1.0)
    compilation.clear_programs()
    with compilations() as names:
        callers(1.0)
        assert not names
        ours(1.0)
    assert len(names) == 1
