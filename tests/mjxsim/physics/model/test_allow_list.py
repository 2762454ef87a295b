"""Everything on the allow-list against C MuJoCo.

Single steps are taken from states along C's trajectory, so that errors cannot hide or compound.
"""

import fnmatch
from pathlib import Path

import jax
import mujoco
import numpy as np
import pytest
from mujoco import mjx

from mjxsim.physics.model import allow_list, unproven_features, unproven_fields
from mjxsim.physics.model.unproven_fields import Support
from mjxsim.sim import Sim

MODELS = Path(__file__).parents[1] / "models"
HUMANOID = Path(mjx.__file__).with_name("test_data") / "humanoid" / "humanoid.xml"
INPUTS = ("time", "qpos", "qvel", "act", "qacc_warmstart", "qfrc_applied", "xfrc_applied", "mocap_pos")
POSES = ("xpos", "xmat", "xanchor", "xaxis", "geom_xpos", "geom_xmat", "site_xpos", "site_xmat", "cam_xpos", "cam_xmat")
FORCES = ("qfrc_bias", "qfrc_passive", "qfrc_actuator", "qfrc_constraint", "actuator_force", "qacc_smooth", "qacc")
MOMENTS = 40


def disabled(names):
    return {"disableflags": sum(int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{name}")) for name in names.split())}


ELLIPTIC = {"cone": mujoco.mjtCone.mjCONE_ELLIPTIC, "integrator": mujoco.mjtIntegrator.mjINT_IMPLICITFAST}
IN_A_FLUID = {
    "density": 30,
    "viscosity": 0.1,
    "wind": [1, 0, 0],
    "fricmix": mujoco.mjtFricMix.mjFRICMIX_GEOMETRIC,
    "solmix": mujoco.mjtSolMix.mjSOLMIX_SERIES,
}
BY_RK4 = {"integrator": mujoco.mjtIntegrator.mjINT_RK4}
BY_CG = disabled("ACTUATION") | {
    "solver": mujoco.mjtSolver.mjSOL_CG,
    "fricmix": mujoco.mjtFricMix.mjFRICMIX_MIN,
}
# Each flag is set where none of the others would hide it.
SOME_FLAGS = disabled(
    "LIMIT SPRING CLAMPCTRL WARMSTART FILTERPARENT REFSAFE EULERDAMP MIDPHASE AUTORESET NATIVECCD ISLAND MULTICCD"
) | {"timestep": 0.011}
OTHER_FLAGS = disabled("FRICTIONLOSS CONTACT DAMPER GRAVITY SENSOR")
LAST_FLAGS = disabled("CONSTRAINT") | {"enableflags": mujoco.mjtEnableBit.mjENBL_INVDISCRETE}

ON_OUR_STAGES = {
    "zoo": (MODELS / "zoo.xml", disabled("EQUALITY")),
    "zoo-elliptic-implicitfast": (MODELS / "zoo.xml", ELLIPTIC),
    "humanoid": (HUMANOID, {"iterations": 50, "ls_iterations": 50}),
    "tuned": (MODELS / "tuned.xml", {}),
    "some-flags": (MODELS / "tuned.xml", SOME_FLAGS),
    "other-flags": (MODELS / "tuned.xml", OTHER_FLAGS),
    "last-flags": (MODELS / "tuned.xml", LAST_FLAGS),
}
ON_MJX_STAGES = {
    "fork": (MODELS / "fork.xml", {}),
    "cables-in-a-fluid": (MODELS / "cables.xml", IN_A_FLUID),
    "skid-by-rk4": (MODELS / "skid.xml", BY_RK4),
    "skid-by-cg": (MODELS / "skid.xml", BY_CG),
}
IN_C = {"zoo-in-c": (MODELS / "zoo.xml", ELLIPTIC), "cables-in-c": (MODELS / "cables.xml", IN_A_FLUID | BY_RK4)}
CASES = ON_OUR_STAGES | ON_MJX_STAGES | IN_C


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


@pytest.fixture(scope="module", params=CASES)
def stepped(request, scene_of, with_data):
    source, options = CASES[request.param]
    scene = scene_of(source, **options)
    inputs, expected = trajectory(scene.model, MOMENTS)
    sim = Sim(scene, MOMENTS, 1, physics="mujoco" if request.param in IN_C else "mjx")
    ctrl = inputs.pop("ctrl")
    blank = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(sim.reset, jax.random.key(0)))
    held = {name: [getattr(data, name) for data in expected] for name in ("eq_active", "mocap_quat")}
    return sim, jax.device_get(sim.step(with_data(blank, **inputs, **held), ctrl).data), inputs, expected


def relative_error(data, expected, name):
    """Each world's largest error in a field, relative to one plus the field's size there."""
    wanted = np.stack([getattr(world, name).ravel() for world in expected])
    found = getattr(data, name).reshape(wanted.shape)
    return np.abs(found - wanted).max(1, initial=0) / (1 + np.abs(wanted).max(1, initial=0))


def by_cg(sim):
    """In float32 MJX's CG solver stops short of the minimum, as docs/physics.md says."""
    return sim.scene.model.opt.solver == mujoco.mjtSolver.mjSOL_CG


@pytest.mark.slow
def test_a_step_is_c_mujocos(stepped):
    check_state(stepped)
    check_poses(stepped)
    if not by_cg(stepped[0]):
        check_forces_and_sensors(stepped)
    check_contacts(stepped)


def check_state(stepped):
    sim, data, inputs, expected = stepped
    qvel = np.stack([world.qvel for world in expected])
    change = np.abs(qvel - inputs["qvel"]).max(1) + sim.dt
    assert (np.abs(data.qvel - qvel).max(1) / change).max() < (5e-2 if by_cg(sim) else 2e-3)
    assert max(relative_error(data, expected, name).max() for name in ("qpos", "act")) < 1e-5


def check_poses(stepped):
    _, data, _, expected = stepped
    for name in (*POSES, "subtree_com", "cdof"):
        assert relative_error(data, expected, name).max() < 2e-5, name


def check_forces_and_sensors(stepped):
    _, data, _, expected = stepped
    for name in (*FORCES, "cvel", "ten_length"):
        assert relative_error(data, expected, name).max() < 3e-3, name
    wanted = np.stack([world.sensordata for world in expected])
    size = 0.01 + np.abs(wanted).max(0)  # of each reading, so that a large one hides no small one
    np.testing.assert_allclose(data.sensordata / size, wanted / size, atol=3e-3)


def check_contacts(stepped):
    """Contacts come in another order, so compare what does not depend on it."""
    _, data, _, expected = stepped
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


@pytest.fixture(scope="module")
def models(scene_of):
    return {name: scene_of(source, **options).model for name, (source, options) in CASES.items()}


def used(models):
    """The fields that are off their defaults in some model, and each enum's or flag's members that one has."""
    found = set()
    for model in models:
        for field, value in unproven_fields.field_values(model).items():
            if field in allow_list.ENUMS:
                kind = allow_list.ENUMS[field].enum
                found |= {(field, unproven_fields.member_name(kind(member))) for member in value}
            elif field in allow_list.FLAGS:
                found |= {
                    (field, name) for name in unproven_fields.set_flags(allow_list.FLAGS[field].enum, value.item())
                }
            elif unproven_fields.changed_rows(field, value):
                found.add(field)
    return found


def listed(fields, support):
    members = allow_list.ENUMS | allow_list.FLAGS
    return {*fields.split(), *((field, name) for field in members for name in getattr(members[field], support).split())}


def test_each_entry_of_the_allow_list_is_in_a_model_above(models):
    for name in ON_OUR_STAGES | ON_MJX_STAGES:
        assert bool(unproven_features.phrases(models[name], Support.ON_MJX_STAGES)) == (name in ON_MJX_STAGES), name
    on_ours = used(models[name] for name in ON_OUR_STAGES)
    on_mjx = used(models[name] for name in ON_MJX_STAGES)
    assert not (listed(allow_list.PROVEN, "proven") | listed("", "with_a_difference")) - on_ours
    assert not listed(allow_list.ON_MJX_STAGES, "on_mjx_stages") - on_mjx


def test_each_proven_pair_of_shapes_touches_in_a_model_above(models):
    touching = set()
    for name in ON_OUR_STAGES:
        for data in trajectory(models[name], MOMENTS)[1]:
            for types in models[name].geom_type[data.contact.geom]:
                touching.add(tuple(unproven_fields.member_name(mujoco.mjtGeom(kind)).lower() for kind in types))
    assert not allow_list.PROVEN_PAIRS - touching


def test_each_pattern_of_the_allow_list_names_a_field(models):
    fields = unproven_fields.field_values(models["zoo"])
    patterns = (allow_list.NO_EFFECT + allow_list.STRUCTURE).split()
    assert [pattern for pattern in patterns if not fnmatch.filter(fields, pattern)] == []


def test_a_field_that_a_later_mujoco_adds_is_unproven(models, monkeypatch):
    model = models["zoo"]
    known = unproven_fields.field_values(model)
    assert not unproven_features.phrases(model, Support.NONE)
    monkeypatch.setattr(unproven_fields, "field_values", lambda mj: known | {"jnt_backlash": np.ones(model.njnt)})
    assert unproven_features.phrases(model, Support.NONE) == ["the backlash of joint 'lift'"]
