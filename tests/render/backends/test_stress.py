"""Generated scenes at their worst. `.ci/sanitize` also runs these under the sanitizers."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from pictures import BODY, EVERYTHING, FRONT, SUN, drawing, plain_splats, random_splats, world, worlds

import render
from bench.measure import psnr
from bench.references.brute_force import draw_splats

ASSETS = """<texture type="skybox" builtin="gradient" width="8" height="8"/><material name="m" texture="t"/>
<texture name="t" type="2d" builtin="checker" width="7" height="5"/>"""
FLOOR = '<geom type="plane" size="0 0 1" material="m"/><site name="s"/>'
WILD = np.float32([np.nan, np.inf, -np.inf, 3e38, -1e30, 1e15, 1e-30, 0])


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 6))])
def test_wild_poses_and_sizes_harm_no_other_world(kernel, seed):
    rng = np.random.default_rng(seed)
    model = world(FRONT + SUN + FLOOR + BODY, ASSETS)[0]
    splats = random_splats(int(rng.integers(1, 3000)), seed, seed % 4, spread=10.0 ** rng.integers(-1, 2))
    splats = dataclasses.replace(
        splats, scales=splats.scales * 10.0 ** rng.uniform(-6, 3, splats.scales.shape).astype("f4")
    )
    size = dict(zip(("width", "height"), rng.integers(1, 70, 2).tolist(), strict=True))
    renderer = render.Renderer(model, {"s": splats}, outputs=EVERYTHING, backend=kernel, lod=bool(seed % 2), **size)
    draw, batch = jax.jit(jax.vmap(drawing(model), (None, 0))), worlds(model, 40, seed < 4)
    clean = jax.device_get(draw(renderer, batch))
    for spoiled in range(8, 40):
        field = batch[rng.choice(sorted(batch))][spoiled]
        field[...] = np.where(rng.random(field.shape) < 0.4, rng.choice(WILD, field.shape), field)
    frames = draw(renderer, batch)
    assert np.isfinite(frames.color).all() and not np.isnan(frames.depth).any()
    np.testing.assert_array_equal(frames.rgb[:8], clean.rgb[:8])


@pytest.mark.parametrize("case", ["each fills the screen", "the camera is inside"])
def test_splats_all_around_the_camera_match_brute_force(kernel, case):
    model, data = world(FRONT)
    if case == "each fills the screen":
        splats = plain_splats(np.random.default_rng(0).normal(0, 0.3, (3000, 3)), 50, (0.9, 0.5, 0.1), 0.005)
    else:
        splats = random_splats(3000, spread=0.2, size=0.02).transform(pos=data.cam_xpos[0])
    options = dict(width=40, height=24, outputs="color", lod=False, backend=kernel)
    frame = render.Renderer(model, {"world": splats}, **options)(model, data)
    truth = draw_splats(model, data, {"world": splats}, "eye", 40, 24).color.clip(0, 1)
    assert psnr(frame.color, truth) > 50 and truth.mean() > 0.2


def test_many_threads_draw_at_once(cpu):
    model = world(FRONT + SUN + BODY)[0]
    renderer, draw = render.Renderer(model, {"world": random_splats(2000)}, width=33, height=21), drawing(model)
    many, batches = jax.jit(jax.vmap(draw, (None, 0))), [worlds(model, 9, moving) for moving in (False, True)]
    expected = [np.asarray(many(renderer, batch).rgb) for batch in batches]
    with ThreadPoolExecutor(16) as pool:
        for i, images in enumerate(pool.map(lambda i: np.asarray(many(renderer, batches[i % 2]).rgb), range(96))):
            np.testing.assert_array_equal(images, expected[i % 2])
