"""A task that compiles in seconds: slide a puck to a spot that only the camera shows."""

import jax
import jax.numpy as jnp
import mujoco
from pictures import plain_splats

import mjxsim
import render

XML = """
<mujoco>
  <option timestep="0.01" integrator="implicitfast"/>
  <visual><headlight ambient="0.5 0.5 0.5"/></visual>
  <default><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <camera name="top" pos="0 0 1.5" fovy="50"/>
    <camera name="side" pos="0 -2 0" xyaxes="1 0 0 0 0 1"/>
    <site name="day"/><site name="night"/>
    <body name="puck" pos="0 -0.2 0">
      <joint name="puck" type="slide" axis="1 0 0"/><geom name="puck" size="0.1" mass="1" rgba="0 0 1 1"/>
    </body>
    <body name="spot" pos="0 0.2 0">
      <joint name="spot" type="slide" axis="1 0 0"/><geom size="0.12" rgba="1 0 0 1"/>
    </body>
  </worldbody>
  <actuator><velocity joint="puck" kv="100"/></actuator>
</mujoco>
"""


def scene():
    rooms = {name: plain_splats([0, 0, -1], [3, 3, 0.01], shade) for name, shade in (("day", 0.8), ("night", 0.1))}
    return mjxsim.Scene.from_spec(mujoco.MjSpec.from_string(XML), rooms)


class Slider(mjxsim.Task):
    action_size, max_steps, substeps = 1, 6, 10

    def __init__(self, scene: str = "", fence: float = 9.0):
        self.scene, self.fence, self.cameras = scene, fence, {"top": dict(width=16, height=16)}

    def reset(self, key, model, data):
        return data.replace(qpos=data.qpos.at[1].set(jax.random.uniform(key, minval=-0.5, maxval=0.5))), jnp.zeros(1)

    def control(self, model, data, memory, action):
        return 2 * action, action

    def observe(self, key, model, data, memory, frames):
        return super().observe(key, model, data, memory, frames) | {"proprio": data.qpos[:1], "privileged": data.qpos}

    def evaluate(self, model, data, memory):
        gap = jnp.abs(data.qpos[0] - data.qpos[1])
        return -4 * gap, data.qpos[0] > self.fence, {"success": gap < 0.08, "applied": memory}, memory


class Varied(Slider):
    def __init__(self):
        super().__init__()
        self.cameras |= {"side": dict(width=24, height=12, outputs=("rgb", "depth"))}

    def randomize(self, key, model):
        return model.replace(geom_rgba=model.geom_rgba.at[0, :3].set(jax.random.uniform(key, (3,))))

    def look(self, key):
        day = jax.random.bernoulli(key)
        return render.Look(visible={"day": day, "night": ~day})


class Faulty(Slider):
    """Now and then a reward or a sensor reading is NaN."""

    def observe(self, key, model, data, memory, frames):
        obs = super().observe(key, model, data, memory, frames)
        return obs | {"proprio": jnp.where(jax.random.bernoulli(key, 0.005), jnp.nan, obs["proprio"])}

    def evaluate(self, model, data, memory):
        reward, *rest = super().evaluate(model, data, memory)
        return jnp.where(data.qpos.sum() * 1e3 % 1 < 0.005, jnp.nan, reward), *rest


class Remember(Slider):
    """The camera shows the spot in the first step alone, and the puck cannot move until `WAIT` steps later."""

    WAIT = 10
    max_steps = WAIT + 6
    training = {"gamma": 0.9}  # noqa: RUF012

    def control(self, model, data, memory, action):
        return jnp.where(self._is_free(data), 2 * action, 0), action

    def observe(self, key, model, data, memory, frames):
        obs = super().observe(key, model, data, memory, frames)
        privileged = jnp.append(obs["privileged"], data.time)
        return obs | {"top": jnp.where(data.time == 0, obs["top"], 0), "privileged": privileged}

    def evaluate(self, model, data, memory):
        reward, *rest = super().evaluate(model, data, memory)
        return jnp.where(self._is_free(data), reward, 0), *rest

    def _is_free(self, data):
        return data.time > 0.1 * self.WAIT - 0.05


class Guided(Varied):
    """With an expert, which can reach only the spots on the right."""

    def __init__(self):
        super().__init__()
        self.cameras = {"top": dict(width=32, height=32)}

    def expert(self, model, data, memory):
        return jnp.clip(5 * (data.qpos[1:] - data.qpos[:1]), 0, 1)
