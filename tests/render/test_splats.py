"""Splats against brute force in float64, and how they meet meshes."""

import jax
import mujoco
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pictures import DOWN, EVERYTHING, FRONT, plain_splats, random_splats, splat_floor, world

import render
from bench.measure import psnr
from bench.references.brute_force import draw_splats, harmonics

SITE = int(mujoco.mjtObj.mjOBJ_SITE)
GEOM = int(mujoco.mjtObj.mjOBJ_GEOM)
TURNED = '<body pos="0.1 0.2 0.3" euler="40 -70 110"><freejoint/><geom size="0.1" group="3"/><site name="s"/></body>'


def exact(model, splats, backend, width=75, height=50, **options):
    options = dict(width=width, height=height, outputs=EVERYTHING, backend=backend, lod=False) | options
    return render.Renderer(model, splats, "eye", **options)


def test_sites_match_brute_force_as_a_body_moves(backend):
    model, data = world(FRONT + TURNED)
    # The world's splats surround the camera, and the site's are smaller than a pixel.
    splats = {
        "s": random_splats(1500, size=0.01, antialiased=True),
        "world": random_splats(700, 1, degree=1, spread=1.2),
    }
    renderer = exact(model, splats, backend)
    rng = np.random.default_rng(0)
    for _ in range(3):
        frame = renderer(model, data)
        truth = draw_splats(model, data, splats, "eye", 75, 50)
        assert truth.color.std() > 0.1 and not frame.overflow
        assert psnr(frame.color, truth.color.clip(0, 1)) > 60
        np.testing.assert_array_equal(frame.rgb, np.floor(np.asarray(frame.color, float) * 255 + 0.5))
        assert np.mean((np.asarray(frame.depth) > 0) == (truth.transmittance <= 0.5)) > 0.999
        data.qpos = rng.normal(0, 0.4, 7)
        mujoco.mj_forward(model, data)


@settings(max_examples=12, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 99), st.sampled_from([(1, 1), (3, 70), (37, 21)]), st.sampled_from([0.003, 0.05, 2.0]))
def test_any_size_matches_brute_force(kernel, seed, size, splat_size):
    model, data = world(FRONT)
    splats = {"world": random_splats(300, seed, size=splat_size)}
    truth = draw_splats(model, data, splats, "eye", *size)
    assert psnr(exact(model, splats, kernel, *size)(model, data).color, truth.color.clip(0, 1)) > 48


def test_splats_at_one_depth_keep_their_order(backend):
    model, data = world(DOWN)
    rng = np.random.default_rng(0)
    splats = {"world": plain_splats(rng.uniform(-1, 1, (900, 3)) * [1, 1, 0], 0.08, rng.random((900, 3)))}
    truth = draw_splats(model, data, splats, "eye", 75, 50)
    assert psnr(exact(model, splats, backend)(model, data).color, truth.color) > 60


def test_transform_is_a_site_pose(cpu):
    model, data = world(FRONT + TURNED)
    splats = random_splats(500)
    moved = splats.transform(pos=data.xpos[1], quat=3 * data.xquat[1], scale=0.7)
    on_site = exact(model, {"s": splats.transform(scale=0.7)}, cpu)
    in_world = exact(model, {"world": moved}, cpu)
    assert psnr(on_site(model, data).color, in_world(model, data).color) > 60
    np.testing.assert_allclose(
        np.linalg.norm(moved.means - data.xpos[1], axis=1), 0.7 * np.linalg.norm(splats.means, axis=1), 1e-4
    )


def test_transform_turns_the_colours():
    splats = random_splats(5)
    directions = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    turned = splats.transform(quat=[1, 0, 0, 1])  # a quarter turn about z
    np.testing.assert_allclose(
        harmonics(directions[:, [1, 0, 2]] * [-1, 1, 1], 16) @ turned.sh,
        harmonics(directions, 16) @ splats.sh,
        atol=1e-5,
    )


def test_index_and_concatenate():
    a = random_splats(7, degree=0)
    b = random_splats(4, 1, degree=2)
    both = render.concatenate([a[a.opacities > 2], a, b[1:], b[0]])
    assert both.sh.shape == (11, 9, 3) and not both.sh[:7, 1:].any()
    np.testing.assert_array_equal(both.means, np.r_[a.means, b.means[[1, 2, 3, 0]]])
    with pytest.warns(UserWarning, match="antialiased"):
        assert render.concatenate([b, random_splats(9, antialiased=True)]).antialiased


class TestWithMeshes:
    """A red box stands on a floor of wide green splats, with a sphere buried under it and a sun to one side."""

    @pytest.fixture
    def setting(self, backend):
        model, data = world(
            '<camera name="eye" pos="0 -0.9 0.16" xyaxes="1 0 0 0 0.1 1" fovy="40"/><site name="floor"/>'
            '<light type="directional" pos="-2 0 2" dir="1 0 -1" diffuse="0.5 0.5 0.5"/>'
            '<geom type="box" size="0.08 0.08 0.1" pos="0 0 0.1" rgba="1 0 0 1"/>'
            '<geom size="0.05" pos="-0.2 -0.2 -0.08" rgba="0 0 1 1"/>',
            visual='<headlight ambient="0.2 0.2 0.2" diffuse="0.3 0.3 0.3" specular="0 0 0"/>',
        )
        renderer = exact(model, {"floor": splat_floor()}, backend, 120, 90)
        hidden = render.Look(visible={"floor": False})
        pixels = np.dstack([*np.meshgrid(np.arange(120), np.arange(90)), np.ones((90, 120))])
        rays = pixels @ np.linalg.inv(renderer.intrinsics(model)).T * [1, -1, -1] @ data.cam_xmat[0].reshape(3, 3).T
        depth = -data.cam_xpos[0, 2] / rays[..., 2]
        frames = [
            jax.device_get(renderer(model, data, look)) for look in (render.Look(visible={"floor": True}), hidden)
        ]
        return *frames, depth, data.cam_xpos[0] + depth[..., None] * rays

    def test_the_box_keeps_a_clean_foot_and_the_floor_hides_the_sphere(self, setting):
        frame, meshes, _, _ = setting
        box, sphere = (meshes.segmentation[..., 0] == geom for geom in (0, 1))
        above_last_row = box & np.roll(box, -1, 0)
        assert above_last_row.sum() > 500 and sphere.sum() > 50
        assert np.abs(frame.color - meshes.color)[above_last_row].max() < 0.03
        assert (frame.segmentation[above_last_row] == [0, GEOM]).all()
        assert (frame.segmentation[sphere] == [0, SITE]).all()
        assert (frame.color[sphere][:, 1] > 0.75).all()

    def test_depth_and_shadow_follow_the_floor(self, setting):
        frame, _, depth, point = setting
        floor = (frame.segmentation[..., 1] == SITE) & (depth > 0) & (depth < 1.3)
        assert np.percentile(np.abs(frame.depth[floor] - depth[floor]), 95) < 0.01
        x = point[..., 0]
        y = np.abs(point[..., 1])
        dark = floor & (x > 0.1) & (x < 0.26) & (y < 0.06)
        bright = floor & ((x < -0.1) | (x > 0.31) | (y > 0.11))
        assert dark.sum() > 30
        np.testing.assert_allclose(frame.color[dark][:, 1], 0.8 * (1 - 0.5 / (0.5 + 0.2 + 0.3)), atol=0.02)
        np.testing.assert_allclose(frame.color[bright][:, 1], 0.8, atol=0.02)


@pytest.mark.parametrize("light", ['type="directional" pos="0 0 3" dir="0 0 -1"', 'pos="0 0 30" dir="0 0 -1"'])
def test_a_shadow_stops_at_a_scanned_table_and_goes_on_past_its_edge(backend, light):
    """A plank reaches from over the table, whose top ends at x = 0.4, out to x = 0.9."""
    body = f"""<light {light}/><camera name="eye" pos="0 -3 1.1" xyaxes="1 0 0 0 0.25 1" fovy="40"/>
        <geom type="box" size="0.4 0.4 0.02" pos="0 0 0.68" group="3"/>
        <body pos="0.3 0 1"><freejoint/><geom type="box" size="0.6 0.15 0.01"/></body>"""
    model, data = world(body)
    scan = render.concatenate([splat_floor(spacing=0.05), splat_floor(0.4, 0.02).transform((0, 0, 0.7))])
    renderer = exact(model, {"world": scan}, backend, 96, 96)
    green = np.asarray(renderer(model, data).color)[..., 1]

    def seen_at(*point):
        x, y, z = (point - data.cam_xpos[0]) @ data.cam_xmat[0].reshape(3, 3) * [1, -1, -1]
        column, row, _ = np.round(np.array(renderer.intrinsics(model)) @ [x / z, y / z, 1]).astype(int)
        return green[row, column]

    assert seen_at(0, 0, 0.7) < 0.5 and seen_at(0.65, 0, 0) < 0.5
    assert seen_at(0, 0, 0) == pytest.approx(0.8, abs=0.03) and seen_at(-0.65, 0, 0) == pytest.approx(0.8, abs=0.03)


def test_discs_smaller_than_a_pixel_keep_the_depth_of_their_plane(backend):
    model, data = world('<camera name="eye" pos="0 -1 0.25" xyaxes="1 0 0 0 0.25 1" fovy="30"/>')
    renderer = exact(model, {"world": splat_floor(half=0.4, spacing=0.005)}, backend, 32, 32)
    pixels = np.dstack([*np.meshgrid(np.arange(32), np.arange(32)), np.ones((32, 32))])
    rays = pixels @ np.linalg.inv(renderer.intrinsics(model)).T * [1, -1, -1] @ data.cam_xmat[0].reshape(3, 3).T
    on_plane = -data.cam_xpos[0, 2] / rays[..., 2]
    inside = np.abs(data.cam_xpos[0] + on_plane[..., None] * rays).max(-1) < 0.25
    error = np.abs(renderer(model, data).depth - on_plane)[inside]
    assert inside.sum() > 100 and np.median(error) < 0.003


def test_a_wide_disc_seen_edge_on_has_a_depth_within_itself(backend):
    model, data = world('<camera name="eye" pos="0 -4 0" xyaxes="1 0 1 -1 0 1" fovy="5"/>')
    disc = plain_splats([0, 0, 0], [0.3, 0.3, 1e-8], opacity=0.99)
    depth = np.asarray(exact(model, {"world": disc}, backend, 64, 64)(model, data).depth)
    assert (depth > 0).sum() > 30
    np.testing.assert_allclose(depth[depth > 0], 4, atol=1)


def test_a_transparent_geom_lies_between_splats(kernel):
    model, data = world(
        DOWN + '<geom type="box" size="2 2 0.01" pos="0 0 0.5" rgba="1 0 0 0.3"/>',
        visual='<headlight ambient="1 1 1" diffuse="0 0 0" specular="0 0 0"/>',
    )
    splats = plain_splats([[0, 0, 1], [0, 0, 0]], [50, 50, 1e-3], [[0, 1, 0], [0, 0, 1]], [0.25, 0.6])
    glass = 1 - 0.7**2  # MuJoCo blends it twice
    color = exact(model, {"world": splats}, kernel)(model, data).color[25, 37]
    np.testing.assert_allclose(color, [0.75 * glass, 0.25, 0.75 * (1 - glass) * 0.6], atol=1e-3)


def test_look_chooses_a_room_and_tints_it(backend):
    model, data = world(FRONT + '<site name="a"/><site name="b"/>')
    rooms = {"a": random_splats(300, 0), "b": random_splats(300, 1)}
    tint = np.array([[0, 0.5, 0, 0.1], [0.3, 0, 0.2, 0], [0, 0, 1, 0]], np.float32)
    look = render.Look(
        visible={"a": np.array([True, False]), "b": np.array([False, True])}, color={"b": np.stack([tint] * 2)}
    )
    renderer = exact(model, rooms, backend)
    frames = jax.vmap(lambda look: renderer(model, data, look))(look)
    a, b = (draw_splats(model, data, {name: rooms[name]}, "eye", 75, 50) for name in rooms)
    assert psnr(frames.color[0], a.color.clip(0, 1)) > 60
    assert (
        psnr(frames.color[1], (b.color @ tint[:, :3].T + (1 - b.transmittance[..., None]) * tint[:, 3]).clip(0, 1)) > 50
    )
    assert [set(np.unique(ids)) for ids in frames.segmentation[..., 0]] == [{-1, 0}, {-1, 1}]
