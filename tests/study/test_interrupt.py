"""Ctrl-C in `minimize` keeps the result so far."""

import os
import signal
import threading

import jax
import numpy as np
import pytest

import jaxopt_meta as jm

BOUNDS = [(-5, 5)] * 3
SETTINGS = {"optimizer": "de", "population": 20}


def sphere(x):
    return ((x - 1) ** 2).sum(axis=-1)


def raise_interrupt():
    raise KeyboardInterrupt


def send_signal():
    signal.raise_signal(signal.SIGINT)


def swallow_signal():
    with pytest.raises(KeyboardInterrupt):
        send_signal()


def get_interrupted_result(search, *arguments, **settings):
    with pytest.raises(KeyboardInterrupt) as caught:
        search(*arguments, **SETTINGS | settings)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert caught.value.result.stop == "interrupt"
    return caught.value.result


@pytest.mark.parametrize("interrupt", [raise_interrupt, send_signal, swallow_signal])
@pytest.mark.parametrize("count", [0, 7, 20, 53])
def test_every_finished_python_evaluation_is_kept(interrupt, count):
    values = []

    def objective(x):
        if len(values) == count:
            interrupt()
            return 1e10
        values.append(sphere(x))
        return values[-1]

    result = get_interrupted_result(jm.maximize, objective, BOUNDS, jit=False)
    assert (result.nfev, result.fun, result.success) == (count, max(values, default=-np.inf), count > 0)
    assert result.history[1].iloc[-1] == result.fun


def test_interrupted_batch_is_not_counted():
    batches = []

    def objective(x):
        if len(batches) == 2:
            send_signal()
        batches.append(sphere(x))
        return batches[-1]

    result = get_interrupted_result(jm.minimize, objective, BOUNDS, jit=False, batch=True)
    assert (result.nfev, result.fun) == (40, np.min(batches))


def test_interrupt_in_a_callback():
    result = get_interrupted_result(jm.minimize, sphere, BOUNDS, callback=lambda r: r.nfev == 60 and send_signal())
    assert result.nfev == 60


@pytest.mark.parametrize("runs", [1, 1000], ids=["one batch", "several batches"])
def test_compiled_search_stops_at_its_next_pause(runs):
    is_sent = threading.Event()

    def interrupt_once():
        if not is_sent.is_set():
            is_sent.set()
            os.kill(os.getpid(), signal.SIGINT)

    class Interrupting(jm.optimizers.DE):
        def ask(self, state, ctx):
            jax.debug.callback(interrupt_once)
            return super().ask(state, ctx)

    optimizer = Interrupting()
    result = get_interrupted_result(jm.minimize, sphere, BOUNDS, optimizer=optimizer, evaluations=2e9, runs=runs)
    assert 20 < result.runs["evaluations"].max() < 2e9
    np.testing.assert_allclose(result.runs["best"], sphere(result.points), atol=1e-12)
    assert len(result.runs) == runs


def test_interrupt_during_tracing_has_no_result():
    with pytest.raises(KeyboardInterrupt) as caught:
        jm.minimize(lambda x: send_signal(), BOUNDS, **SETTINGS)
    assert caught.value.result is None
