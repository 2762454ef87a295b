"""Encoders: from a batch of observations to a matrix of features."""

from typing import TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

Obs = dict[str, jax.Array]  # by name; every entry is (N, ...)
Entry = TypeVar("Entry")  # an array, or its shape and dtype

PATCH = 4  # pixels along each side of a patch
_PATCH_FEATURES = 32


def actor_inputs(obs: dict[str, Entry]) -> dict[str, Entry]:
    """The entries that the actor sees: all but the privileged state."""
    return {name: entry for name, entry in obs.items() if name != "privileged"}


def critic_inputs(obs: Obs) -> Obs:
    """The entries that the critic sees: the privileged state alone if there is one, and otherwise all."""
    return {"privileged": obs["privileged"]} if "privileged" in obs else obs


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether one world's entry of this shape is treated as an image."""
    return len(shape) in (2, 3) and min(shape[:2]) >= 2 * PATCH


def keypoint_grid(rows: int, columns: int) -> np.ndarray:
    """The x and y of each patch, from -2 to 2: (rows * columns, 2)."""
    x, y = np.meshgrid(np.linspace(-2, 2, columns), np.linspace(-2, 2, rows))
    return np.stack([x, y], axis=-1, dtype=np.float32).reshape(-1, 2)


class Keypoints(nn.Module):
    """A spatial softmax: the expected x and y of each of `count` learned features.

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
        keypoints = attention.reshape(batch * self.count, -1) @ keypoint_grid(rows, columns)
        return keypoints.reshape(batch, -1)


def encode(obs: Obs) -> jax.Array:
    """Features (N, F): the keypoints of each image, and every other entry flattened, in the order of their names.

    Call it from a compact module, which then owns the encoders' parameters.
    """
    features = []
    images = 0
    for name in sorted(obs):
        entry = obs[name]
        if is_image(entry.shape[1:]):
            features.append(Keypoints(name=f"Keypoints_{images}")(entry))
            images += 1
        else:
            features.append(entry.reshape(len(entry), -1))
    return jnp.concatenate(features, axis=1, dtype=jnp.float32)
