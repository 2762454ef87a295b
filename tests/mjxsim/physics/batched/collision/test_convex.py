"""Meshes, and the cylinders and ellipsoids that meshes stand in for, against C MuJoCo."""

import warnings

import jax
import mujoco
import numpy as np
import pytest

import mjxsim
from mjxsim import Sim

pytestmark = pytest.mark.filterwarnings("ignore:MJX lacks")
ROCK = " ".join(map(str, np.random.default_rng(0).normal(0, 0.02, 240)))
SHAPES = {
    "rock": 'type="mesh" mesh="rock"',
    "box": 'type="box" size="0.05 0.03 0.02"',
    "can": 'type="cylinder" size="0.03 0.05"',
    "egg": 'type="ellipsoid" size="0.03 0.04 0.05"',
    "pill": 'type="capsule" size="0.02 0.04"',
    "ball": 'size="0.03"',
}
TABLE = '<geom name="table" type="box" size="0.6 0.4 0.02" pos="0.3 0.1 -0.02"/>'


def xml(*shapes, fixed="", option=""):
    bodies = "".join(f'<body><freejoint/><geom name="{s}{i}" {SHAPES[s]}/></body>' for i, s in enumerate(shapes))
    assets = f'<asset><mesh name="rock" vertex="{ROCK}"/></asset>'
    return f"<mujoco><option {option}/>{assets}<worldbody>{fixed}{bodies}</worldbody></mujoco>"


def overlapping(model, data, rng, first, second):
    """Turn the free bodies at random, and set them far apart but for two, which overlap by 1.5 mm."""
    bodies = model.nbody - 1
    qpos = rng.normal(size=(bodies, 7))
    heading = rng.normal(size=3)
    qpos[:, :3] = 1 + np.arange(bodies)[:, None]
    qpos[first, :3] = 0
    near, far = 0.0, 0.3
    for _ in range(12):  # Bisection on the distance between the two.
        middle = (near + far) / 2
        qpos[second, :3] = middle * heading / np.linalg.norm(heading)
        data.qpos = qpos.ravel()
        mujoco.mj_fwdPosition(model, data)
        if data.contact.dist.min(initial=0) < -1.5e-3:
            near = middle
        else:
            far = middle


@pytest.mark.slow
def test_every_pair_of_shapes_overlaps_as_in_c(scene_of):
    scene = scene_of(xml(*SHAPES, "rock"), gravity=[0, 0, 0], timestep=1e-7)
    data = mujoco.MjData(scene.model)
    rng = np.random.default_rng(0)
    poses = []
    wanted = []
    for first, second in [(a, b) for a in (0, 2, 3) for b in range(7) if a != b] * 16:
        overlapping(scene.model, data, rng, first, second)
        deepest = data.contact[int(data.contact.dist.argmin())]
        sign = 1 if deepest.geom[0] < deepest.geom[1] else -1
        poses.append(data.qpos.copy())
        wanted.append([deepest.dist, *(sign * deepest.frame[:3])])
    wanted = np.array(wanted)
    sim = Sim(scene, len(poses), 1, physics="mjx")
    state = sim.step(sim.reset(jax.random.key(0), qpos=np.array(poses)), np.zeros((len(poses), 0)))
    contact = jax.device_get(state.data._impl.contact)
    best = np.arange(len(poses)), contact.dist.argmin(1)
    normal = contact.frame[best][:, 0] * np.sign(np.diff(contact.geom[best]))
    errors = np.abs(contact.dist[best] - wanted[:, 0])
    assert np.median(errors) < 1e-4 and errors.max() < 1e-3  # the meshes stray from round shapes by up to 0.5 mm
    assert np.mean((normal * wanted[:, 1:]).sum(1) > 0.97) > 0.95


@pytest.mark.parametrize("floor", [TABLE, '<geom type="plane" size="1 1 1" margin="0.004"/>'], ids=["box", "margin"])
def test_things_come_to_rest_where_c_leaves_them(scene_of, floor):
    scene = scene_of(xml("can", "can", "rock", "box", fixed=floor))
    upright = [1, 0, 0, 0]
    lying = [0.5**0.5, 0.5**0.5, 0, 0]
    data = mujoco.MjData(scene.model)
    data.qpos = [0, 0, 0.055, *upright, 0.2, 0, 0.035, *lying, 0.5, 0.2, 0.07, *upright, 0.005, 0, 0.13, *upright]
    sim = Sim(scene, 1, 1500, physics="mjx")
    state = sim.step(sim.reset(jax.random.key(0), qpos=data.qpos[None]), np.zeros((1, 0)))
    mujoco.mj_step(scene.model, data, 1500)
    ours = np.asarray(state.data.qpos).reshape(4, 7)
    theirs = data.qpos.reshape(4, 7)
    np.testing.assert_allclose(ours[[0, 1, 3], :3], theirs[[0, 1, 3], :3], atol=1e-3)
    assert 0.01 < ours[2, 2] < 0.06 and np.abs(state.data.qvel).max() < 1e-2


def test_a_substitute_is_named_once_and_follows_its_size(scene_of):
    def randomize(key, model):
        return model.replace(geom_size=model.geom_size.at[1, 1].set(jax.random.uniform(key, minval=0.02, maxval=0.05)))

    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        sim = Sim(scene_of(xml("can", fixed=TABLE)), 8, 400, physics="mjx", randomize=randomize)
    assert len(said) == 1 and "convex mesh stands in for geom 'can0'" in str(said[0].message)
    state = sim.step(sim.reset(jax.random.key(0), qpos=[[0, 0, 0.05, 1, 0, 0, 0]] * 8), np.zeros((8, 0)))
    np.testing.assert_allclose(state.data.qpos[:, 2], state._leaves["geom_size"][:, 1, 1], atol=3e-4)


@pytest.mark.slow
def test_a_substitute_serves_mjxs_own_stages_too(scene_of):
    sim = Sim(scene_of(xml("can", fixed=TABLE, option='solver="CG" iterations="20"')), 1, 300, physics="mjx")
    state = sim.step(sim.reset(jax.random.key(0), qpos=[[0, 0, 0.06, 1, 0, 0, 0]]), np.zeros((1, 0)))
    np.testing.assert_allclose(state.data.qpos[0, :3], [0, 0, 0.05], atol=1e-3)


@pytest.mark.long
def test_unmodified_menagerie_models_pick_up_a_cylinder(data_dir, same_bits):
    spec = mujoco.MjSpec.from_file(str(data_dir / "robots/universal_robots_ur5e/ur5e.xml"))
    hand = mujoco.MjSpec.from_file(str(data_dir / "robots/robotiq_2f85/2f85.xml"))
    spec.option.cone = hand.option.cone
    spec.option.impratio = hand.option.impratio
    spec.attach(hand, prefix="hand/", site="attachment_site")
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.3, 0.3, 0.02], pos=[-0.1, 0.5, 0.26])
    can = spec.worldbody.add_body(name="can", pos=[-0.134, 0.492, 0.32])
    can.add_freejoint()
    can.add_geom(type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=[0.025, 0.04, 0], mass=0.1)
    scene = mjxsim.Scene.from_spec(spec)
    model = scene.model
    data = mujoco.MjData(model)
    worlds = 8
    mujoco.mj_resetDataKeyframe(model, data, 0)
    data.qpos[-7:] = model.qpos0[-7:]
    sim = Sim(scene, worlds, 50, physics="mjx")
    home = data.ctrl.copy()
    state = idle = sim.reset(jax.random.key(0), qpos=np.tile(data.qpos, (worlds, 1)))
    for step in range(20):
        data.ctrl = home + np.array([0, -0.3 * np.clip(step / 5 - 1.6, 0, 1), 0, 0, 0, 0, 255])
        mujoco.mj_step(model, data, 50)
        state = sim.step(state, np.tile(data.ctrl, (worlds, 1)))
        idle = sim.step(idle, np.where(np.arange(worlds)[:, None] == 0, data.ctrl, home))
    assert data.qpos[-5] > 0.42 and not state.diverged.any()
    np.testing.assert_allclose(state.data.qpos[0, -7:-4], data.qpos[-7:-4], atol=3e-3)
    assert same_bits(state, idle) == [True] + [False] * 7
