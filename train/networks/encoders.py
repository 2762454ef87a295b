"""Encoders: from a batch of observations to a matrix of features."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

Obs = dict[str, jax.Array]  # by name; every entry is (N, ...)
Params = dict[str, PyTree]  # nested by the names of modules, with arrays as leaves
Encode = Callable[[Obs], jax.Array]  # to (N, F). It is called in a compact module, which then owns its parameters.
Entry = TypeVar("Entry")  # an array, or its shape and dtype

PATCH = 4  # pixels along each side of a patch
MIN_IMAGE_SIDE = 2 * PATCH
_PATCH_FEATURES = 32
_CNN_CHANNELS = (16, 32)  # of the first convolution, and of each later one
_CNN_LAST_SIDE = 4  # of the last map, at most
_CNN_LARGE_SIDE = 48  # from which the first convolution has a stride of 4
_PROJECTED_FEATURES = 64


def actor_inputs(obs: dict[str, Entry]) -> dict[str, Entry]:
    """List the entries that the actor sees: all but the privileged state."""
    return {name: entry for name, entry in obs.items() if name != "privileged"}


def critic_inputs(obs: Obs) -> Obs:
    """Return the entries that the critic sees: the privileged state alone if there is one, and otherwise all."""
    return {"privileged": obs["privileged"]} if "privileged" in obs else obs


def is_image(shape: tuple[int, ...]) -> bool:
    """Tell whether one world's entry of this shape is treated as an image."""
    return len(shape) in (2, 3) and min(shape[:2]) >= MIN_IMAGE_SIDE


def unit_range(image: jax.Array) -> jax.Array:
    """Return images (N, height, width, ...) as float32 (N, height, width, channels). Bytes are scaled to [0, 1]."""
    image = image.reshape(*image.shape[:3], -1)
    return image / 255 if image.dtype == jnp.uint8 else image.astype(jnp.float32)


def _keypoint_grid(rows: int, columns: int) -> np.ndarray:
    """Return the x and y of each patch, from -2 to 2: (rows * columns, 2)."""
    x, y = np.meshgrid(np.linspace(-2, 2, columns), np.linspace(-2, 2, rows))
    return np.stack([x, y], axis=-1, dtype=np.float32).reshape(-1, 2)


class Keypoints(nn.Module):
    """Spatial softmax: the expected x and y of each of `count` learned features.

    It maps images (N, height, width, ...) to (N, 2 * count). The features are matrix products on whole patches, which a
    CPU trains far faster than convolutions.
    """

    count: int = 16

    @nn.compact
    def __call__(self, image: jax.Array) -> jax.Array:
        image = image.reshape(*image.shape[:3], -1)
        batch, height, width, _ = image.shape
        image = jnp.pad(image, ((0, 0), (0, -height % PATCH), (0, -width % PATCH), (0, 0)))
        rows = image.shape[1] // PATCH
        columns = image.shape[2] // PATCH
        patches = image.reshape(batch, rows, PATCH, columns, -1).swapaxes(2, 3).reshape(batch * rows * columns, -1)
        patches = patches / 255 if image.dtype == jnp.uint8 else patches.astype(jnp.float32)

        features = nn.relu(nn.Dense(_PATCH_FEATURES, name="Dense_0")(4 * patches - 2))
        logits = nn.Dense(self.count, use_bias=False, kernel_init=nn.initializers.normal(0.5), name="Dense_1")(features)
        attention = nn.softmax(logits.reshape(batch, rows * columns, -1).swapaxes(1, 2), axis=2)
        keypoints = attention.reshape(batch * self.count, -1) @ _keypoint_grid(rows, columns)
        return keypoints.reshape(batch, -1)


class Projection(nn.Module):
    """Feature maps (N, ...) as a short vector in [-1, 1], which does not drown the other entries of an observation."""

    @nn.compact
    def __call__(self, maps: jax.Array) -> jax.Array:
        features = nn.Dense(_PROJECTED_FEATURES, name="Dense_0")(maps.reshape(len(maps), -1))
        return jnp.tanh(nn.LayerNorm(name="LayerNorm_0")(features))


class CNN(nn.Module):
    """Strided convolutions down to a map of 4x4 or less, and its projection. Each kernel is two strides wide."""

    @nn.compact
    def __call__(self, image: jax.Array) -> jax.Array:
        x = 4 * unit_range(image) - 2
        channels, later_channels = _CNN_CHANNELS
        stride = 4 if min(x.shape[1:3]) >= _CNN_LARGE_SIDE else 2
        layer = 0
        while max(x.shape[1:3]) > _CNN_LAST_SIDE:
            x = nn.relu(nn.Conv(channels, (2 * stride, 2 * stride), stride, name=f"Conv_{layer}")(x))
            channels = later_channels
            stride = 2
            layer += 1
        return Projection(name="Projection_0")(x)


def encode(obs: Obs, of_image: type[nn.Module] = Keypoints, images: tuple[str, ...] = ()) -> jax.Array:
    """Build features (N, F): those of each image, and every other entry flattened, in the order of their names.

    Args:
        obs: A batch of observations.
        of_image: The module that encodes an image. Each image has its own.
        images: The names of entries that count as images, whatever their shapes.
    """
    features = []
    count = 0
    for name in sorted(obs):
        entry = obs[name]
        if name in images or is_image(entry.shape[1:]):
            features.append(of_image(name=f"{of_image.__name__}_{count}")(entry))
            count += 1
        else:
            features.append(entry.reshape(len(entry), -1))
    return jnp.concatenate(features, axis=1, dtype=jnp.float32)


class Encoder(NamedTuple):
    """Encoder, in the parts that a learner treats differently.

    Attributes:
        trained: The part that gradients reach.
        frozen: A module that comes before it, from what an actor sees to another dict of arrays.
        shared: Whether an off-policy learner's actor uses its critics' encoder, where those must see images.
    """

    trained: Encode = encode
    frozen: nn.Module | None = None
    shared: bool = False
