"""Training candidates against PyTorch, which trains the same ones one after another on the same cores or GPU.

    python benchmarks/training.py step
    python benchmarks/training.py sequence
    python benchmarks/training.py distinct              # for a GPU
    python benchmarks/training.py heads --images FOLDER [--classes A,B] [--components 0]

Ours is the wall time of the whole search, compilation included. PyTorch's is that of a few epochs of every candidate,
after one to warm up, times the candidate's epochs. It has fused Adam, and one thread or all, whichever is faster.
"""

import argparse
import time
from typing import Any

import jax
import numpy as np

from jaxopt_meta.learn.data import splits
from jaxopt_meta.learn.data.read import load
from jaxopt_meta.learn.image_tuning import ImageTuning
from jaxopt_meta.learn.images.read import load_images
from jaxopt_meta.learn.models.trainer import Settings
from jaxopt_meta.learn.search import Searcher, search, settings_objective
from jaxopt_meta.learn.tuning import Tuning
from jaxopt_meta.runtime.resources import get_core_count

PAPER = {"units": (32, 256), "epochs": (50, 200), "batch_size": (32, 256), "learning_rate": 1e-3, "dropout": 0}
CASES = {  # the optimizer, its evaluations, and the epochs that PyTorch is timed on
    "step": ("peao", 1000, 3),
    "sequence": ("peao", 60, 1),
    "distinct": ("random", 60, 3),
    "heads": ("random", 200, 2),
}


def torch_epoch(settings: Settings, x: np.ndarray, epochs: int) -> float:
    """Seconds. x is (rows, steps, values) for a BiLSTM, or (rows, features) for a head."""
    import torch

    device, units = "cpu" if jax.default_backend() == "cpu" else "cuda", settings.units
    rows, y = torch.tensor(x, device=device), torch.randint(2, (len(x),), device=device)
    if recurrent := x.ndim == 3:
        first: Any = torch.nn.LSTM(x.shape[2], units, bidirectional=True, batch_first=True)
    else:
        first = torch.nn.Sequential(
            torch.nn.Linear(x.shape[1], units), torch.nn.ReLU(), torch.nn.Dropout(settings.dropout)
        )
    model = torch.nn.ModuleList([first, torch.nn.Linear(units * (1 + recurrent), 2)]).to(device)
    kinds = {
        "adam": ("Adam", {"fused": True}),
        "sgd": ("SGD", {"momentum": 0.9, "fused": True}),
        "rmsprop": ("RMSprop", {}),
    }
    kind, options = kinds[settings.solver]
    solver, ends = getattr(torch.optim, kind)(model.parameters(), settings.learning_rate, **options), []
    for _ in range(1 + epochs):
        for batch in torch.randperm(len(x), device=device).split(settings.batch_size):
            solver.zero_grad()
            hidden = torch.cat(tuple(first(rows[batch])[1][0]), 1) if recurrent else first(rows[batch])
            loss = torch.nn.functional.cross_entropy(model[1](hidden), y[batch])
            loss.backward()
            solver.step()
        loss.item()
        ends.append(time.perf_counter())
    return (ends[-1] - ends[0]) / epochs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--evaluations", type=int)
    parser.add_argument("--images")
    parser.add_argument("--classes")
    parser.add_argument("--components", type=int, default=ImageTuning.components)
    arguments = parser.parse_args()
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    case, (optimizer, evaluations, timed) = arguments.case, CASES[arguments.case]
    if case == "heads":
        data: Any = load_images(arguments.images, classes=arguments.classes)
        method: Any = ImageTuning(components=arguments.components)
    else:
        space = PAPER | ({"epochs": (10, 40)} if case == "sequence" else {})
        data, method = load("wdbc"), Tuning("bilstm", space, "step" if case == "step" else "sequence")
    examples, asked = method.examples(data, lambda share: None), list[Settings]()
    attempt = method.attempt(data, examples, splits.hold_out(data.y, data.groups, 0.3, [0]), 0)
    objective = settings_objective(method.space, attempt.costs)

    def decode(points: Any) -> Any:
        asked.extend(Settings(**each) for each in objective.decode(points))
        return objective.decode(points)

    began = time.perf_counter()
    evaluations = arguments.evaluations or evaluations
    searcher = Searcher(optimizer, evaluations, evaluations if optimizer == "random" else None)
    search(objective._replace(decode=decode), searcher, 0, {})
    ours = time.perf_counter() - began

    import torch

    shape = method.network(attempt.prepared(attempt.preparation, np.arange(1)).shape[1:], 2)[0].inputs
    x = np.random.default_rng(0).normal(size=(attempt.trainer.count, *shape)).astype(np.float32)
    longest = {each._replace(epochs=0): each.epochs for each in sorted(asked, key=lambda each: each.epochs)}
    trials = {}
    for threads in (get_core_count(), 1, get_core_count(), 1):
        torch.set_num_threads(threads)
        trials[threads] = sum(torch_epoch(each, x, timed) for each in asked[:5])
    torch.set_num_threads(min(trials, key=trials.__getitem__))
    epoch = {each: torch_epoch(each, x, timed) for each in longest}
    theirs = sum(epoch[each._replace(epochs=0)] * each.epochs for each in asked)
    needed = sum(epoch[each] * epochs for each, epochs in longest.items())
    print(
        f"{case}: {len(asked)} candidates, {len(longest)} trainings, {get_core_count()} cores, {jax.default_backend()}"
    )
    print(f"ours {ours:.1f} s; PyTorch {torch.__version__} {theirs:.1f} s with {torch.get_num_threads()} threads")
    print(
        f"{theirs / ours:.1f}x = {theirs / needed:.2f}x from work avoided x {needed / ours:.2f}x from faster training"
    )


if __name__ == "__main__":
    main()
