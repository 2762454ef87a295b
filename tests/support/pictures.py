"""Small scenes and splats for tests."""

import types

import jax
import mujoco
import numpy as np

import render
from render.maths.harmonics import C0
from render.view.inputs import DATA_FIELDS

FRONT = '<camera name="eye" pos="0 -2 1.2" xyaxes="1 0 0 0 0.45 0.9" fovy="50"/>'
DOWN = '<camera name="eye" pos="0 0 2" fovy="50"/>'
SUN = '<light type="directional" pos="-1 -1 3" dir="0.4 0.3 -1"/>'
BODY = '<body pos="0 0 0.3"><freejoint/><geom type="box" size="0.3 0.2 0.1"/><geom size="0.2" pos="0.3 0 0"/></body>'
EVERYTHING = ("rgb", "color", "depth", "segmentation")


def world(body, assets="", visual=""):
    """A model and its data, posed."""
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><statistic extent="2"/><visual>{visual}</visual><asset>{assets}</asset>'
        f"<worldbody>{body}</worldbody></mujoco>"
    )
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return model, data


def plain_splats(means, scales, colours=(1, 1, 1), opacity=0.95):
    means = np.array(means, np.float32).reshape(-1, 3)

    def column(values, *shape):
        return np.broadcast_to(np.asarray(values, np.float32), (len(means), *shape)).copy()

    sh = (column(colours, 3)[:, None] - 0.5) / C0
    return render.Splats(means, column([1, 0, 0, 0], 4), column(scales, 3), column(opacity), sh)


def random_splats(count, seed=0, degree=3, spread=0.5, size=0.03, antialiased=False):
    rng = np.random.default_rng(seed)
    quats, sh = rng.normal(size=(count, 4)), rng.normal(0, 0.3, (count, (degree + 1) ** 2, 3))
    sh[:, 0] *= 4
    fields = (
        rng.normal(0, spread, (count, 3)),
        quats / np.linalg.norm(quats, axis=1, keepdims=True),
        size * np.exp(rng.normal(0, 0.8, (count, 3))),
        rng.uniform(0.02, 1.1, count).clip(max=1),
        sh,
    )
    return render.Splats(*(field.astype(np.float32) for field in fields), antialiased)


def splat_floor(half=1.5, spacing=0.1, colour=(0.2, 0.8, 0.3)):
    """Flat, overlapping splats in the plane z = 0."""
    ticks = np.arange(-half, half + 1e-6, spacing)
    means = np.stack([*np.meshgrid(ticks, ticks), np.zeros((len(ticks),) * 2)], -1)
    return plain_splats(means, [spacing, spacing, 1e-4], colour)


def centroid(weights):
    """(x, y) in OpenCV's pixels."""
    rows, columns = np.indices(weights.shape)
    return np.array([(weights * columns).sum(), (weights * rows).sum()]) / weights.sum()


def worlds(model, count, move_camera):
    rng, data, rows = np.random.default_rng(0), mujoco.MjData(model), []
    for _ in range(count):
        data.qpos = rng.normal([0, -0.9, 0.7, 0, 0, 0, 0], 0.2)
        mujoco.mj_forward(model, data)
        data.cam_xpos += rng.normal(0, 0.1, 3) * move_camera
        rows.append({name: getattr(data, name).astype(np.float32) for name in DATA_FIELDS})
    return jax.tree.map(lambda *x: np.stack(x), *rows)


def drawing(model):
    return lambda renderer, arrays: renderer(model, types.SimpleNamespace(**arrays))
