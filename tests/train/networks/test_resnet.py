"""ResNet-18 against timm's, and weights that do not fit."""

import huggingface_hub.constants
import jax
import numpy as np
import pytest
import safetensors.numpy
from flax.traverse_util import unflatten_dict

from train.networks import resnet


@pytest.mark.peers
@pytest.mark.parametrize("shape", [(64, 64), (75, 50)])
def test_its_features_are_those_of_torch(shape):
    timm = pytest.importorskip("timm")
    torch = pytest.importorskip("torch")
    peer = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    rgb = np.random.default_rng(0).random((3, *shape, 3), np.float32)
    standardised = (rgb - peer.pretrained_cfg["mean"]) / peer.pretrained_cfg["std"]
    with torch.no_grad():
        expected = peer.forward_features(torch.tensor(standardised).float().permute(0, 3, 1, 2)).permute(0, 2, 3, 1)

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
