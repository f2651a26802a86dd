import shutil
import tracemalloc

import numpy as np
import pytest
from PIL import ExifTags, Image

from jaxopt_meta.learn.image_tuning import ImageTuning
from jaxopt_meta.learn.images import parallel
from jaxopt_meta.learn.images.pixels import decode, pixels
from jaxopt_meta.learn.images.read import find_images, load_images
from jaxopt_meta.learn.images.view import examples_for


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [("png", "L"), ("png", "LA"), ("png", "P"), ("PNG", "RGBA"), ("bmp", "RGB"), ("bmp", "P"), ("tiff", "RGB")],
)
def test_modes_and_formats_give_the_same_picture(save, picture, suffix, mode):
    result = pixels(find_images(save(f"a.{suffix}", Image.fromarray(picture(0)).convert(mode))), 48)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, np.broadcast_to(picture(0)[..., None] / 255, (1, 48, 48, 3)), atol=1e-6)


@pytest.mark.parametrize(
    ("suffix", "dtype", "white"),
    [("png", "<u2", 65535), ("tif", ">u2", 65535), ("png", "<u2", 4095), ("tif", "i4", 65535), ("tif", "f4", 1)],
)
def test_deep_grey_is_scaled_and_not_stretched(save, suffix, dtype, white):
    levels = np.linspace(0.05 * white, 0.2 * white, 1024).reshape(32, 32).astype(dtype)
    np.testing.assert_allclose(pixels(find_images(save(f"a.{suffix}", levels)), 32, 1)[0, ..., 0], levels / white, 1e-6)


def test_signed_values_take_their_own_range(save):
    result = pixels(find_images(save("a.tif", np.array([[-1000, 0], [1000, 3000]], np.int32))), 2, 1)
    assert result.ravel().tolist() == [0, 0.25, 0.5, 1]


def test_colours_sizes_transparency_and_crops(save, tmp_path):
    save("a.jpg", Image.new("RGB", (90, 30), (255, 0, 0)))
    save("b.png", Image.new("RGBA", (3, 7), (0, 255, 0, 51)))
    save("c.png", np.pad(np.full((4, 6), 255, np.uint8), [(1, 9), (10, 2)]))
    a, b, c = find_images(tmp_path)
    items = [a, b, c.crop((10, 1, 16, 5))]
    np.testing.assert_allclose(pixels(items, 8).mean((1, 2)), [[1, 0, 0], [0, 0.2, 0], [1, 1, 1]], atol=0.005)
    np.testing.assert_allclose(pixels(items, 8, 1).mean((1, 2, 3)), [0.299, 0.1174, 1], atol=0.005)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_exif_rotation_is_applied_once(save, picture, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    result = pixels(find_images(save(f"a.{suffix}", np.rot90(picture(0)), exif=exif)), 48, 1)
    np.testing.assert_allclose(result[0, ..., 0], picture(0) / 255, atol=1e-6)


def test_exif_rotation_of_a_non_square_tiff(save):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    expected = np.arange(24, dtype=np.uint8).reshape(4, 6)
    (item,) = find_images(save("a.tif", np.rot90(expected), exif=exif))
    np.testing.assert_allclose(decode(item)[..., 0], expected / 255, atol=1e-6)


@pytest.mark.parametrize("length", [0, 20, 500])
def test_an_unreadable_image_is_named(save, length):
    path = save("broken.png")
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ValueError, match=r"broken\.png cannot be read"):
        pixels(find_images(path), 8)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("limit", [1000, 2000])  # Pillow raises at twice its limit, and only warns below that
def test_the_size_guard_holds(save, monkeypatch, limit):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    with pytest.raises(ValueError, match=rf"large\.png has more than {limit:,} pixels"):
        pixels(find_images(save("large.png")), 8)


def test_too_many_pixels_are_refused_before_any_is_read(save):
    with pytest.raises(ValueError, match=r"5\.0 GB.*limit of 2 GB"):
        pixels(find_images(save("a.png")) * 8325, 224)


def test_frames_are_not_held_in_memory(save, picture, tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "MOST_THREADS", 1)
    for number in range(40):
        save(f"{number % 2}/{number}.bmp", picture(number, 500, 500))
    tracemalloc.start()
    try:
        pixels(load_images(tmp_path).items, 16)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * 500 * 500 * 4  # four frames


@pytest.fixture
def faults(data):
    return data / "faults" / "images"


def test_image_set_has_one_scale_that_its_model_keeps(faults, tmp_path, save):
    for level in (4095, 4096):
        (tmp_path / "set" / str(level)).mkdir(parents=True)
        shutil.copy(faults / f"depth_{level}.png", tmp_path / "set" / str(level))
    images = load_images(tmp_path / "set")
    np.testing.assert_allclose(pixels(images.items, 8, 1)[:, -1, -1, 0], 2000 / 65535)
    view = ImageTuning("cnn").provenance(images)["view"]
    np.testing.assert_allclose(examples_for(view, faults / "depth_4095.png")[0][0, -1, -1], 2000 / 65535)
    with pytest.raises(ValueError, match=r"bright\.png has levels from 9000 to 9000.*0 to 4095"):
        examples_for(view | {"scales": {"integer": [0, 4095]}}, save("bright.png", np.full((8, 8), 9000, np.uint16)))


def test_white_is_zero_at_any_depth(faults):
    deep, shallow = (pixels(find_images(faults / f"miniswhite{bits}.tif"), 16) for bits in (16, 8))
    np.testing.assert_allclose(deep, shallow, atol=0.005)


@pytest.mark.parametrize(("name", "cause"), [("rgb12in16", "16-bit colour.*12 bits"), ("stack", "stack of 3 pages")])
def test_unsupported_tiff_is_refused_by_cause(faults, name, cause):
    with pytest.raises(ValueError, match=rf"{name}\.tif.*{cause}"):
        pixels(find_images(faults / f"{name}.tif"), 8)
