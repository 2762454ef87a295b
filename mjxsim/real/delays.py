"""Delays that are finer than a step. The physics steps in slices, and each episode keeps its recent past."""

import dataclasses
import math
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxsim.physics.state import State
from mjxsim.physics.step import Physics
from mjxsim.real import servos
from mjxsim.real_settings import Real, span
from render.common.errors import UserError
from render.common.names import find_by_suffix
from render.maths.joints import after_backlash

Past = dict[str, jax.Array]  # by the names under which they are stored; each is (worlds, ...)

_LONGEST_SLICE = 0.035  # seconds
_DELAY_SPREAD = 1.3  # the greatest factor by which a servo's own delay differs, either way
_BACKLASH_SPREAD = 2.0
_POSED_BY = ("qpos", "mocap_pos", "mocap_quat")


def whole_substeps(seconds: float, longest_timestep: float) -> int:
    """Count the timesteps of a step, so that it splits into equal slices."""
    slices = math.ceil(seconds / _LONGEST_SLICE)
    counts = [count for count in (slices, slices + 1) if (round(seconds / longest_timestep, 6) % count == 0)]
    if counts:
        return round(seconds / longest_timestep)
    return slices * math.ceil(seconds / longest_timestep / slices)


class Delays:
    """Late commands, backlash, and late pictures.

    Args:
        real: The settings.
        model: The scene's model.
        substeps: The timesteps in a step.
        cameras: The names of the task's cameras.
    """

    def __init__(self, real: Real, model: mujoco.MjModel, substeps: int, cameras: Iterable[str]) -> None:
        self._varies = real.vary_servos
        self._action_delay = span(real.action_delay)
        self._servo_delays = servos.per_servo(model, servos.DELAY)
        self._backlash = servos.per_servo(model, servos.BACKLASH)
        self._camera_delays = _by_camera(real, model, list(cameras))

        latest_command = self._action_delay[1] + _DELAY_SPREAD * self._servo_delays.max(initial=0)
        latest_picture = max((most for _, most in self._camera_delays.values()), default=0)
        self._dt = substeps * model.opt.timestep
        fewest = math.ceil(self._dt / _LONGEST_SLICE) if latest_command or latest_picture else 1
        self._slices = next(count for count in range(min(fewest, substeps), substeps + 1) if substeps % count == 0)
        self._substeps = substeps // self._slices
        self._slice = self._dt / self._slices
        self._commands_kept = math.ceil(latest_command / self._dt) + 1
        self._poses_kept = math.ceil(latest_picture / self._slice) + 1

    def describe(self) -> dict[str, object]:
        """Give the least and the most seconds that a policy is trained for."""
        own = float(np.median(self._servo_delays)) if self._servo_delays.size else 0.0
        spread = _DELAY_SPREAD if self._varies else 1.0
        return {"action": self._action_delay, "servos": (own / spread, own * spread), "cameras": self._camera_delays}

    def begin(self, keys: jax.Array, sim: State) -> Past:
        """Draw each episode's delays. Until it begins, all has stood still."""
        ctrl = sim.data.ctrl
        past = {"commands": jnp.repeat(ctrl[:, None], self._commands_kept, 1), "engaged": ctrl}
        past |= {name: jnp.repeat(getattr(sim.data, name)[:, None], self._poses_kept, 1) for name in _POSED_BY}
        return past | jax.vmap(self._draw)(keys)

    def _draw(self, key: jax.Array) -> Past:
        action_key, servo_key, backlash_key, camera_key = jax.random.split(key, 4)
        servo_delays = jnp.asarray(self._servo_delays)
        backlash = jnp.asarray(self._backlash)
        if self._varies:
            servo_delays *= servos.factors(servo_key, _DELAY_SPREAD, 1)
            backlash *= servos.factors(backlash_key, _BACKLASH_SPREAD, len(backlash))
        drawn = {"action_delay": servo_delays + _within(action_key, self._action_delay), "backlash": backlash}
        for index, (name, delay) in enumerate(self._camera_delays.items()):
            drawn[f"{name}:delay"] = _within(jax.random.fold_in(camera_key, index), delay)
        return drawn

    def step(self, physics: Physics, past: Past, sim: State, ctrl: jax.Array) -> tuple[Past, State]:
        """Take a step, in which `ctrl` arrives late. The data that results holds it all the same."""
        commands = jnp.concatenate([ctrl[:, None], past["commands"][:, :-1]], 1)
        advance = physics.stepper(self._substeps)

        def one_slice(carry: tuple[State, jax.Array], start: jax.Array) -> tuple[tuple[State, jax.Array], Past]:
            before, engaged = carry
            arrived = self._mean_command(commands, start - past["action_delay"])
            engaged = after_backlash(engaged, arrived, past["backlash"])
            after = advance(before, engaged)
            after = dataclasses.replace(after, overflow=after.overflow | before.overflow)
            return (after, engaged), {name: getattr(after.data, name) for name in _POSED_BY}

        starts = self._slice * jnp.arange(self._slices, dtype=jnp.float32)
        (sim, engaged), poses = jax.lax.scan(one_slice, (sim, past["engaged"]), starts)
        past = past | {"commands": commands, "engaged": engaged}
        for name, oldest_first in poses.items():
            past[name] = jnp.concatenate([oldest_first[::-1].swapaxes(0, 1), past[name]], 1)[:, : self._poses_kept]
        return past, dataclasses.replace(sim, data=sim.data.replace(ctrl=ctrl))

    def _mean_command(self, commands: jax.Array, start: jax.Array) -> jax.Array:
        """Average the commands over a slice that begins `start` (worlds, nu) seconds after the newest was given."""
        given_at = -self._dt * jnp.arange(self._commands_kept - 1)[None, :, None]
        # The share of the slice that comes after each change of command.
        shares = jnp.clip((start[:, None] + self._slice - given_at) / self._slice, 0, 1)
        changes = commands[:, :-1] - commands[:, 1:]
        return commands[:, -1] + (shares * changes).sum(1)

    def as_seen(self, physics: Physics, past: Past, sim: State, camera: str) -> State:
        """Pose the worlds as they were when a camera's newest picture was taken."""
        if camera not in self._camera_delays:
            return sim
        slices_ago = past[f"{camera}:delay"] / self._slice
        weights = jnp.maximum(1 - jnp.abs(jnp.arange(self._poses_kept)[None] - slices_ago[:, None]), 0)

        def then(poses: jax.Array) -> jax.Array:
            return (jnp.expand_dims(weights, range(2, poses.ndim)) * poses).sum(1)

        data = sim.data.replace(**{name: then(past[name]) for name in _POSED_BY})
        return physics.with_poses(dataclasses.replace(sim, data=data))


def _by_camera(real: Real, model: mujoco.MjModel, cameras: list[str]) -> dict[str, tuple[float, float]]:
    """Give the delay of each camera that has one."""
    given = real.camera_delay if isinstance(real.camera_delay, dict) else dict.fromkeys(cameras, real.camera_delay)
    delays = {model.camera(find_by_suffix(model, "camera", name)).name: span(delay) for name, delay in given.items()}
    for name in delays.keys() - set(cameras):
        raise UserError(f"camera_delay names {name!r}, and the task's cameras are {cameras}")
    return {name: delay for name, delay in delays.items() if delay[1] > 0}


def _within(key: jax.Array, bounds: tuple[float, float]) -> jax.Array:
    return jax.random.uniform(key, minval=bounds[0], maxval=bounds[1])
