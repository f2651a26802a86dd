"""Cutting optimizers x problems x runs into batches that suit the device.

Shapes follow from the settings and the kind of device alone, never from the number of workers or devices, because
rounding can change with them.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from jaxopt_meta.core.evaluation import best_width
from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.core.optimizer_tracing import has_stable_state
from jaxopt_meta.core.problem import Problem
from jaxopt_meta.engine.steps import count_steps_per_iteration
from jaxopt_meta.problems.cec import CECProblem
from jaxopt_meta.runtime.devices import Device
from jaxopt_meta.study import limits
from jaxopt_meta.study.protocol import schedule
from jaxopt_meta.study.records import Key, Layout, Protocol

# The coordinates, of populations and candidates, in a batch on a CPU: enough to hide the cost of calling a program,
# and few enough to stay in the cache.
_SPLIT_BATCH = 300_000
_FUSED_BATCH = 40_000
_MAX_CPU_EXCESS_BYTES = 2**30  # in a batch, of states that a size parameter has made unusually large
_ACCELERATOR_BYTES = 2**34  # in a batch, or a quarter of the device's memory if that is less
_ACCELERATOR_TILE = 500_000  # coordinates; a kernel over fewer takes no less time
_MIN_FUSED_STEPS = 200
_FUSED_STEPS_PER_FUNCTION = 50  # for each that is not a suite's, and so has kernels of its own


def key(problem: Problem) -> Key:
    return problem.name, problem.dim


def lay_out_search(
    label: str, optimizer: Optimizer, problem: Problem, protocol: Protocol, device: Device, together: bool
) -> Layout:
    """One optimizer on one problem. With `together`, a single batch holds all runs."""
    sized, runs = optimizer.for_dim(problem.dim), protocol.runs
    if not together:
        runs = _even_share(runs, _room(sized, problem.dim, protocol, device, _FUSED_BATCH))
    batches = {label: (1, runs)}
    tile = _tile({label: sized}, batches, problem.dim, "stepwise", device) if problem.jit and optimizer.host else None
    engine = "fused" if problem.jit and not optimizer.host else "stepwise"
    return Layout((key(problem),), batches, tile, engine)


def lay_out_study(
    optimizers: Mapping[str, Optimizer],
    problems: Sequence[Problem],
    protocol: Protocol,
    device: Device,
    planned: Collection[tuple[str, Key]] = (),
) -> list[Layout]:
    """Every pair that is not yet `planned`. Optimizers on the same problems share one compilation of them."""
    families: defaultdict[object, list[Problem]] = defaultdict(list)
    for problem in problems:
        families[problem.dim if problem.jit else problem].append(problem)
    sharing: defaultdict[tuple[tuple[Problem, ...], str], dict[str, Optimizer]] = defaultdict(dict)
    for family in families.values():
        for label, optimizer in optimizers.items():
            if left := tuple(problem for problem in family if (label, key(problem)) not in planned):
                sized = optimizer.for_dim(left[0].dim)
                sharing[left, _choose_engine(sized, left, protocol, device)][label] = sized
    layouts = []
    for (group, engine), members in sharing.items():
        layouts += _lay_out(members, group, engine, protocol, device)
    return layouts


def _choose_engine(optimizer: Optimizer, problems: Sequence[Problem], protocol: Protocol, device: Device) -> str:
    """Return "fused" where saving the calls of each step repays compiling the problems again for this optimizer."""
    if device.platform == "cpu" or optimizer.host or not problems[0].jit:
        return "stepwise"
    if not has_stable_state(optimizer, problems[0].dim, protocol.dtype):  # a compiled loop could not carry it
        return "stepwise"
    iteration_count = schedule(protocol, optimizer, problems[0].dim).iterations
    step_count = iteration_count * count_steps_per_iteration(optimizer)
    unrelated_count = sum(not isinstance(problem, CECProblem) for problem in problems)
    return "fused" if step_count >= _MIN_FUSED_STEPS + _FUSED_STEPS_PER_FUNCTION * unrelated_count else "stepwise"


def _lay_out(
    optimizers: dict[str, Optimizer], problems: tuple[Problem, ...], engine: str, protocol: Protocol, device: Device
) -> list[Layout]:
    first, count, batches = problems[0], len(problems), {}
    rooms = {label: _room(sized, first.dim, protocol, device, _SPLIT_BATCH) for label, sized in optimizers.items()}
    all_at_once = first.jit and device.platform != "cpu"  # every launch serves every problem
    if all_at_once and count > (most := max(1, min(rooms.values()))):
        parts = (problems[start : start + most] for start in range(0, count, most))
        return [layout for part in parts for layout in _lay_out(optimizers, part, engine, protocol, device)]
    for label, room in rooms.items():
        if all_at_once:
            batches[label] = count, _even_share(protocol.runs, room // count)
        else:  # plain Python may be slow, so small pieces keep a crash from costing much
            runs = _even_share(protocol.runs, room if first.jit or first.batch else 1)
            batches[label] = 1 if optimizers[label].host else _even_share(count, room // runs), runs
    tile = _tile(optimizers, batches, first.dim, engine, device) if first.jit else None
    return [Layout(tuple(map(key, problems)), batches, tile, engine)]


def _room(optimizer: Optimizer, dim: int, protocol: Protocol, device: Device, on_cpu: int) -> int:
    """The most runs for one batch."""
    if device.platform == "cpu":
        max_runs = on_cpu // (optimizer.footprint * dim)
        excess_bytes = limits.estimate_excess_state_bytes(optimizer, dim, protocol.dtype)
        return min(max_runs, _MAX_CPU_EXCESS_BYTES // excess_bytes) if excess_bytes else max_runs
    return min(_ACCELERATOR_BYTES, device.memory // 4) // limits.run_bytes(optimizer, dim, protocol.dtype)


def _tile(
    optimizers: dict[str, Optimizer], batches: dict[str, tuple[int, int]], dim: int, engine: str, device: Device
) -> tuple[int, int]:
    """Return the capacity and the width. The fused engine uses tiles for the initial populations only."""
    points = {  # per problem
        label: batches[label][1] * (optimizer.size if engine == "fused" else optimizer.widest)
        for label, optimizer in optimizers.items()
    }
    if device.platform == "cpu":
        width = best_width(dim, min(points.values()))
    else:
        width = _even_share(max(points.values()), _ACCELERATOR_TILE // dim)
    return max(batches[label][0] * -(-points[label] // width) for label in optimizers), width


def _even_share(total: int, most: int) -> int:
    """The size of the fewest equal parts of at most `most` that cover `total`."""
    parts = -(-total // max(1, most))
    return -(-total // parts)
