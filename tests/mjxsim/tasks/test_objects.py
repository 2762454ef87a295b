"""Different objects in different worlds."""

import jax
import mujoco
import numpy as np
import pytest

import mjxsim
from mjxsim.tasks import OneOf
from render.common.errors import UserError

TOYS = """
<mujoco>
  <option iterations="8" ls_iterations="8"/>
  <statistic extent="1"/>
  <worldbody>
    <light type="directional" pos="0 0 2" dir="0.3 0 -1"/>
    <camera name="eye" pos="0 -0.6 0.4" xyaxes="1 0 0 0 0.5 1"/>
    <geom type="plane" size="1 1 1"/>
    {}
  </worldbody>
</mujoco>
"""
BODIES = {
    "ball": '<body name="ball" pos="{} 0 0.05"><freejoint/><geom name="ball" size="0.05"/></body>',
    "bead": '<body name="bead" pos="{} 0 0.02"><freejoint/><geom name="bead" size="0.02" rgba="1 0 0 1"/></body>',
    "globe": '<body name="globe" pos="{} 0 0.1" gravcomp="0.5"><freejoint/><geom name="globe" size="0.1"/></body>',
}


def scene(*names):
    bodies = "".join(BODIES[name].format(0.5 * place) for place, name in enumerate(names))
    return mjxsim.Scene.from_spec(mujoco.MjSpec.from_string(TOYS.format(bodies)))


class Toys(mjxsim.Task):
    action_size = 1
    max_steps = 9
    cameras = {"eye": {"width": 48, "height": 48}}  # noqa: RUF012

    def __init__(self, *names):
        self.names = names

    def prepare(self, scene):
        self.toys = OneOf(scene.model, self.names)

    def randomize(self, key, model):
        return model.replace(body_mass=model.body_mass * jax.random.uniform(key, minval=0.5, maxval=2))

    def reset(self, key, model, data):
        return self.toys.draw(key, model, data), None

    def control(self, model, data, memory, action):
        return data.ctrl, memory

    def evaluate(self, model, data, memory):
        return 0.0, False, {"success": True, "toy": self.toys.index(data)}, memory


def after_a_while(names, physics):
    env = mjxsim.make(Toys(*names), 12, scene(*names), physics=physics)
    first, _ = env.reset(jax.random.key(0))
    state = first
    for _ in range(5):
        state, step = env.step(state, np.zeros((12, 1)))
    np.testing.assert_allclose(state.sim.data.qpos, first.sim.data.qpos, atol=1e-3)
    return state, step


@pytest.mark.slow
@pytest.mark.parametrize("physics", ["mujoco", pytest.param("mjx", marks=pytest.mark.long)])
def test_a_world_looks_and_touches_as_if_it_had_only_its_own_object(cpu, physics):
    state, step = after_a_while(list(BODIES), physics)
    drawn = np.asarray(step.info["toy"])
    assert set(drawn) == {0, 1, 2}
    for index, name in enumerate(BODIES):
        alone = after_a_while([name], "mujoco")[1].obs["eye"][0]
        assert np.abs(step.obs["eye"][drawn == index].astype(int) - alone[None]).mean() < 0.1
        touching = (np.asarray(state.sim.data._impl.contact.geom) == index + 1).any(2)
        np.testing.assert_array_equal((touching & (state.sim.data._impl.contact.dist < 0)).any(1), drawn == index)


@pytest.mark.parametrize(("names", "message"), [(["ball", "ball"], "each once"), (["cup"], "unknown body 'cup'")])
def test_refusals(names, message):
    with pytest.raises(UserError, match=message):
        OneOf(scene("ball").model, names)
