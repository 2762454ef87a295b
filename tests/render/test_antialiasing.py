"""Edges of meshes and shadows, against a large exact frame that is averaged down."""

import jax
import numpy as np
import pytest
from pictures import BODY, DOWN, EVERYTHING, FRONT, SUN, drawing, splat_floor, world, worlds

import render
from bench.measure import psnr

FLOOR = '<geom type="plane" size="1.5 1.2 0.1" rgba="0.7 0.7 0.6 1"/>'
THINGS = (
    '<geom type="box" size="0.3 0.2 0.2" pos="-0.4 0 0.4" euler="20 10 30" rgba="1 1 1 1"/>'
    '<geom type="capsule" size="0.012 0.5" pos="0.4 0 0.5" euler="0 25 0" rgba="1 0.2 0.1 1"/>'
    '<geom size="0.15" pos="0.1 -0.4 0.3" rgba="0.1 0.1 0.1 1"/>'
)
SKY = '<texture type="skybox" builtin="flat" rgb1="0.6 0.8 1" rgb2="0.6 0.8 1" width="8"/>'
GLASS = '<geom type="box" size="3 0.01 3" pos="0 -0.9 0" rgba="0.2 0.3 1 0.2"/>'
SCENES = {
    "over splats": (THINGS, "", {"world": splat_floor(half=0.5, spacing=0.25, colour=(0.9, 0.9, 0.7))}),
    "over a mesh and the sky": (THINGS + FLOOR, SKY, None),
    "behind glass": (THINGS + FLOOR + GLASS.replace("/>", ' castshadow="false"/>'), "", None),
}


def draw(model, data, splats, side, **options):
    return render.Renderer(model, splats, width=side, height=side, outputs=EVERYTHING, **options)(model, data)


@pytest.mark.long_on_xla
@pytest.mark.parametrize(("name", "side"), [*((name, 40) for name in SCENES), ("over splats", 100)])
def test_edges_are_far_truer_than_at_one_sample(backend, cpu, name, side):
    body, assets, splats = SCENES[name]
    model, data = world(FRONT + SUN + body, assets)
    true = draw(model, data, splats, side, lod=False, samples=15)
    aliased = draw(model, data, splats, side, lod=False)
    default = draw(model, data, splats, side, backend=backend)
    assert psnr(default.color, true.color) > psnr(aliased.color, true.color) + 6


def test_depth_and_segmentation_are_those_of_the_pixels_centre(kernel):
    body, assets, splats = SCENES["over splats"]
    model, data = world(FRONT + SUN + body, assets)
    antialiased = draw(model, data, splats, 48, backend=kernel)
    outputs = ("depth", "segmentation")
    centres = render.Renderer(model, splats, width=48, height=48, outputs=outputs, backend=kernel)(model, data)
    np.testing.assert_array_equal(antialiased.segmentation, centres.segmentation)
    np.testing.assert_allclose(antialiased.depth, centres.depth, rtol=1e-5)


@pytest.mark.parametrize("side", [32, 128])
def test_a_shadows_edge_moves_smoothly_through_a_pixel(kernel, side):
    """The edge of a hidden roof runs along a column of pixels, over one of which it is moved in eighths."""
    sun = '<light type="directional" pos="0 0 5" dir="0 0 -1"/>'
    floor = '<geom type="plane" size="2 2 2" pos="0.5 0.2 0"/>'
    model, data = world(DOWN + sun + floor + '<geom type="box" size="0.2 0.1 0.01" pos="-0.2 0 3"/>')
    renderer = render.Renderer(model, width=side, height=side, outputs=("color",), backend=kernel)
    pixel = 2 * 2 * np.tan(np.radians(25)) / side
    values = []
    for step in range(9):
        data.geom_xpos[1, 0] = -0.2 + pixel * step / 8
        values.append(renderer(model, data).color[side // 2, side // 2, 0])
    shadowed = (values[0] - np.array(values)) / (values[0] - values[-1])
    assert np.diff(shadowed).min() > -0.01 and np.diff(shadowed).max() < 0.45


def test_worlds_that_take_turns_for_their_samples_are_drawn_as_each_is_alone(cpu):
    model, _ = world(FRONT + SUN + BODY)
    renderer = render.Renderer(model, width=16, height=16, outputs=EVERYTHING, lod=False, samples=32)
    batch = worlds(model, 3, move_camera=True)
    together = jax.jit(jax.vmap(drawing(model), (None, 0)))
    frames = together(renderer, batch)
    alone = drawing(model)(renderer, jax.tree.map(lambda field: field[2], batch))
    np.testing.assert_allclose(frames.color[2], alone.color, atol=1e-6)
    many = jax.tree.map(lambda field: np.repeat(field, 100, 0), batch)
    assert together.lower(renderer, many).compile().memory_analysis().temp_size_in_bytes < 50 * 512**2
