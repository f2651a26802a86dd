"""Moving a batch of runs from one stage of a staged optimizer to the next."""

from typing import Any

import numpy as np

from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.engine import host, steps
from jaxopt_meta.engine.state import LoopConfig, RunState
from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.compilation import jit_with_options
from jaxopt_meta.runtime.options import UNOPTIMIZED_OPTIONS

_restart_on_device = jit_with_options(cpu=UNOPTIMIZED_OPTIONS)(steps.restart)


def has_compiled_restart(optimizer: Optimizer) -> bool:
    return hasattr(optimizer.restart, "traceable") and not optimizer.host


def begin_stage(
    optimizer: Optimizer, stage_index: int, config: LoopConfig, keys: np.ndarray, run_state: RunState, state: Any
) -> tuple[RunState, Any]:
    """Return the first run state and optimizer state of the stage `optimizer`.

    The stage's keys derive from the runs' initial `keys`, so a run does not depend on how long it waited for others.
    """
    stage_keys = [np.random.SeedSequence([*key, stage_index]).generate_state(2) for key in keys.tolist()]
    run_state = run_state._replace(key=devices.shard_arrays(np.array(stage_keys)))
    if not has_compiled_restart(optimizer):
        return run_state, host.restart(optimizer, config, run_state, state)
    host_inputs = []
    for compute_input in vars(optimizer.restart)["host_inputs"]:
        per_run = [compute_input(context) for context in host.build_contexts(config, run_state, range(len(keys)))]
        host_inputs.append(np.array(per_run))
    return run_state, _restart_on_device(optimizer, config, run_state, state, devices.shard_arrays(host_inputs))
