"""Derived constants against mj_setConst, and the changes that are refused."""

import copy
from pathlib import Path

import jax
import mujoco
import numpy as np
import pytest

from mjxsim.physics.derived import DERIVED
from mjxsim.sim import Sim
from render.common.errors import UserError

ZOO = Path(__file__).parents[1] / "models" / "zoo.xml"
SHAKEN = ("body_mass", "body_inertia", "body_ipos", "dof_armature", "geom_size", "jnt_pos", "cam_pos", "actuator_gear")


@pytest.fixture(scope="module")
def zoo(scene_of):
    return scene_of(ZOO)


def shake(key, model):
    keys = jax.random.split(key, len(SHAKEN))
    changed = {
        name: getattr(model, name) * jax.random.uniform(k, minval=0.5, maxval=2)
        for name, k in zip(SHAKEN, keys, strict=True)
    }
    lifted = model.body_pos.at[1:4, 2].add(jax.random.uniform(key, (3,), maxval=0.1))
    return model.replace(**changed, body_pos=lifted, qpos0=model.qpos0.at[1].add(0.1))


def test_constants_follow(zoo):
    state = jax.device_get(Sim(zoo, 3, physics="mjx", randomize=shake).reset(jax.random.key(0)))
    assert not np.allclose(*state._leaves["body_invweight0"][:2], rtol=0.01)
    for world in range(3):
        model = copy.copy(zoo.model)
        for name in (*SHAKEN, "body_pos", "qpos0"):
            setattr(model, name, state._leaves[name][world])
        mujoco.mj_setConst(model, mujoco.MjData(model))
        wanted = {"stat.meanmass": model.body_mass[1:].mean(), "stat.meaninertia": model.dof_M0.mean()}
        for name in (*DERIVED, "eq_data"):
            expected = wanted[name] if name in wanted else getattr(model, name)
            np.testing.assert_allclose(state._leaves[name][world].ravel(), np.ravel(expected), 1e-3, 1e-6, err_msg=name)
        data = mujoco.MjData(model)
        mujoco.mj_forward(model, data)
        for name in ("qpos", "geom_xpos", "cam_xpos", "subtree_com"):
            np.testing.assert_allclose(getattr(state.data, name)[world], getattr(data, name), atol=1e-5, err_msg=name)


def test_only_changed_leaves_are_stored(zoo):
    @jax.jit
    def paint(key, model):
        return model.replace(geom_rgba=jax.random.uniform(key, model.geom_rgba.shape))

    assert list(jax.eval_shape(Sim(zoo, 2, physics="mjx", randomize=paint).reset, jax.random.key(0))._leaves) == [
        "geom_rgba"
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.replace(geom_condim=m.geom_condim + 1), "geom_condim: it is static"),
        (lambda m: m.replace(geom_group=m.geom_group.at[0].set(1)), "geom_group: it is static"),
        (lambda m: m.tree_replace({"opt.timestep": m.opt.timestep * 2}), "opt.timestep"),
        (lambda m: m.replace(geom_rbound=m.geom_rbound * 2), "geom_rbound: it is derived"),
        (lambda m: m.replace(body_mass=m.body_mass[1:]), "shape .* of body_mass"),
        (lambda m: m.replace(dof_frictionloss=m.dof_frictionloss + 1), "joint 'lift'.*physics=\"mujoco\""),
        (lambda m: m.replace(body_pos=m.body_pos + 1), "body_pos of body 'brick'"),
        (lambda m: m.tree_replace({"opt.density": m.opt.density + 1}), 'opt.density.*physics="mujoco"'),
        (lambda m: None, "must return an mjx.Model"),
    ],
)
def test_refused(zoo, change, message):
    with pytest.raises(UserError, match=message):
        Sim(zoo, 2, physics="mjx", randomize=lambda key, model: change(model))


def test_c_refuses_to_unbalance_a_simple_body(zoo):
    with pytest.raises(UserError, match=r"body_ipos of body 'brick'.*simple="):
        Sim(zoo, 2, physics="mujoco", randomize=lambda key, m: m.replace(body_ipos=m.body_ipos.at[1:].add(0.01)))
