"""Single steps from states along C MuJoCo's trajectory, so that errors cannot hide or compound."""

from pathlib import Path

import jax
import mujoco
import numpy as np
import pytest
from mujoco import mjx

from mjxsim.physics import features
from mjxsim.physics.unlisted import Support
from mjxsim.sim import Sim

ZOO = Path(__file__).parents[1] / "zoo.xml"
MJX_MODELS = Path(mjx.__file__).with_name("test_data")
INPUTS = ("qpos", "qvel", "act", "qacc_warmstart", "qfrc_applied", "xfrc_applied", "mocap_pos")
POSES = ("xpos", "xmat", "xanchor", "xaxis", "geom_xpos", "geom_xmat", "site_xpos", "site_xmat", "cam_xpos", "cam_xmat")
FORCES = ("qfrc_bias", "qfrc_passive", "qfrc_actuator", "qfrc_constraint", "actuator_force", "qacc_smooth", "qacc")
ELLIPTIC = {"cone": mujoco.mjtCone.mjCONE_ELLIPTIC, "integrator": mujoco.mjtIntegrator.mjINT_IMPLICITFAST}

# The site actuator sends this model to MJX's own stages. Its forces reach their limits, and its tendon spans branches.
FORK = """<mujoco><option integrator="implicitfast" timestep="0.005"/>
<default><geom size="0.05" pos="0.1 0 0" contype="0"/><joint axis="0 1 0"/></default>
<worldbody><body><joint name="root" actuatorfrcrange="-1 1"/><geom/>
  <body pos="0.2 0 0"><joint name="a"/><geom/><site name="tip" pos="0.1 0 0"/></body>
  <body pos="0 0 0.2"><joint name="b"/><geom/></body></body></worldbody>
<tendon><fixed name="t" damping="0.1"><joint joint="a" coef="1"/><joint joint="b" coef="1"/></fixed></tendon>
<actuator><position joint="a" kp="2" kv="0.3" forcerange="-1 1"/><position joint="root" kp="2" kv="0.3"/>
  <position tendon="t" kv="0.1"/><motor site="tip"/></actuator>
<sensor><accelerometer site="tip"/></sensor></mujoco>"""


def trajectory(model, count):
    """Inputs at `count` moments of a shaken simulation, and C's data one step after each."""
    rng = np.random.default_rng(0)
    data = mujoco.MjData(model)
    before = []
    after = []
    data.qvel = rng.normal(size=model.nv)
    for _ in range(count):
        data.ctrl = rng.uniform(-1, 1, model.nu)
        data.qfrc_applied = 0.01 * rng.normal(size=model.nv)
        data.xfrc_applied = 0.01 * rng.normal(size=(model.nbody, 6))
        data.mocap_pos += 0.01 * rng.normal(size=(model.nmocap, 3))
        mujoco.mj_step(model, data, 8)
        before.append({name: np.float32(getattr(data, name)) for name in (*INPUTS, "ctrl")})
        for name, value in before[-1].items():
            setattr(data, name, value)
        mujoco.mj_step(model, data)
        mujoco.mj_forward(model, data)
        after.append(mujoco.MjData(model))
        mujoco.mj_copyData(after[-1], model, data)
    return {name: np.stack([moment[name] for moment in before]) for name in before[0]}, after


CASES = {
    "zoo-pyramidal-euler": (ZOO, {"disableflags": mujoco.mjtDisableBit.mjDSBL_EQUALITY}, "mjx", True),
    "zoo-elliptic-implicitfast": (ZOO, ELLIPTIC, "mjx", True),
    "humanoid": (MJX_MODELS / "humanoid" / "humanoid.xml", {"iterations": 50, "ls_iterations": 50}, "mjx", True),
    "mjx-stages": (FORK, {}, "mjx", False),
    "zoo-in-c": (ZOO, ELLIPTIC, "mujoco", True),
}


@pytest.fixture(scope="module", params=CASES)
def stepped(request, scene_of, with_data):
    source, options, physics, vectorised = CASES[request.param]
    scene = scene_of(source, **options)
    assert bool(features.phrases(scene.model, Support.ON_MJX_STAGES)) != vectorised
    inputs, expected = trajectory(scene.model, 40)
    sim = Sim(scene, len(expected), 1, physics=physics)
    ctrl = inputs.pop("ctrl")
    blank = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(sim.reset, jax.random.key(0)))
    held = {name: [getattr(data, name) for data in expected] for name in ("eq_active", "mocap_quat")}
    return sim, jax.device_get(sim.step(with_data(blank, **inputs, **held), ctrl).data), inputs, expected


def relative_error(data, expected, name):
    """Each world's largest error in a field, relative to one plus the field's size there."""
    wanted = np.stack([getattr(world, name).ravel() for world in expected])
    found = getattr(data, name).reshape(wanted.shape)
    return np.abs(found - wanted).max(1, initial=0) / (1 + np.abs(wanted).max(1, initial=0))


def test_state(stepped):
    sim, data, inputs, expected = stepped
    qvel = np.stack([world.qvel for world in expected])
    change = np.abs(qvel - inputs["qvel"]).max(1) + sim.dt
    assert (np.abs(data.qvel - qvel).max(1) / change).max() < 2e-3
    assert max(relative_error(data, expected, name).max() for name in ("qpos", "act")) < 1e-5


def test_poses_are_those_of_the_new_qpos(stepped):
    _, data, _, expected = stepped
    for name in (*POSES, "subtree_com", "cdof"):
        assert relative_error(data, expected, name).max() < 2e-5, name


def test_forces_and_sensors(stepped):
    _, data, _, expected = stepped
    for name in (*FORCES, "cvel", "ten_length", "sensordata"):
        assert relative_error(data, expected, name).max() < 3e-3, name


def test_contacts(stepped):
    """Contacts come in another order, so compare what does not depend on it."""
    sim, data, _, expected = stepped
    contact = data._impl.contact
    for world, wanted in enumerate(expected):
        touching = contact.dist[world] < contact.includemargin[world]
        active = wanted.contact.efc_address >= 0
        np.testing.assert_allclose(
            np.sort(contact.dist[world, touching]), np.sort(wanted.contact.dist[active]), atol=1e-5
        )
        assert sorted(map(sorted, contact.geom[world, touching])) == sorted(map(sorted, wanted.contact.geom[active]))
        force = wanted.efc_force[wanted.ne + wanted.nf + wanted.nl :]
        ours = data._impl.efc_force[world, contact.efc_address[0] :] if len(touching) else force[:0]
        np.testing.assert_allclose(np.linalg.norm(ours), np.linalg.norm(force), rtol=5e-3, atol=1e-2)
    assert any(wanted.ncon for wanted in expected) == sim.scene.model.geom_contype.any()
