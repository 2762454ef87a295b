"""Smaller pictures, shifts and normalisation, against Pillow and NumPy."""

import jax
import numpy as np
import pytest
from PIL import Image

from train.networks.inputs import Inputs


@pytest.mark.parametrize(
    ("shape", "size", "factor"), [((64, 64), 16, 4), ((50, 67), 24, 3), ((20, 200), 16, 2), ((12, 12), 16, 1)]
)
def test_pictures_are_averaged_down_as_pillow_does_and_only_once(shape, size, factor):
    image = np.random.default_rng(0).integers(256, size=(1, *shape, 3), dtype=np.uint8)
    obs = {"eye": image, "depth": image[..., 0] / np.float32(7), "privileged": image, "proprio": np.ones((1, 3))}
    inputs = Inputs(image_size=size)
    small = inputs.shrink(obs)
    whole_squares = (0, 0, shape[1] // factor * factor, shape[0] // factor * factor)
    expected = np.asarray(Image.fromarray(image[0]).reduce(factor, whole_squares), float)
    assert small["eye"].dtype == np.uint8 and small["privileged"] is image
    np.testing.assert_allclose(small["eye"][0], expected, atol=1)
    np.testing.assert_allclose(7 * small["depth"][0], small["eye"][0, ..., 0], atol=0.501)
    jax.tree.map(np.testing.assert_array_equal, inputs.shrink(small), small)


def test_a_shift_is_a_crop_of_the_padded_picture_and_every_one_is_drawn():
    image = np.random.default_rng(0).integers(256, size=(9, 11, 6), dtype=np.uint8)
    obs = {"eye": np.repeat(image[None], 300, 0), "proprio": np.ones((300, 2))}
    shifted = Inputs(max_shift=2).shift(jax.random.key(0), obs)
    padded = np.pad(image, ((2, 2), (2, 2), (0, 0)), "edge")
    crops = {padded[y : y + 9, x : x + 11].tobytes() for y in range(5) for x in range(5)}
    assert {picture.tobytes() for picture in np.asarray(shifted["eye"])} == crops
    assert shifted["proprio"] is obs["proprio"]


def test_running_statistics_are_those_of_all_that_was_seen():
    rng = np.random.default_rng(0)
    vectors = rng.normal([0, 30, 0], [0.5, 40, 1], (20_000, 3)).astype("f4")
    obs = {"proprio": vectors, "eye": np.zeros((20_000, 8, 8), "f4")}
    inputs = Inputs(normalize=True)
    params = inputs.init(jax.random.key(0), obs)
    for part in np.split(vectors[np.argsort(vectors[:, 2])], [10, 7000, 7001]):
        params = inputs.track(params, {"proprio": part})
    seen = inputs(params, obs)
    np.testing.assert_allclose(seen["proprio"], (vectors - vectors.mean(0)) / vectors.std(0), atol=2e-3)
    assert seen["eye"] is obs["eye"]
