"""`contact_force` against mj_contactForce, under each engine."""

import jax
import mujoco
import numpy as np
import pytest

from mjxsim import Sim, contact_force
from render.common.errors import UserError

# A slope on which a cart is held by friction, with a ball that rests on it and a trailer that is dragged along.
SLOPE = """<mujoco><option gravity="1 2 -9"/><worldbody><geom name="floor" type="plane" size="1 1 0.1" condim="1"/>
<body name="cart" pos="0 0 0.05"><joint type="slide"/><joint type="slide" axis="1 0 0"/>
  <geom name="wheel" size="0.05" condim="4"/>
  <body name="trailer" pos="0.3 0 0"><joint type="slide"/><geom size="0.05" condim="3"/></body></body>
<body name="ball" pos="0.03 0 0.145"><joint type="slide"/><geom name="ball" size="0.05" condim="3"/></body>
</worldbody></mujoco>"""
FLOOR, WHEEL, TRAILER, BALL = range(4)
QUESTIONS = [
    ({"geom1": "wheel", "geom2": "floor"}, [WHEEL], [FLOOR]),
    ({"geom1": "floor", "body2": "cart"}, [FLOOR], [WHEEL]),
    ({"body1": "ball"}, [BALL], [FLOOR, WHEEL, TRAILER]),
    ({"subtree1": "cart", "body2": "world"}, [WHEEL, TRAILER], [FLOOR]),
    ({"geom1": "ball", "geom2": "floor"}, [BALL], [FLOOR]),
]


def force_in_c(model, data, pushed, pushing):
    total = np.zeros(3)
    local = np.zeros(6)
    for index, contact in enumerate(data.contact):
        mujoco.mj_contactForce(model, data, index, local)
        force = local[:3] @ contact.frame.reshape(3, 3)
        if contact.geom[1] in pushed and contact.geom[0] in pushing:
            total += force
        if contact.geom[0] in pushed and contact.geom[1] in pushing:
            total -= force
    return total


def check(scene, physics):
    sim = Sim(scene, 2, 30, physics=physics)
    state = sim.step(sim.reset(jax.random.key(0)), np.zeros((2, 0)))
    data = mujoco.MjData(scene.model)
    mujoco.mj_step(scene.model, data, 30)
    mujoco.mj_forward(scene.model, data)
    assert data.ncon == 3

    def ask(data):
        return [contact_force(sim.model, data, **names) for names, _, _ in QUESTIONS]

    wanted = [force_in_c(scene.model, data, pushed, pushing) for _, pushed, pushing in QUESTIONS]
    np.testing.assert_allclose(np.array(jax.jit(ask)(state.data))[:, 1], wanted, atol=0.02)
    np.testing.assert_allclose(np.array(jax.jit(jax.vmap(ask))(state.data))[:, 1], wanted, atol=0.02)


@pytest.mark.parametrize(
    ("physics", "cone"), [("mujoco", 0), ("mujoco", 1), ("mjx", 0), ("mjx", 1), ("mjx-stock", 0)], ids=str
)
def test_as_c_has_it(scene_of, physics, cone):
    check(scene_of(SLOPE, cone=cone), physics)


def test_under_warp(scene_of, warp):
    check(scene_of(SLOPE), "warp")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"geom1": "whel"}, r"unknown geom 'whel'.*'wheel'"),
        ({"geom2": "floor"}, "needs one of geom1"),
        ({"geom1": "ball", "body1": "ball"}, "only one of geom1"),
    ],
)
def test_mistakes(scene_of, names, message):
    sim = Sim(scene_of(SLOPE), 1, physics="mujoco")
    with pytest.raises(UserError, match=message):
        contact_force(sim.model, jax.eval_shape(sim.reset, jax.random.key(0)).data, **names)
