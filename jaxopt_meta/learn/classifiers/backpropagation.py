"""The tuning code's MLP, at fixed settings, as a classifier of subsets."""

import functools
from typing import Any

import numpy as np

from jaxopt_meta.learn.classifiers.task import Answers, Task
from jaxopt_meta.learn.models import epochs
from jaxopt_meta.learn.models.layered import MLP
from jaxopt_meta.learn.models.trained import TrainedNetwork
from jaxopt_meta.learn.models.trainer import Settings, Trainer

SETTINGS = Settings(units=32, epochs=48, batch_size=32, learning_rate=3e-3)


def trained(x: np.ndarray, y: np.ndarray, by_class: np.ndarray, seed: int, **options: Any) -> TrainedNetwork:
    return Trainer(MLP(x.shape[1:], len(by_class)), x, np.diag(by_class)[y], seed, **options).fit(SETTINGS)


def answers(task: Task, seed: int, masks: np.ndarray) -> Answers:
    rows, shuffled = task.training_rows, functools.cache(epochs.shuffled)

    def fits(x: np.ndarray) -> list[np.ndarray]:
        networks = (trained(x[own], task.y[own], task.class_weights, seed, shuffled=shuffled) for own in rows)
        return [network.logits(x[asked]) for network, asked in zip(networks, task.queries, strict=True)]

    evidence = np.array([fits(task.x[:, mask]) for mask in masks])
    return Answers(evidence.argmax(-1), evidence, np.zeros(len(masks), int))
