"""Seeded random models, in each engine against C MuJoCo."""

import jax
import mujoco
import numpy as np
import pytest

from mjxsim import Scene, Sim
from mjxsim.physics.model import unproven_features

Geom = mujoco.mjtGeom
Joint = mujoco.mjtJoint
SHAPES = (Geom.mjGEOM_SPHERE, Geom.mjGEOM_CAPSULE, Geom.mjGEOM_BOX, Geom.mjGEOM_CYLINDER, Geom.mjGEOM_ELLIPSOID)
PROVEN_ON_A_PLANE = SHAPES[:3]
WORLDS = 8
STEPS = 25


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_scene(seed, shapes, self_collision):
    """A few trees of bodies over a floor, with random joints, limits, springs, contacts and actuators."""
    rng = np.random.default_rng(seed)
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    spec.option.cone = rng.integers(2)
    spec.option.integrator = pick(rng, [mujoco.mjtIntegrator.mjINT_EULER, mujoco.mjtIntegrator.mjINT_IMPLICITFAST])
    spec.worldbody.add_geom(type=Geom.mjGEOM_PLANE, size=[2, 2, 1])
    bodies = []
    for index in range(rng.integers(2, 5)):
        is_root = not bodies or rng.random() < 0.3
        parent = spec.worldbody if is_root else pick(rng, bodies)
        pos = [0.15 * index, 0, 0.07] if is_root else rng.uniform(-0.06, 0.06, 3)
        body = parent.add_body(pos=pos, quat=rng.normal(size=4))
        body.add_geom(
            type=pick(rng, shapes),
            size=rng.uniform(0.03, 0.06, 3),
            pos=rng.uniform(-0.02, 0.02, 3),
            condim=pick(rng, [3, 4, 6]),
            friction=rng.uniform(0.2, 1.5) * np.array([1, 0.01, 0.001]),
            conaffinity=int(self_collision),
        )
        if is_root:
            body.add_freejoint()
        else:
            add_random_joint(spec, body, f"joint{index}", rng)
        bodies.append(body)
    return Scene.from_spec(spec, {})


def add_random_joint(spec, body, name, rng):
    kind = pick(rng, [Joint.mjJNT_HINGE, Joint.mjJNT_SLIDE, Joint.mjJNT_BALL])
    joint = body.add_joint(name=name, type=kind, axis=rng.normal(size=3), armature=rng.uniform(0, 0.01))
    joint.damping[0] = rng.uniform(0, 0.1)
    joint.stiffness[0] = pick(rng, [0, 2])
    joint.frictionloss = pick(rng, [0, 0.02])
    joint.range = [0 if kind == Joint.mjJNT_BALL else -0.03, 0.03]
    if kind != Joint.mjJNT_BALL:
        actuator = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT, forcerange=[-1, 1])
        actuator.set_to_position(kp=rng.uniform(1, 5), kv=rng.uniform(0, 0.1))


def errors_against_c(scene, physics):
    """Each world's largest error in qpos. The worlds start where a second of random controls has left C."""
    model = scene.model
    rng = np.random.default_rng(0)
    data = mujoco.MjData(model)
    data.qvel = rng.normal(size=model.nv)
    starts = []
    wanted = []
    contacts = 0
    for _ in range(WORLDS):
        data.ctrl = rng.uniform(-1, 1, model.nu)
        mujoco.mj_step(model, data, STEPS)
        starts.append([np.array(value, np.float32) for value in (data.qpos, data.qvel, data.ctrl)])
        data.qpos, data.qvel, data.ctrl = starts[-1]
        mujoco.mj_step(model, data, STEPS)
        wanted.append(data.qpos.copy())
        contacts += data.ncon
    assert contacts

    qpos, qvel, ctrl = map(np.stack, zip(*starts, strict=True))
    sim = Sim(scene, WORLDS, STEPS, physics=physics)
    state = sim.step(sim.reset(jax.random.key(0), qpos=qpos, qvel=qvel), ctrl)
    return np.abs(state.data.qpos - np.stack(wanted)).max(1)


@pytest.mark.parametrize("seed", range(8))
def test_auto_on_any_shapes(seed):
    assert errors_against_c(random_scene(seed, SHAPES, self_collision=True), "auto").max() < 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_our_stages_on_what_is_proven(seed):
    scene = random_scene(seed, PROVEN_ON_A_PLANE, self_collision=False)
    assert not unproven_features.unproven(scene.model)
    assert errors_against_c(scene, "mjx").max() < 1e-3


@pytest.mark.slow
def test_mjx_stock_on_spheres():
    assert errors_against_c(random_scene(1, SHAPES[:1], self_collision=True), "mjx-stock").max() < 1e-3


def test_warp_on_spheres(warp):
    assert errors_against_c(random_scene(1, SHAPES[:1], self_collision=True), "warp").max() < 1e-3
