import shutil
import sys

import huggingface_hub
import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from jaxopt_meta.learn.images.backbone import BACKBONES, backbone
from jaxopt_meta.learn.images.backbones.layers import convolve
from jaxopt_meta.learn.images.backbones.weights import locate
from jaxopt_meta.runtime import devices


def waves(size):
    n, i, j, c = np.ogrid[:2, :size, :size, :3]
    return 0.5 + 0.5 * np.sin((i * (c + 1) + j * (n + 2)) / (7 + 4 * n)) * np.cos((i - j * c) / (11 + n))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "mobilenet_v2")) for name in BACKBONES]
)
def test_features_match_timm_and_the_last_stage_completes_them(name, pretrained, data):
    network = pretrained(name)
    with np.load(data / "backbone_reference.npz") as reference:
        expected = reference[f"{name}_pooled"]
    np.testing.assert_allclose(network(waves(network.size)), expected, rtol=1e-3, atol=1e-5 * expected.max())

    def total(params, activations):
        pooled = network.last_stage.apply({"params": params}, activations).mean((1, 2))
        return pooled.sum(), pooled

    with jax.enable_x64(True):
        activations = network.activations(waves(network.size))
        slopes, pooled = jax.jit(jax.grad(total, has_aux=True))(network.last_stage_params, activations)
    assert pooled.dtype == activations.dtype == np.float32
    np.testing.assert_allclose(pooled, expected, rtol=1e-3, atol=1e-5 * expected.max())
    assert all(np.isfinite(slope).all() and np.any(slope) for slope in slopes.values())
    assert len({network.last_stage, type(network.last_stage)()}) == 1


@pytest.mark.parametrize("cpu", [True, False])
@pytest.mark.parametrize(
    ("kernel", "stride", "padded"),
    [
        ((3, 3, 32, 5), 1, True),
        ((3, 3, 32, 5), 1, False),
        ((3, 3, 1, 32), 2, True),
        ((1, 7, 32, 5), 1, True),
        ((1, 1, 32, 5), 2, True),
    ],
)
def test_every_way_to_convolve_gives_the_plain_sum(kernel, stride, padded, cpu, monkeypatch):
    monkeypatch.setattr(devices, "on_cpu", lambda: cpu)
    random = np.random.default_rng(0)
    x, weights = random.normal(size=(2, 15, 18, 32)).astype("f"), random.normal(size=kernel).astype("f")
    margins = [(0, 0), *((padded * (side // 2),) * 2 for side in kernel[:2]), (0, 0)]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, margins), kernel[:2], (1, 2))[:, ::stride, ::stride]
    expected = np.einsum("nyxcij,ijoc->nyxc" if kernel[2] == 1 else "nyxcij,ijco->nyxo", windows, weights)
    np.testing.assert_allclose(jax.jit(lambda x, w: convolve(x, w, stride, padded))(x, weights), expected, atol=2e-4)


def test_a_row_depends_on_nothing_but_its_image(mobilenet):
    images = np.random.default_rng(0).random((5, 40, 60, 1))
    together = mobilenet(images)
    assert together.shape == (5, 1280) and together.dtype == np.float32
    np.testing.assert_array_equal(mobilenet(images[3:4].repeat(3, axis=3)), together[3:4])
    assert mobilenet(images[:0]).shape == (0, 1280)


@pytest.mark.parametrize(
    ("images", "words"),
    [(np.zeros((8, 8, 3)), "shape"), (np.full((1, 8, 8, 3), 255), "by 255"), (np.full((1, 8, 8, 3), np.nan), "0 to 1")],
)
def test_other_arrays_are_refused(mobilenet, images, words):
    with pytest.raises(ValueError, match=words):
        mobilenet(images)


def test_weights_come_from_a_folder_and_are_checked(mobilenet, tmp_path):
    with pytest.raises(ValueError, match=r"holds no weights.*\n.*mobilenetv2_100.ra_in1k.*--weights"):
        backbone("mobilenet_v2", tmp_path)
    (path := tmp_path / "mobilenet_v2" / "model.safetensors").parent.mkdir()
    shutil.copyfile(locate("mobilenet_v2", *BACKBONES["mobilenet_v2"][:2], None), path)
    assert backbone("MobileNet_V2", tmp_path) == backbone("mobilenet_v2", path.parent) == mobilenet
    with pytest.raises(ValueError, match="does not hold resnet50"):
        backbone("resnet50", path.parent)
    tensors = {key: value.copy() for key, value in load_file(path).items()}
    tensors["bn2.bias"][0] += 1
    save_file(tensors, path)
    assert backbone("mobilenet_v2", tmp_path).digest != mobilenet.digest
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(ValueError, match="damaged"):
        backbone("mobilenet_v2", tmp_path)


def test_without_a_network_the_message_says_what_to_fetch(monkeypatch):
    revisions = []

    def offline(*args, revision):
        revisions.append(revision)
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(ValueError, match=r"timm/vgg16.tv_in1k.*FOLDER.vgg16.model.safetensors.*--weights FOLDER"):
        backbone("vgg16")
    assert revisions == ["b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"]
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ValueError, match=r"jaxopt-meta\[images\]"):
        backbone("vgg16")


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(ValueError, match="Did you mean 'mobilenet_v2'"):
        backbone("mobilenet")
