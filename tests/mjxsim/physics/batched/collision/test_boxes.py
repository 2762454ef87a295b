"""Box against box at seeded random poses, against C MuJoCo's collider."""

import jax
import mujoco
import numpy as np
import pytest

from mjxsim.physics.batched.collision import boxes
from mjxsim.physics.batched.collision.geometry import Geoms

SIZES = np.array([[0.05, 0.03, 0.02], [0.01, 0.04, 0.06]])
PAIR = "<mujoco><worldbody>{}</worldbody></mujoco>".format(
    "".join(f'<body><freejoint/><geom type="box" size="{x} {y} {z}"/></body>' for x, y, z in SIZES)
)
COUNT = 400
OVERLAP = 5e-4


def touching_poses(rng, tilt):
    """C's data for two boxes that overlap a little. `tilt` is how far their axes are from parallel."""
    model = mujoco.MjModel.from_xml_string(PAIR)
    for _ in range(COUNT):
        data = mujoco.MjData(model)
        heading = rng.normal(size=3)
        data.qpos[3:7] = rng.normal(size=4)
        data.qpos[10:14] = data.qpos[3:7] + tilt * rng.normal(size=4)
        near, far = 0.0, 0.3
        for _ in range(14):  # Bisection on the distance between the centres.
            middle = (near + far) / 2
            data.qpos[7:10] = middle * heading / np.linalg.norm(heading)
            mujoco.mj_fwdPosition(model, data)
            if data.contact.dist.min(initial=0) < -OVERLAP:
                near = middle
            else:
                far = middle
        yield data


@jax.jit
def collide(pos, mat):
    size = np.float32(SIZES)[..., None]
    a = Geoms(pos[:1], mat[:1], size[:1])
    b = Geoms(pos[1:], mat[1:], size[1:])
    return boxes.box_box(a, b, boxes.separations(a, b), margin=np.zeros((1, 1), np.float32))


@pytest.mark.parametrize("tilt", [0, 0.01, 10])
def test_same_contacts_as_c(tilt):
    datas = list(touching_poses(np.random.default_rng(0), tilt))
    geom_xpos = np.stack([data.geom_xpos for data in datas], -1)
    geom_xmat = np.stack([data.geom_xmat.reshape(2, 3, 3) for data in datas], -1)
    manifolds = jax.device_get(collide(np.float32(geom_xpos), np.float32(geom_xmat)))
    dist, pos, normal = (np.moveaxis(x[0], -1, 0) for x in manifolds)
    agreeing = 0
    for i, data in enumerate(datas):
        ours = pos[i, dist[i] < 0]
        theirs = data.contact
        assert len(ours) and np.isfinite(ours).all()
        assert abs(dist[i].min() - theirs.dist.min()) < 3e-4
        same_points = np.linalg.norm(ours[:, None] - theirs.pos, axis=-1).min(1).max() < 1e-3
        same_normal = normal[i, 0] @ theirs.frame[0, :3] > 0.98
        if same_points and same_normal and len(ours) == min(4, data.ncon):
            agreeing += 1
    # Where two axes overlap about equally, either is a fair choice.
    assert agreeing > 0.97 * COUNT
