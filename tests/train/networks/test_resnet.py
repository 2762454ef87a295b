"""ResNet-18 against torch, and weights that do not fit."""

import huggingface_hub.constants
import jax
import numpy as np
import pytest
import safetensors.numpy
from flax.traverse_util import unflatten_dict

from train.networks import resnet


def with_timm(images):
    import timm

    return timm.create_model("resnet18.a1_in1k", pretrained=True).eval().forward_features(images)


def with_torch_alone(images):
    """For CI, whose torch is built for the CPU and cannot load the torchvision that timm imports."""
    from safetensors.torch import load_file
    from torch.nn import functional

    weights = load_file(huggingface_hub.hf_hub_download(resnet.REPOSITORY, "model.safetensors"))

    def layer(x, convolution, norm, stride=1):
        kernel = weights[f"{convolution}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    x = functional.max_pool2d(layer(images, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{stage}.{number}" for stage in range(1, 5) for number in range(2)):
        halves = f"{block}.downsample.0.weight" in weights
        y = layer(x, f"{block}.conv1", f"{block}.bn1", 2 if halves else 1).relu()
        shortcut = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if halves else x
        x = (shortcut + layer(y, f"{block}.conv2", f"{block}.bn2")).relu()
    return x


@pytest.mark.parametrize("peer", [with_torch_alone, pytest.param(with_timm, marks=pytest.mark.long)])
@pytest.mark.parametrize("shape", [(64, 64), (75, 50)])
def test_its_features_are_those_of_torch(torch, request, shape, peer):
    if peer is with_timm:
        request.getfixturevalue("timm")
    rgb = np.random.default_rng(0).random((3, *shape, 3), np.float32)
    standardised = (rgb - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        expected = peer(torch.tensor(standardised).float().permute(0, 3, 1, 2)).permute(0, 2, 3, 1)

    params = unflatten_dict(resnet.load_weights(""), sep="/")
    found = jax.jit(resnet.ResNet18().apply)({"params": params}, rgb)
    assert expected.max() > 1
    np.testing.assert_allclose(found, expected, atol=2e-4)


def test_weights_that_do_not_fit_are_named(tmp_path):
    with pytest.raises(ValueError, match=r"model\.safetensors: no such file"):
        resnet.load_weights(str(tmp_path))
    path = tmp_path / "model.safetensors"
    path.write_text("<html>")
    with pytest.raises(ValueError, match=r"not a \.safetensors file"):
        resnet.load_weights(str(path))
    safetensors.numpy.save_file({"bn1.weight": np.ones(32), "conv1.weight": np.ones((32, 3, 7, 7))}, path)
    with pytest.raises(ValueError, match=r"do not fit ResNet-18: \w+\.weight is \(32,.*not \(64,"):
        resnet.load_weights(str(tmp_path))


def test_without_a_network_the_error_says_how_to_give_the_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(ValueError, match=r"cannot download timm/resnet18\.a1_in1k .* with --weights"):
        resnet.load_weights("")
