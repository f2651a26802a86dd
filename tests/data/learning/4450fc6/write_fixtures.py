"""Wrote this directory. It was run here with a checkout of commit 4450fc6 as PYTHONPATH."""

import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image
from typer.testing import CliRunner

from jaxopt_meta.cli import output
from jaxopt_meta.cli.main import app
from jaxopt_meta.learn import load_model
from jaxopt_meta.learn.store import Store


def write_inputs():
    rng = np.random.default_rng(0)
    y = np.arange(48) // 2 % 2
    table = pd.DataFrame({"patient_id": np.arange(48) // 2, "size": (rng.normal(size=48) + 2 * y).round(2)})
    table["age"] = np.where(rng.random(48) < 0.1, np.nan, rng.integers(30, 80, 48))
    table["site"] = rng.choice(["left", "right", "both"], 48)
    table["label"] = np.array(["no", "yes"])[y]
    table.to_csv("table.csv", index=False)
    for index in range(12):
        path = Path("images", ("benign", "malignant")[index % 2], f"{index}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 128 + 127 * (index % 2), (4, 4), np.uint8)).save(path)


def run_command(command):
    """Run the command without --out, and return the directory that it chose."""
    before = set(Path().glob("results/*"))
    name, data, *options = command.split()
    arguments = [name, data, "--optimizers", "random", "--evaluations", "16" if "bilstm" in options else "4", *options]
    with mock.patch.object(output, "deliver"):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code in (0, 130), result.stderr
    (directory,) = set(Path().glob("results/*")) - before
    return directory


def interrupt_second_split(store, key, outcomes, add=Store.add):
    if key[0] == 2:
        raise KeyboardInterrupt
    add(store, key, outcomes)


def shrink_weights(directory):
    """Repeat 61 values of each weight, so that 3 MB of pretrained weights compress to a few kB."""
    model = load_model(directory)
    for name, weight in model.classifier.weights.items():
        values = weight.ravel()[:61]
        model.classifier.weights[name] = np.resize(values - values.mean(), weight.shape)
    model.save(directory / "model.npz")


write_inputs()
directories = {}
commands = json.loads(Path("commands.json").read_text())
for name in ("bilstm", "selection"):
    with mock.patch.object(Store, "add", interrupt_second_split):
        directory = run_command(commands[name] + " --repeats 2" * (name == "bilstm"))
    shutil.move(directory, Path("interrupted", name))
for name, command in commands.items():
    directory = run_command(command)
    directories[name] = directory.name
    if name == "last_stage":
        shrink_weights(directory)
    load_model(directory).predict(command.split()[1]).to_csv(directory / "predicted.csv", index=False)
Path("results").rename("finished")
Path("directories.json").write_text(json.dumps(directories, indent=2) + "\n")
