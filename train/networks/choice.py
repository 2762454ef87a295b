"""From a value of `--network` to an encoder."""

import functools
from collections.abc import Callable

import flax.linen as nn

from render.common.errors import UserError
from train.networks import custom, resnet
from train.networks.encoders import CNN, Encoder, Obs, Projection, encode, is_image

BUILT_IN = ("keypoints", "cnn", "resnet18")


class _Frozen(nn.Module):
    function: Callable[[Obs], Obs]

    @nn.compact
    def __call__(self, obs: Obs) -> Obs:
        return self.function(obs)


def choose_encoder(network: "str | custom.Module", freeze: bool, spec: custom.Spec, seed: int) -> Encoder:
    """Choose the encoder for observations like `spec`, which are what an actor sees.

    Args:
        network: One of `BUILT_IN`, "file.py:Class", or a Flax module.
        freeze: Whether its weights stay as they begin.
        spec: The shape and dtype of each entry, for one world.
        seed: For the weights of an NNX module that is constructed here.
    """
    if network == "keypoints":
        return Encoder()
    if network == "cnn":
        return Encoder(functools.partial(encode, of_image=CNN), shared=True)
    if network == "resnet18":
        return _resnet(freeze, spec)

    module = custom.from_file(network, spec, seed) if isinstance(network, str) else network
    own = custom.adopt(module, spec)
    if freeze:
        return Encoder(frozen=_Frozen(lambda obs: {"features": own(obs)}))
    return Encoder(own, shared=True)


def _resnet(freeze: bool, spec: custom.Spec) -> Encoder:
    images = tuple(name for name, entry in spec.items() if is_image(entry.shape))
    if not images:
        raise UserError("--network resnet18 needs an image, and the task observes none")
    project = functools.partial(encode, of_image=Projection, images=images)
    if freeze:
        return Encoder(project, frozen=_Frozen(resnet.feature_maps), shared=True)
    return Encoder(lambda obs: project(resnet.feature_maps(obs)), shared=True)
