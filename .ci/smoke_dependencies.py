"""Exercise the dependencies that the commands in `run` do not, for the environment with their lowest versions."""

import tempfile
from pathlib import Path

import huggingface_hub  # noqa: F401
import numpy as np
import pandas as pd
import safetensors.numpy  # noqa: F401
from distributed import Client
from PIL import ExifTags, Image

import jaxopt_meta as jm
from jaxopt_meta.learn import TunedClassifier, read_table
from jaxopt_meta.learn.images.items import find_images
from jaxopt_meta.learn.images.pixels import decode


def check_searches() -> None:
    """Optuna, bayesian-optimization, loky, cloudpickle and dask."""
    problem = jm.Problem(lambda x: float(x @ x), [(-1, 1)] * 2, jit=False)
    expected = jm.benchmark(["tpe", "bo"], problem, runs=1, evaluations=12).runs
    assert jm.benchmark(["tpe", "bo"], problem, runs=1, evaluations=12, workers=2).runs.equals(expected)
    with Client(processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        assert jm.benchmark("tpe", problem, runs=1, evaluations=12, client=client).runs.equals(expected[:1])


def check_tables(directory: Path) -> None:
    """openpyxl, pyarrow, Flax and Optax."""
    features, labels = read_table("wdbc")
    table = features.assign(diagnosis=labels)
    table.to_excel(directory / "table.xlsx", index=False)
    table.to_parquet(directory / "table.parquet")
    for path in directory.glob("table.*"):
        pd.testing.assert_frame_equal(read_table(path)[0], features)
    classifier = TunedClassifier("mlp", "random", evaluations=4, space={"units": 16, "epochs": 20, "batch_size": 32})
    assert classifier.fit(features, labels).score(features, labels) > 0.8


def check_rotated_tiff(directory: Path) -> None:
    """Pillow."""
    expected = np.arange(24, dtype=np.uint8).reshape(4, 6)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(expected)).save(directory / "image.tif", exif=exif)
    (item,) = find_images(directory / "image.tif")
    np.testing.assert_allclose(255 * decode(item)[..., 0], expected, atol=1e-3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check_searches()
        check_tables(Path(scratch))
        check_rotated_tiff(Path(scratch))
