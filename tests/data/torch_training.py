"""Writes torch_training.npz: PyTorch's logits after each of three full-batch steps, from our starting weights."""

from pathlib import Path

import numpy as np
import torch

from jaxopt_meta.learn.models.trained import NETWORKS

UNITS, FILTERS, CLASSES, COLUMNS, RATE = 5, 4, 3, 6, 0.01
CASES = {
    "bilstm step adam": (1, COLUMNS),
    "gru step adam": (1, COLUMNS),
    "bilstm sequence adam": (COLUMNS, 1),
    "gru sequence adam": (COLUMNS, 1),
    "cnn row adam": (COLUMNS,),
    "mlp row adam": (COLUMNS,),
    "mlp row sgd": (COLUMNS,),
    "mlp row rmsprop": (COLUMNS,),
}
SOLVERS = {
    "adam": lambda weights: torch.optim.Adam(weights, RATE),
    "sgd": lambda weights: torch.optim.SGD(weights, RATE, momentum=0.9),
    "rmsprop": lambda weights: torch.optim.RMSprop(weights, RATE, alpha=0.9, eps=1e-7),
}


def recurrent(name, w, x):
    lstm, zeros = name == "bilstm", torch.zeros(UNITS)
    gates = ("input", "forget", "candidate", "exit") if lstm else ("reset", "update", "candidate")
    layer = (torch.nn.LSTM if lstm else torch.nn.GRU)(x.shape[2], UNITS, batch_first=True, bidirectional=lstm)
    given, own = [w.get(gate, torch.zeros(1 + x.shape[2], 2, UNITS)) for gate in gates], {}
    fed_back = [w.get(f"{gate}_recurrent", torch.ones(UNITS, 2, UNITS)) for gate in gates]
    for side, suffix in enumerate(("_l0", "_l0_reverse")[: 1 + lstm]):
        offsets = [zeros, zeros + 1, zeros, zeros] if lstm else [zeros, zeros, w["candidate_recurrent_bias"].ravel()]
        own[f"weight_ih{suffix}"] = torch.cat([each[1:, side].T for each in given])
        own[f"bias_ih{suffix}"] = torch.cat([each[0, side] for each in given])
        own[f"weight_hh{suffix}"] = torch.cat([each[:, side].T for each in fed_back])
        own[f"bias_hh{suffix}"] = torch.cat(offsets)
    last = torch.func.functional_call(layer, own, x)[1]
    return torch.cat(tuple(last[0] if lstm else last), 1)


def logits(name, w, x):
    if name == "cnn":
        maps = torch.conv1d(x[:, None], w["convolution"].permute(2, 1, 0), w["convolution_bias"], padding=1).relu()
        x = torch.max_pool1d(maps, 2).transpose(1, 2).flatten(1)
    if name in ("cnn", "mlp"):
        hidden = (x @ w["dense"].reshape(-1, UNITS) + w["dense_bias"]).relu()
    else:
        hidden = recurrent(name, w, x)
    return hidden @ w["output"].flatten(1).T + w["output_bias"]


rng = np.random.default_rng(0)
saved = {"x": rng.normal(size=(45, COLUMNS)).astype(np.float32), "y": rng.integers(CLASSES, size=45)}
saved["by_class"] = np.float32([0.5, 1, 2])
for case, shape in CASES.items():
    name, _, solver = case.split()
    start = NETWORKS[name](shape, CLASSES, UNITS, FILTERS * (name == "cnn")).initial(0)
    weights = {key: torch.tensor(value, requires_grad=True) for key, value in start.items()}
    x, y, steps = torch.tensor(saved["x"]).reshape(-1, *shape), torch.tensor(saved["y"]), []
    stepper = SOLVERS[solver](weights.values())
    for _ in range(3):
        stepper.zero_grad()
        losses = torch.nn.functional.cross_entropy(
            logits(name, weights, x), y, torch.tensor(saved["by_class"]), reduction="none"
        )
        losses.mean().backward()
        stepper.step()
        steps.append(logits(name, weights, x).detach().numpy())
    saved |= {case: np.array(steps)} | {f"{case}/{key}": value for key, value in start.items()}
np.savez_compressed(Path(__file__).with_suffix(".npz"), **saved)
