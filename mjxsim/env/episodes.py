"""Stages of an Env's step, for the worlds of one device: act, restart what has ended, and observe."""

import dataclasses
import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jaxtyping import PyTree
from mujoco import mjx

import render
from mjxsim.env.realism import Realism
from mjxsim.env.state import EnvState, Obs
from mjxsim.env.task_checks import CheckedTask
from mjxsim.physics.state import select
from mjxsim.physics.step import Physics
from mjxsim.sim import Sim
from mjxsim.task import Task

Cameras = Mapping[str, render.Renderer]
Frames = dict[str, render.Frame]
_OBSERVING = 1 << 20  # folded into a world's key, so that observing draws other numbers than restarting does
# The chunks in a usual step of a camera that skips steps. The last is half wasted, and a GPU needs each to be large.
_CHUNKS_ON_A_CPU = 16
_CHUNKS_ON_A_GPU = 3


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Step:
    """Result of a step. `obs` is from after any restart; everything else is from before it.

    Attributes:
        obs: The observation, a dict of arrays (worlds, ...).
        reward: (worlds,) float32. It is zero where the step was invalid.
        terminated: (worlds,) bool, where the task ended the episode.
        truncated: (worlds,) bool, where the episode ran out of steps or the step was invalid.
        info: The task's own entries (worlds, ...), and these flags (worlds,) bool: "contact_overflow" where the
            physics dropped contacts; "invalid" there, and where it diverged or the reward was not finite; and with
            cameras "overflow" where a renderer ran out of capacity. If the observation has "privileged", so does this.
        final_obs: With `make(final_obs=True)`, the observation before any restart, shaped like `obs`. Otherwise None.
    """

    obs: Obs
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    info: dict[str, jax.Array]
    final_obs: Obs | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class EnvSpec:
    """Static half of an Env."""

    task: Task
    sim: Sim
    frame_stack: int
    action_delay: tuple[int, int]
    auto_reset: bool
    final_obs: bool
    every: dict[str, int]  # the steps from one frame to the next, for the cameras that skip some
    first_fields: tuple[str, ...] | None = None  # those that `Physics.forward` sets in a first state; None for all
    realism: Realism | None = None

    @property
    def physics(self) -> Physics:
        return self.sim._physics


def step(spec: EnvSpec, state: EnvState, action: jax.Array, cameras: Cameras) -> tuple[EnvState, Step]:
    """Take one whole step."""
    state, outcome = act(spec, state, action)
    return finish_step(spec, state, outcome, None, None, cameras)


def act(spec: EnvSpec, state: EnvState, action: jax.Array) -> tuple[EnvState, Step]:
    """Apply the control, step the physics and score. No episode restarts, and the Step has no observation."""
    task = CheckedTask(spec.task)
    newest = jnp.clip(action, -1, 1).astype(jnp.float32)
    actions = jnp.concatenate([newest[:, None], state._actions[:, :-1]], 1)
    delayed = actions[jnp.arange(len(actions)), state._delay]
    controls, memory = spec.physics.each_world(task.control, state.sim, state.memory, delayed)
    sim = dataclasses.replace(state.sim, data=state.sim.data.replace(**controls))
    if spec.realism:
        past, sim = spec.realism.delays.step(spec.physics, state._real, sim, controls["ctrl"])
        state = dataclasses.replace(state, _real=past)
    else:
        sim = spec.physics.step(sim, controls["ctrl"])
    reward, terminated, info, memory = spec.physics.each_world(task.evaluate, sim, memory)

    invalid = sim.diverged | sim.overflow | ~jnp.isfinite(reward)
    terminated = terminated.astype(bool) & ~invalid
    out_of_time = state.steps + 1 >= spec.task.max_steps
    truncated = invalid | (out_of_time & ~terminated)
    scores = jax.tree.map(jnp.asarray, (reward, info))
    reward, info = select(invalid, jax.tree.map(jnp.zeros_like, scores), scores)
    info |= {"invalid": invalid, "contact_overflow": sim.overflow}

    memory = task.conform_memory(state.memory, memory)
    state = dataclasses.replace(state, sim=sim, memory=memory, steps=state.steps + 1, _actions=actions)
    return state, Step({}, reward.astype(jnp.float32), terminated, truncated, info)


def finish_step(
    spec: EnvSpec, state: EnvState, outcome: Step, restart: jax.Array | None, keys: jax.Array | None, cameras: Cameras
) -> tuple[EnvState, Step]:
    """Restart the worlds in the mask `restart` from `keys`, after `act`, and observe. Both have defaults."""
    own_key, next_episode = _split(state._key, 2)
    before_reset = dataclasses.replace(state, _key=own_key)
    if restart is None:
        restart = (outcome.terminated | outcome.truncated) if spec.auto_reset else outcome.info["invalid"]
    state = _restart_where(spec, restart, next_episode if keys is None else keys, before_reset)

    frames = _render(spec, state, cameras)
    state, obs = _observe(spec, state, frames, stepped=True)
    info = dict(outcome.info)
    if frames:
        info["overflow"] = jnp.stack([frame.overflow for frame in frames.values()]).any(0)
    if "privileged" in obs:
        # XLA drops the rest of this second observation.
        privileged = _observe(spec, before_reset, frames, stepped=True)[1]["privileged"]
        info["privileged"] = jnp.nan_to_num(privileged, posinf=0, neginf=0)
    final_obs = None
    if spec.final_obs:
        # Where a world has not restarted, the frames would be the same again.
        redrawn = _render(spec, before_reset, cameras, only=restart, like=frames)
        last_frames = select(restart, redrawn, frames)
        final_obs = _observe(spec, before_reset, last_frames, stepped=True)[1]
    return state, dataclasses.replace(outcome, obs=obs, info=info, final_obs=final_obs)


def reset(
    spec: EnvSpec, keys: jax.Array, old: EnvState | None, mask: jax.Array, cameras: Cameras
) -> tuple[EnvState, Obs]:
    """Make an episode for each key, in every world or in those of `old` that are in the mask."""
    state = _with_forces(spec, _begin(spec, keys)) if old is None else _restart_where(spec, mask, keys, old)
    return _observe(spec, state, _render(spec, state, cameras), stepped=False)


def expert_actions(spec: EnvSpec, state: EnvState) -> jax.Array:
    return jnp.clip(spec.physics.each_world(CheckedTask(spec.task).expert, state.sim, state.memory), -1, 1)


def _split(keys: jax.Array, count: int) -> jax.Array:
    return jax.vmap(lambda key: jax.random.split(key, count), out_axes=1)(keys)


def _begin(spec: EnvSpec, keys: jax.Array) -> EnvState:
    """Make a fresh episode for each key, with no frames or forces yet."""
    task = CheckedTask(spec.task)
    own_keys, world_keys, look_keys, delay_keys = _split(keys, 4)
    sim, memory = spec.physics.start(world_keys, task.reset)
    shortest, longest = spec.action_delay
    return EnvState(
        sim=sim,
        memory=jax.tree.map(lambda x: jnp.asarray(x, x.dtype), memory),  # without weak types, which would recompile
        look=jax.vmap(task.look)(look_keys),
        steps=jnp.zeros(len(keys), jnp.int32),
        _key=own_keys,
        _delay=jax.vmap(lambda key: jax.random.randint(key, (), shortest, longest + 1))(delay_keys),
        _actions=jnp.zeros((len(keys), longest + 1, spec.task.action_size), jnp.float32),
        _stacks={},
        _real=spec.realism.begin(delay_keys, sim) if spec.realism else {},
    )


def _with_forces(spec: EnvSpec, fresh: EnvState) -> EnvState:
    if spec.first_fields == ():
        return fresh
    return dataclasses.replace(fresh, sim=spec.physics.forward(fresh.sim, spec.first_fields))


def _restart_where(spec: EnvSpec, mask: jax.Array, keys: jax.Array, old: EnvState) -> EnvState:
    fresh = _begin(spec, keys)
    if spec.first_fields != ():
        fresh = jax.lax.cond(mask.any(), lambda: _with_forces(spec, fresh), lambda: fresh)
    return select(mask, dataclasses.replace(fresh, _stacks=old._stacks, _held=old._held), old)


def _render(
    spec: EnvSpec, state: EnvState, cameras: Cameras, only: jax.Array | None = None, like: Frames | None = None
) -> Frames:
    """Draw each camera's frames. With the mask `only`, those of other worlds are of no use, and may be `like`'s."""
    frames = {}
    for name, camera in cameras.items():
        seen = state
        if spec.realism:
            seen = dataclasses.replace(
                state, sim=spec.realism.delays.as_seen(spec.physics, state._real, state.sim, name)
            )
        if name in state._held:
            is_due = (state.steps % spec.every[name] == 0) & (True if only is None else only)
            frames[name] = _render_due(spec, seen, camera, is_due, spec.every[name], state._held[name])
        elif only is not None and like is not None:
            frames[name] = _render_due(spec, seen, camera, only, 1, like[name])
        else:
            frames[name] = spec.physics.each_world(camera, seen.sim, seen.look)
    return frames


def _render_due(
    spec: EnvSpec, state: EnvState, camera: render.Renderer, is_due: jax.Array, every: int, held: render.Frame
) -> render.Frame:
    """Return the held frames, with new ones for the worlds that are due, as about one in `every` is at most.

    Episodes begin at different times, so those worlds are gathered into chunks, and no others are drawn.
    """
    worlds = len(state.steps)
    chunks = _CHUNKS_ON_A_CPU if jax.default_backend() == "cpu" else _CHUNKS_ON_A_GPU
    size = math.ceil(worlds / (chunks * every))
    due = jnp.flatnonzero(is_due, size=math.ceil(worlds / size) * size, fill_value=worlds).reshape(-1, size)

    def draw_chunk(number: jax.Array, frames: render.Frame) -> render.Frame:
        chunk = due[number]
        sim, look = jax.tree.map(lambda x: x.at[chunk].get(mode="clip"), (state.sim, state.look))
        drawn = spec.physics.each_world(camera, sim, look)
        return jax.tree.map(lambda old, new: old.at[chunk].set(new, mode="drop"), frames, drawn)

    return jax.lax.fori_loop(0, (is_due.sum() + size - 1) // size, draw_chunk, held)


def _observe(spec: EnvSpec, state: EnvState, frames: Frames, stepped: bool) -> tuple[EnvState, Obs]:
    """Return the task's observation of these frames, and the state with the frames that it keeps brought up to date."""

    def observe_one(model: mjx.Model, data: mjx.Data, key: jax.Array, memory: PyTree, frames: Frames) -> Obs:
        return CheckedTask(spec.task).observe(jax.random.fold_in(key, _OBSERVING), model, data, memory, frames)

    fresh = state.steps == 0
    held = {name: frame for name, frame in frames.items() if name in spec.every}
    if spec.realism:
        past, frames = spec.realism.film(state._real, state._key, frames, fresh, spec.sim.dt if stepped else 0.0)
        state = dataclasses.replace(state, _real=past)
    obs = spec.physics.each_world(observe_one, state.sim, state._key, state.memory, frames)
    stacked = [name for name in frames if name in obs and spec.frame_stack > 1]
    stacks = {name: _stack(state._stacks.get(name), obs[name], fresh, stepped, spec.frame_stack) for name in stacked}
    return dataclasses.replace(state, _stacks=stacks, _held=held), obs | stacks


def _stack(old: jax.Array | None, image: jax.Array, fresh: jax.Array, stepped: bool, depth: int) -> jax.Array:
    """Stack images along the channel axis, the oldest first. A new episode fills the stack with its first."""
    image = image.reshape(*image.shape[:3], math.prod(image.shape[3:]))
    filled = jnp.tile(image, depth)
    if old is None:
        return filled
    return select(fresh, filled, jnp.concatenate([old[..., image.shape[3] :], image], 3) if stepped else old)
