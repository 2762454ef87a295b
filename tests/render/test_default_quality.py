"""Where the default picture could stray: faint splats, pixels that end early, splats by the lens, and light."""

import dataclasses

import numpy as np
import pytest
from pictures import DOWN, plain_splats, random_splats, splat_floor, world

import render
from bench.measure import psnr
from bench.references.brute_force import MUJOCO_TO_OPENCV
from render.maths.harmonics import C0
from render.maths.rotations import to_matrix

LOW = '<camera name="eye" pos="0.02 -0.5 0.18" xyaxes="1 0 0 0 0 1" fovy="60"/>'
SIDE = 48


def draw(body, splats, backend, lod=True, side=SIDE, assets="", samples=1):
    model, data = world(body, assets)
    options = dict(width=side, height=side, outputs=("color",), backend=backend, lod=lod, samples=samples)
    return np.asarray(render.Renderer(model, splats and {"world": splats}, **options)(model, data).color)


def along_rays(body, splats):
    """Each splat at its densest point along each pixel's ray, blended in the order of their centres."""
    model, data = world(body)
    to_camera = MUJOCO_TO_OPENCV @ data.cam_xmat[0].reshape(3, 3).T
    tangents = ((np.arange(SIDE) + 0.5) / SIDE * 2 - 1) * np.tan(np.radians(model.cam_fovy[0] / 2))
    rays = np.dstack([*np.meshgrid(tangents, tangents), np.ones((SIDE, SIDE))])
    means = (splats.means - data.cam_xpos[0]) @ to_camera.T
    colour = np.zeros((SIDE, SIDE, 3))
    transmittance = np.ones((SIDE, SIDE))
    for i in np.argsort(means[:, 2]):
        whiten = to_camera @ to_matrix(splats.quats[i].astype(float)) / splats.scales[i]
        directions = rays @ whiten
        centre = means[i] @ whiten
        depth = np.maximum(directions @ centre / (directions**2).sum(2), 0)
        alpha = splats.opacities[i] * np.exp(-0.5 * ((depth[..., None] * directions - centre) ** 2).sum(2))
        colour += (transmittance * alpha)[..., None] * (splats.sh[i, 0] * C0 + 0.5)
        transmittance *= 1 - alpha
    return colour


@pytest.mark.parametrize("opacity", [0.006, 0.016, 0.05])
@pytest.mark.parametrize("antialiased", [False, True])
def test_faint_splats_add_up(kernel, cpu, opacity, antialiased):
    haze = plain_splats(np.random.default_rng(1).normal(0, 0.1, (30, 3)), 0.15, opacity=opacity)  # too few to merge
    haze = dataclasses.replace(haze, antialiased=antialiased)
    true = draw(DOWN, haze, cpu, lod=False, samples=8)
    assert draw(DOWN, haze, kernel).sum() == pytest.approx(true.sum(), rel=0.03)


@pytest.mark.parametrize("antialiased", [False, True])
@pytest.mark.parametrize("side", [32, 64])
def test_threads_far_thinner_than_a_pixel_keep_their_true_brightness(kernel, cpu, antialiased, side):
    """gsplat, drawing them at this size, makes them over twice as bright."""
    threads = plain_splats(np.random.default_rng(1).uniform(-0.6, 0.6, (30, 3)), [0.1, 0.004, 0.004])
    threads = dataclasses.replace(threads, antialiased=antialiased)
    true = draw(DOWN, threads, cpu, lod=False, side=side, samples=1024 // side)
    assert draw(DOWN, threads, kernel, side=side).sum() == pytest.approx(true.sum(), rel=0.1)
    assert antialiased or draw(DOWN, threads, cpu, lod=False, side=side).sum() > 2 * true.sum()


def test_pixels_that_end_early_leave_no_contour(backend):
    dark_over_bright = plain_splats([[0, 0, 0.1], [0, 0, 0]], [[0.7, 0.7, 0.01], [9, 9, 0.01]], [[0] * 3, [1] * 3], 1)
    row = draw(DOWN, dark_over_bright, backend, side=200)[100, 100:, 0]
    assert row[0] < 0.01 and row[-1] > 0.5
    assert np.abs(np.diff(row)).max() < 3 / 255


def test_a_floor_beside_the_lens_leaves_the_sky_clear(backend):
    floor = splat_floor(spacing=0.125, colour=(0.9, 0.9, 0.9))
    truth = along_rays(LOW, floor)
    default = draw(LOW, floor, backend)
    assert truth[:22].max() < 1e-3 and default[:22].max() < 2 / 255
    assert psnr(default[28:], truth[28:]) > 32


def test_without_levels_of_detail_that_floor_is_smeared_as_gsplat_smears_it(cpu):
    assert draw(LOW, splat_floor(spacing=0.125, colour=(0.9, 0.9, 0.9)), cpu, lod=False)[:22].mean() > 0.1


@pytest.mark.parametrize("seed", range(2))
def test_splats_by_the_lens_paint_only_where_their_real_extent_reaches(kernel, seed):
    """White discs stand edge-on about the camera, as the walls of a shaft do."""
    rng = np.random.default_rng(seed)
    splats = random_splats(12, seed, degree=0)
    angles = rng.uniform(0, 2 * np.pi, 12)
    splats.means[:] = np.c_[0.3 * np.cos(angles), 0.3 * np.sin(angles), rng.uniform(1.8, 1.95, 12)]
    splats.quats[:] = np.c_[np.cos(angles / 2), np.zeros((12, 2)), np.sin(angles / 2)]
    splats.scales[:] = [0.005, 0.15, 0.15]
    splats.sh[:] = 0.5 / C0
    truth = along_rays(DOWN, splats)
    assert (draw(DOWN, splats, kernel, lod=False) - truth).max() > 0.1
    assert (draw(DOWN, splats, kernel) - truth).max() < 0.02


@pytest.mark.parametrize("shape", ['type="box" size="0.6 0.6 0.1"', 'type="cylinder" size="0.6 0.1"'])
def test_a_simplified_shape_keeps_its_pool_of_light(kernel, cpu, shape):
    table = f'{DOWN}<geom {shape}/><light pos="0.1 0 0.9" dir="0 0 -1" cutoff="30" castshadow="false"/>'
    true = draw(table, None, cpu, lod=False, samples=8)
    assert true[24, 26, 0] > true[24, 12, 0] + 0.15
    assert psnr(draw(table, None, kernel), true) > 38
