import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from jaxopt_meta.learn.images.backbone import backbone


@pytest.fixture(scope="session")
def pretrained():
    def pretrained(name):
        try:
            return backbone(name)
        except ValueError as error:
            if "could not be downloaded" in str(error) and "CI" not in os.environ:
                pytest.skip(str(error))
            raise

    return pretrained


@pytest.fixture(scope="session")
def mobilenet(pretrained):
    return pretrained("mobilenet_v2")


@pytest.fixture
def shared_images():
    if not (folder := Path(__file__).parents[4] / "shared" / "data" / "images").is_dir():
        pytest.skip("The real image sets are not here.")
    return folder


@pytest.fixture
def picture():
    def picture(seed, width=48, height=48):
        """Smooth 8-bit grey, unlike that of any other seed."""
        coarse = Image.fromarray(np.random.default_rng(seed).integers(256, size=(12, 12), dtype=np.uint8))
        return np.array(coarse.resize((width, height), Image.Resampling.BICUBIC))

    return picture


@pytest.fixture
def save(tmp_path, picture):
    def save(name, image=None, **options):
        """Write an array or an image; by default a picture of its own."""
        image = picture(list(name.encode())) if image is None else image
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
        return path

    return save
