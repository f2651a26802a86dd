"""Finding the ImageNet weights, and turning them into the stages' parameters."""

import importlib
import re
from pathlib import Path
from types import ModuleType

import numpy as np

from jaxopt_meta.errors import InvalidValueError

FILE = "model.safetensors"


def locate(name: str, repository: str, revision: str, folder: str | Path | None) -> Path:
    """The file in the user's folder, or else in Hugging Face's cache, where it is downloaded to once."""
    if folder is not None:
        root = Path(folder).expanduser()
        places = [root / name / FILE, root / Path(repository).name / FILE, root / repository / FILE, root / FILE, root]
        if found := next(filter(Path.is_file, places), None):
            return found
        raise InvalidValueError(f"{root} holds no weights for {name}.\n{remedy(name, repository, revision, root)}")
    hub = _optional("huggingface_hub")
    try:
        return Path(hub.hf_hub_download(repository, FILE, revision=revision))  # a cached commit needs no network
    except Exception as error:  # its kinds change with the hub's HTTP library
        reason = f"The weights of {name} could not be downloaded ({type(error).__name__})."
        raise InvalidValueError(f"{reason}\n{remedy(name, repository, revision)}") from error


def remedy(name: str, repository: str, revision: str, folder: str | Path = "FOLDER") -> str:
    source = f"https://huggingface.co/{repository}/resolve/{revision}/{FILE}"
    return f"Download {source}, save it as {Path(folder, name, FILE)} and pass --weights {folder}."


def read(path: Path, epsilon: float) -> dict[str, np.ndarray]:
    """Each convolution's kernel and bias, with its batch norm folded in. Empty if the file cannot be read as such."""
    safetensors, params = _optional("safetensors"), {}
    try:
        with safetensors.safe_open(path, "numpy") as file:
            keys = set(file.keys())
            for key in sorted(keys):
                # VGG's dense layers are stored as convolutions, and make up nine tenths of its file.
                if len(file.get_slice(key).get_shape()) != 4 or key.startswith(("pre_logits", "AuxLogits")):
                    continue
                layer, kernel = key.removesuffix(".weight"), file.get_tensor(key).transpose(2, 3, 1, 0)
                if f"{layer}.bias" in keys:
                    bias = file.get_tensor(f"{layer}.bias")
                else:
                    parts = ("weight", "bias", "running_mean", "running_var")
                    gain, shift, mean, variance = (file.get_tensor(f"{_norm(layer)}.{p}").astype(float) for p in parts)
                    gain /= np.sqrt(variance + epsilon)
                    kernel, bias = kernel * gain, shift - mean * gain
                params[f"{layer}.kernel"] = np.ascontiguousarray(kernel, np.float32)
                params[f"{layer}.bias"] = bias.astype(np.float32)
    except (safetensors.SafetensorError, OSError, TypeError):
        return {}
    return params


def _norm(layer: str) -> str:
    """The batch norm that follows a convolution, in timm's names."""
    if layer.startswith("blocks."):
        order = ["conv_dw", "conv_pw"] if layer.startswith("blocks.0.") else ["conv_pw", "conv_dw", "conv_pwl"]
        block, _, own = layer.rpartition(".")
        return f"{block}.bn{order.index(own) + 1}" if own in order else layer
    ends = {"conv_stem": "bn1", "conv_head": "bn2"}
    return ends.get(layer) or re.sub(r"conv(?=\d?$)", "bn", layer).replace("downsample.0", "downsample.1")


def _optional(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InvalidValueError(f"Pretrained backbones need {module}: pip install 'jaxopt-meta[images]'.") from error
