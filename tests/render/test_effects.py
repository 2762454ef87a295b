"""Exposure, noise and motion blur."""

import jax
import numpy as np
import pytest

import render
from render import effects
from render.common.errors import UserError


def grey(level, size=64):
    color = np.full((size, size, 3), level, np.float32)
    return render.Frame(rgb=np.round(255 * color).astype(np.uint8), color=color, depth=np.ones((size, size)))


def test_a_stop_doubles_the_light():
    frame = effects.exposure(grey(0.4), 1.0)
    np.testing.assert_allclose(frame.color**2.2, 2 * 0.4**2.2, rtol=1e-5)
    assert (frame.rgb == 140).all() and (frame.depth == 1).all()
    assert (effects.exposure(render.Frame(rgb=grey(0.4).rgb), 9.0).rgb == 255).all()


def test_noise_has_the_stated_variance():
    color = np.asarray(effects.noise(grey(0.5), jax.random.key(0), read=0.02, shot=0.05).color)
    assert color.mean() == pytest.approx(0.5, abs=2e-3)
    assert color.var() == pytest.approx(0.02**2 + 0.05**2 * 0.5, rel=0.05)


def test_motion_blur_spreads_a_point_evenly_along_the_shift():
    frame = grey(0.0)
    frame.color[30, 20] = 0.9
    expected = np.zeros((64, 64))
    expected[30 - np.arange(-4, 5), 20 + 2 * np.arange(-4, 5)] = 0.1
    np.testing.assert_allclose(effects.motion_blur(frame, (18, -9)).color[..., 0], expected, atol=1e-5)


def test_effects_compose_under_vmap_and_vanish_at_zero():
    def camera(amount):
        frame = effects.motion_blur(effects.exposure(grey(0.4), amount), (amount, amount))
        return effects.noise(frame, jax.random.key(0), read=amount / 100)

    frames = jax.jit(jax.vmap(camera))(np.array([0.0, 1.0]))
    np.testing.assert_array_equal(frames.rgb[0], grey(0.4).rgb)
    assert frames.rgb[1].mean() == pytest.approx(140, abs=0.5)


def test_effects_need_colour():
    with pytest.raises(UserError, match="rgb"):
        effects.exposure(render.Frame(depth=np.ones((4, 4))), 1.0)
