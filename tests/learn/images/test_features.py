import numpy as np
import pytest

from jaxopt_meta.learn.images import features
from jaxopt_meta.learn.images.backbone import Backbone
from jaxopt_meta.learn.images.pixels import decode, pixels
from jaxopt_meta.learn.images.read import find_images


@pytest.fixture
def items(save, tmp_path):
    for number in range(4):
        save(f"images/{number}.png")
    return find_images(tmp_path / "images")


@pytest.fixture(autouse=True)
def computed(monkeypatch, tmp_path, mobilenet):
    """The items that were not found in the cache."""
    seen = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(features, "decode", lambda item: seen.append(item) or decode(item))
    return seen


def entries(tmp_path):
    return sorted((tmp_path / "cache" / "jaxopt-meta" / "features").glob("*/*"))


def test_features_are_computed_once(mobilenet, items, computed):
    shares, images = [], pixels(items, 224)
    for _ in range(2):
        np.testing.assert_array_equal(features.pooled(mobilenet, items, shares.append), mobilenet(images))
        np.testing.assert_array_equal(features.activations(mobilenet, items), mobilenet.activations(images))
    assert len(computed) == 8 and shares == [0.25, 0.5, 0.75, 1] * 2


def test_the_key_is_the_bytes_the_crop_and_the_weights(mobilenet, items, computed, save, picture, tmp_path):
    before = features.pooled(mobilenet, items[:1])
    moved = find_images(items[0].path.rename(tmp_path / "moved.png"))
    np.testing.assert_array_equal(features.pooled(mobilenet, moved), before)
    assert len(computed) == 1
    features.pooled(mobilenet, [moved[0].crop((0, 0, 20, 20))])
    features.pooled(Backbone(mobilenet.name, "other", mobilenet.params), moved)
    features.pooled(mobilenet, find_images(save("moved.png", picture(1))))
    assert len(computed) == 4


def test_damaged_entries_are_computed_again(mobilenet, items, computed, tmp_path):
    before = features.pooled(mobilenet, items)
    flipped, cut, zeroed, _ = entries(tmp_path)
    flipped.write_bytes(bytes([flipped.read_bytes()[0] ^ 1]) + flipped.read_bytes()[1:])
    cut.write_bytes(b"")
    zeroed.write_bytes(bytes(zeroed.stat().st_size))
    for _ in range(2):
        np.testing.assert_array_equal(features.pooled(mobilenet, items), before)
    assert len(computed) == 4 + 3


def test_an_interruption_loses_nothing(mobilenet, items, computed, tmp_path):
    def interrupt(share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        features.pooled(mobilenet, items, interrupt)
    assert entries(tmp_path)
    features.pooled(mobilenet, items)
    assert len(computed) == len(entries(tmp_path)) == 4


def test_a_cache_that_cannot_be_written_is_done_without(mobilenet, items, tmp_path):
    (tmp_path / "cache").touch()
    np.testing.assert_array_equal(features.pooled(mobilenet, items), mobilenet(pixels(items, 224)))


def test_a_file_that_changes_meanwhile_is_not_cached(mobilenet, items, save, picture, tmp_path):
    save("images/0.png", picture(1))
    with pytest.raises(ValueError, match=r"0\.png changed"):
        features.pooled(mobilenet, items[:1])
    assert not entries(tmp_path)


def test_activations_that_would_not_fit_are_refused_at_once(items, computed):
    with pytest.raises(ValueError, match=r"8,324 images would take 3\.3 GB.*\n.*4,982 images.*frozen"):
        features.activations(Backbone("resnet50", "", {}), items * 2081)
    assert not computed
