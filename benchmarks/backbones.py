"""Feature extraction against timm on the same cores, in one run: [--images N] [--rounds N] [NAME ...].

Both get the same decoded images and weights. timm runs in each of two memory layouts and two batch sizes, and its
best counts. The rounds alternate between the two libraries. Use taskset to choose the cores.
"""

import argparse
import functools
import itertools
import time
from collections.abc import Callable

import numpy as np
import timm
import torch

from jaxopt_meta.learn.images.backbone import BACKBONES, backbone
from jaxopt_meta.runtime.resources import get_core_count


def timed(function: Callable[[], np.ndarray]) -> tuple[float, float]:
    """Wall and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    function()
    return time.perf_counter() - wall, time.process_time() - cpu


@torch.inference_mode()
def with_timm(model: torch.nn.Module, layout: torch.memory_format, batch: int, images: np.ndarray) -> np.ndarray:
    mean, std = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    inputs = (((part - mean) / std).permute(0, 3, 1, 2) for part in torch.from_numpy(images).split(batch))
    return torch.cat([model.forward_features(x.contiguous(memory_format=layout)).mean((2, 3)) for x in inputs]).numpy()


def compare(name: str, count: int, rounds: int) -> str:
    network = backbone(name)
    images = np.random.default_rng(0).random((count, network.size, network.size, 3), np.float32)
    first = timed(lambda: network(images[:1]))[0]
    runs = [functools.partial(network, images)]
    for layout in (torch.channels_last, torch.contiguous_format):
        model = timm.create_model(BACKBONES[name].repository.removeprefix("timm/"), pretrained=True)
        model = model.eval().to(memory_format=layout)
        runs += [functools.partial(with_timm, model, layout, batch, images) for batch in (1, count)]
    theirs = runs[1]()
    error = abs(runs[0]() - theirs).max() / theirs.max()
    times = np.reshape([timed(run) for _, run in itertools.product(range(rounds), runs)], (rounds, -1, 2))
    best = 1e3 * times.min(axis=0) / count
    cells = (f"{own:.1f} | {peer:.1f} | {peer / own:.2f}" for own, peer in zip(best[0], best[1:].min(0), strict=True))
    return f"| {name} | {' | '.join(cells)} | {first:.1f} | {error:.0e} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(BACKBONES))
    parser.add_argument("--images", type=int, default=8 * get_core_count())
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(get_core_count())
    print(
        f"Milliseconds an image on {get_core_count()} core(s); timm {timm.__version__}, PyTorch {torch.__version__}\n"
    )
    print(
        "| Backbone | Wall | timm | Speed-up | CPU | timm | Speed-up | First call, s | Difference |\n"
        + "|---" * 9
        + "|"
    )
    for name in arguments.names:
        print(compare(name, arguments.images, arguments.rounds), flush=True)
