"""Stage before the trained networks: smaller pictures, random shifts, normalisation and a frozen encoder.

Its own arrays lie under "inputs" among a learner's parameters, and no optimiser sees them.
"""

import dataclasses
import math
from typing import cast

import flax.linen as nn
import jax
import jax.numpy as jnp

from train.networks.encoders import MIN_IMAGE_SIDE, Obs, Params, actor_inputs, is_image

_KEY = "inputs"
_MAX_DEVIATIONS = 10.0  # at which a normalised entry is clipped
_MIN_VARIANCE = 1e-8


def learned(params: Params) -> Params:
    """Return the parameters that gradients train."""
    return {name: value for name, value in params.items() if name != _KEY}


def fixed(params: Params) -> Params:
    """Return the others, so that `learned(params) | fixed(params)` is all of them."""
    return {name: value for name, value in params.items() if name == _KEY}


@dataclasses.dataclass(frozen=True)
class Inputs:
    """What is done to an observation before the trained networks see it. Its methods take any of the entries.

    Attributes:
        image_size: Images are averaged down until no side is longer. With 0 they are left as they are.
        max_shift: The most pixels by which `shift` moves an image.
        normalize: Whether every entry but the images is standardised by its running mean and variance.
        frozen: A module from what an actor sees to what takes its place.
    """

    image_size: int = 0
    max_shift: int = 0
    normalize: bool = False
    frozen: nn.Module | None = None

    def init(self, key: jax.Array, obs: Obs) -> Params:
        """Return what `fixed` gives of new parameters."""
        own: Params = {}
        if self.normalize:
            own["statistics"] = {name: _no_statistics(entry) for name, entry in self.vectors(obs).items()}
        if self.frozen is not None:
            own["frozen"] = self.frozen.init(key, actor_inputs(self.shrink(obs))).get("params", {})
        return {_KEY: own} if own else {}

    def __call__(self, params: Params, obs: Obs) -> Obs:
        """Shrink, normalise and apply any frozen encoder."""
        obs = self.shrink(obs)
        for name, entry in self.vectors(obs).items():
            obs[name] = _standardise(entry, params[_KEY]["statistics"][name])
        seen = actor_inputs(obs)
        if self.frozen is None or not seen:
            return obs
        unseen = {name: entry for name, entry in obs.items() if name not in seen}
        return unseen | cast(Obs, self.frozen.apply({"params": params[_KEY]["frozen"]}, seen))

    def shrink(self, obs: Obs) -> Obs:
        """Return the observation with its images averaged down. Doing so again changes nothing."""
        if not self.image_size:
            return dict(obs)
        return obs | {name: _average_down(image, self.image_size) for name, image in _images(obs).items()}

    def shift(self, key: jax.Array, obs: Obs) -> Obs:
        """Return the observation with each row's images moved at random, and their edges repeated to fill the gap."""
        if not self.max_shift:
            return obs
        shifted = {}
        for number, (name, image) in enumerate(sorted(_images(obs).items())):
            image_key = jax.random.fold_in(key, number)
            offsets = jax.random.randint(image_key, (len(image), 2), -self.max_shift, self.max_shift + 1)
            shifted[name] = jax.vmap(_move)(image, offsets)
        return obs | shifted

    def vectors(self, obs: Obs) -> Obs:
        """Return the entries that are normalised."""
        if not self.normalize:
            return {}
        return {name: entry for name, entry in obs.items() if not is_image(entry.shape[1:])}

    def track(self, params: Params, vectors: Obs) -> Params:
        """Add these finite `vectors` to the running statistics in `fixed(params)`."""
        if not vectors:
            return fixed(params)
        own = params[_KEY]
        statistics = {name: _merge(own["statistics"][name], entry) for name, entry in vectors.items()}
        return {_KEY: own | {"statistics": statistics}}


def _images(obs: Obs) -> Obs:
    return {name: entry for name, entry in actor_inputs(obs).items() if is_image(entry.shape[1:])}


def _average_down(image: jax.Array, size: int) -> jax.Array:
    """Return means over squares of pixels, in the same dtype. Rows and columns that fill no square are cut off."""
    batch, height, width, *channels = image.shape
    factor = min(math.ceil(max(height, width) / size), min(height, width) // MIN_IMAGE_SIDE)
    if factor == 1:
        return image
    rows = height // factor
    columns = width // factor
    pixels = image[:, : rows * factor, : columns * factor].astype(jnp.float32)
    sums = pixels.reshape(batch, rows, factor, columns, factor, *channels).sum((2, 4))
    count = factor**2
    if jnp.issubdtype(image.dtype, jnp.floating):
        return (sums / count).astype(image.dtype)
    # The quarter keeps a mean from lying on a whole number, where two runtimes might round apart.
    return jnp.floor((sums + count / 2 + 0.25) / count).astype(image.dtype)


def _move(image: jax.Array, offset: jax.Array) -> jax.Array:
    height, width = image.shape[:2]
    rows = jnp.clip(jnp.arange(height) + offset[0], 0, height - 1)
    columns = jnp.clip(jnp.arange(width) + offset[1], 0, width - 1)
    return image[rows][:, columns]


def _no_statistics(entry: jax.Array) -> Params:
    """Start statistics as one sample, so that an entry which has not varied yet is not magnified without limit."""
    shape = entry.shape[1:]
    return {"count": jnp.float32(1), "mean": jnp.zeros(shape, jnp.float32), "variance": jnp.ones(shape, jnp.float32)}


def _standardise(entry: jax.Array, statistics: Params) -> jax.Array:
    deviation = jnp.sqrt(statistics["variance"] + _MIN_VARIANCE)
    standardised = (entry.astype(jnp.float32) - statistics["mean"][None]) / deviation[None]
    return jnp.clip(standardised, -_MAX_DEVIATIONS, _MAX_DEVIATIONS)


def _merge(statistics: Params, entry: jax.Array) -> Params:
    entry = entry.astype(jnp.float32)
    count = statistics["count"] + len(entry)
    share = len(entry) / count
    gap = entry.mean(0) - statistics["mean"]
    variance = (1 - share) * statistics["variance"] + share * entry.var(0) + share * (1 - share) * gap**2
    return {"count": count, "mean": statistics["mean"] + share * gap, "variance": variance}
