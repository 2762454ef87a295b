"""Cameras against OpenCV, and anti-aliasing against a closed form."""

import cv2
import mujoco
import numpy as np
import pytest
from pictures import DOWN, centroid, plain_splats, world

import mjxsim
import render

SIZE = (320, 200)
K = np.array([[210.0, 0, 171.3], [0, 204.0, 92.6], [0, 0, 1]])
WIDE = K * [[0.4], [0.4], [1]] + [[0, 0, 90], [0, 0, 60], [0, 0, 0]]
NARROW_RAYS = [(0, 0), (-34, 5), (30, 200), (19, 80), (22, -60)]  # degrees from the axis, and about it
LENSES = {
    "off-centre": (K, np.zeros(5), False, NARROW_RAYS),
    "distorted": (K, [-0.28, 0.09, 0.004, -0.003, -0.008, 0.02, 0.01, 0.001], False, NARROW_RAYS),
    "fisheye": (WIDE, [0.03, -0.008, 0.002, 0], True, [(0, 0), (45, 0), (80, 170), (55, 95), (70, -35)]),
}
FLAT = '<headlight ambient="1 1 1" diffuse="0 0 0" specular="0 0 0"/>'


def marked(name):
    """Small red spheres and green splats at the same points, and where OpenCV projects those."""
    matrix, dist, fisheye, rays = LENSES[name]
    polar, azimuth = np.radians(rays).T
    points = 2 * np.c_[np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
    radius = 7 / matrix[0, 0]
    spec = mujoco.MjSpec.from_string(
        f'<mujoco><statistic extent="2"/><visual>{FLAT}</visual>'
        '<worldbody><camera name="eye" quat="0 1 0 0"/></worldbody></mujoco>'
    )
    for point in points:
        spec.worldbody.add_geom(pos=point, size=[radius, 0, 0], rgba=[1, 0, 0, 1])
    mjxsim.calibrate(spec, "eye", matrix, SIZE, dist, fisheye=fisheye)
    model = mujoco.MjModel.from_xml_string(spec.to_xml())
    project = (cv2.fisheye if fisheye else cv2).projectPoints
    pixels = project(points[None], np.zeros(3), np.zeros(3), matrix, np.array(dist, float))[0].reshape(-1, 2)
    return model, points, plain_splats(points, radius / 2, (0, 1, 0)), pixels


def assert_lands(image, pixels):
    rows, columns = np.indices(image.shape)
    for pixel in pixels:
        near = np.hypot(columns - pixel[0], rows - pixel[1]) < 12
        assert np.linalg.norm(centroid(np.asarray(image) * near) - pixel) < 0.25


@pytest.mark.long_on_xla
@pytest.mark.parametrize("name", LENSES)
def test_markers_land_where_opencv_puts_them(name, backend):
    model, points, splats, pixels = marked(name)
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    options = dict(
        width=SIZE[0], height=SIZE[1], outputs=("color", "depth", "segmentation"), samples=2, backend=backend
    )
    renderer = render.Renderer(model, {"world": splats}, "eye", **options)
    np.testing.assert_allclose(renderer.intrinsics(model), LENSES[name][0], atol=1e-2)
    meshes = renderer(model, data, render.Look(visible={"world": False}))
    assert_lands(meshes.color[..., 0], pixels)
    x, y = np.round(pixels).astype(int).T
    np.testing.assert_array_equal(meshes.segmentation[y, x, 0], np.arange(len(points)))
    np.testing.assert_allclose(meshes.depth[y, x], points[:, 2] * (1 - model.geom_size[0, 0] / 2), atol=0.03)
    model.geom_rgba[:, 3] = 0
    assert_lands(renderer(model, data, render.Look(visible={"world": True})).color[..., 1], pixels)


@pytest.mark.parametrize("crop", [None, (40, 10, 260, 180)])
def test_crop_and_resize(kernel, crop):
    model, _, _, pixels = marked("distorted")
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    box = np.array(crop or (0, 0, *SIZE))
    scale = 150 / box[2:]
    options = dict(width=150, height=150, outputs=("color",), crop=crop, samples=3, backend=kernel)
    renderer = render.Renderer(model, {}, "eye", **options)
    assert_lands(renderer(model, data).color[..., 0], (pixels[[0, 3, 4]] + 0.5 - box[:2]) * scale - 0.5)
    np.testing.assert_allclose(renderer.intrinsics(model)[:2, 2], (K[:2, 2] + 0.5 - box[:2]) * scale - 0.5, atol=1e-2)


def test_samples_measure_how_much_of_a_pixel_is_covered(backend):
    pixel = 2 * 2 * np.tan(np.radians(25)) / 8
    model, data = world(
        DOWN + f'<geom type="box" size="5 5 0.001" pos="{pixel / 4 - 5} 0 -0.001" rgba="1 1 1 1"/>', visual=FLAT
    )
    frame = render.Renderer(model, width=8, height=8, samples=4, outputs=("color", "depth"), backend=backend)(
        model, data
    )
    np.testing.assert_allclose(frame.color[3, :, 0], [1, 1, 1, 1, 0.25, 0, 0, 0], atol=1e-5)
    np.testing.assert_allclose(frame.depth[3], [2, 2, 2, 2, 0, 0, 0, 0], atol=1e-4)


def test_coincident_faces_always_show_the_later_geom(backend):
    model, data = world(
        DOWN
        + '<geom type="box" size="0.6 0.6 0.1" rgba="1 0 0 1"/>'
        + '<geom type="box" size="0.3 0.4 0.05" pos="0 0 0.05" euler="0 0 17"/>'
    )
    renderer, rng = render.Renderer(model, outputs=("segmentation",), backend=backend), np.random.default_rng(0)
    for _ in range(10):
        mujoco.mju_quat2Mat(data.cam_xmat[0], (quat := np.r_[1, rng.normal(0, 0.25, 3)]) / np.linalg.norm(quat))
        data.cam_xpos[0] = [0, 0, 0.1] + rng.uniform(2, 4) * data.cam_xmat[0, 2::3]
        assert (renderer(model, data).segmentation[58:70, 58:70, 0] == 1).all()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("nose", K, SIZE), "unknown camera 'nose'"),
        (("eye", K.T, SIZE), "K must be"),
        (("eye", K, (640,)), "size must be"),
        (("eye", K, SIZE, np.ones(12)), "prism"),
    ],
)
def test_calibrate_refuses(arguments, words):
    with pytest.raises(ValueError, match=words):
        mjxsim.calibrate(mujoco.MjSpec.from_string(f"<mujoco><worldbody>{DOWN}</worldbody></mujoco>"), *arguments)
