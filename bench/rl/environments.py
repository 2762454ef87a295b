"""Environment cases: dm_control's cheetah-run from state, with random actions.

dm_control lets each new episode settle for 200 steps. Both sides skip that, which spares the peer most of a reset.
"""

import functools
from collections.abc import Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import torch
from dm_control.suite import cheetah
from jaxtyping import PyTree
from mujoco import mjx
from torchrl import collectors, envs

import mjxsim
import render
from bench.rl.case import Baselines, Case, relative_error
from mjxsim.task import Evaluation

_ROLLOUT_STEPS = 1000  # also the length of dm_control's episodes
_SHORT_EPISODE = 50
_BATCH_STEPS = 100
_RUN_SPEED = 10  # m/s, at which the reward reaches 1


class Cheetah(mjxsim.Task):
    """dm_control's cheetah-run, as a task of ours."""

    scene = str(Path(cheetah.__file__).with_suffix(".xml"))
    action_size = 6
    substeps = 1

    def __init__(self, max_steps: int) -> None:
        self.max_steps = max_steps

    def reset(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, None]:
        drawn = jax.random.uniform(key, data.qpos.shape, minval=model.jnt_range[:, 0], maxval=model.jnt_range[:, 1])
        return data.replace(qpos=jnp.where(model.jnt_limited, drawn, data.qpos)), None

    def control(self, model: mjx.Model, data: mjx.Data, memory: None, action: jax.Array) -> tuple[jax.Array, None]:
        return action, memory

    def observe(
        self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: None, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        return {"proprio": jnp.concatenate([data.qpos[1:], data.qvel])}

    def evaluate(self, model: mjx.Model, data: mjx.Data, memory: None) -> Evaluation:
        speed = data.sensordata[0]
        return jnp.clip(speed / _RUN_SPEED, 0, 1), False, {"success": speed >= _RUN_SPEED}, memory


def cases() -> Iterator[Case]:
    for worlds in (1, 3):
        for episode_steps in (_ROLLOUT_STEPS, _SHORT_EPISODE):
            yield from _cases(worlds, episode_steps)


def _cases(worlds: int, episode_steps: int) -> Iterator[Case]:
    env = mjxsim.make(Cheetah(episode_steps), worlds)
    peer_env = _peer_env(worlds, episode_steps)
    error = _first_step_error(env)
    reset_key, *batch_keys = jax.random.split(jax.random.key(0), 1 + _ROLLOUT_STEPS // _BATCH_STEPS)
    state = env.reset(reset_key)[0]

    def batch(key: jax.Array = batch_keys[0]) -> PyTree:
        nonlocal state
        state, steps, actions = jax.block_until_ready(_collect(env, state, key))
        return steps, actions

    def rollout() -> PyTree:
        nonlocal state
        state = env.reset(reset_key)[0]
        return [batch(key) for key in batch_keys]

    @torch.no_grad()
    def peer_rollout() -> object:
        return peer_env.rollout(_ROLLOUT_STEPS, break_when_any_done=False)

    label = "1 world" if worlds == 1 else f"{worlds} worlds"
    if episode_steps < _ROLLOUT_STEPS:
        label += f", {episode_steps}-step limit"
    yield Case(f"cheetah, {_ROLLOUT_STEPS:,} steps, {label}", error, rollout, [peer_rollout])

    if worlds == 1 and episode_steps == _ROLLOUT_STEPS:
        collector = collectors.Collector(peer_env, None, frames_per_batch=_BATCH_STEPS, total_frames=-1)
        yield Case(f"cheetah collector, {_BATCH_STEPS} frames", error, batch, [iter(collector).__next__])
        collector.shutdown()
    elif worlds == 1:
        yield _auto_reset_overhead(env, peer_env, error)


def _auto_reset_overhead(env: mjxsim.Env, peer_env: envs.EnvBase, error: float) -> Case:
    """Measure what a step with automatic resets costs beyond its physics."""
    start = env.reset(jax.random.key(0))[0]
    key = jax.random.key(1)
    _, _, actions = _collect(env, start, key)
    controls = np.asarray(actions[:, 0])
    peer_start = peer_env.reset()
    bare_physics = cheetah.run().physics

    @jax.jit
    def simulate(state: mjxsim.State, actions: jax.Array) -> mjxsim.State:
        return jax.lax.scan(lambda state, action: (env.sim.step(state, action), None), state, actions)[0]

    def our_steps() -> None:
        jax.block_until_ready(_collect(env, start, key))

    def our_physics() -> None:
        jax.block_until_ready(simulate(start.sim, actions))

    def peer_steps() -> None:
        current = peer_start.clone()
        for control in controls:
            current.set("action", torch.tensor(control, dtype=torch.float64))
            _, current = peer_env.step_and_maybe_reset(current)

    def peer_physics() -> None:
        for control in controls:
            bare_physics.set_control(control)
            bare_physics.step()

    return Case(
        "auto-reset step, beyond its physics",
        error,
        our_steps,
        [peer_steps],
        baselines=Baselines(ours=our_physics, theirs=peer_physics),
        operations=_BATCH_STEPS,
    )


@jax.jit
def _collect(env: mjxsim.Env, state: mjxsim.EnvState, key: jax.Array) -> tuple[mjxsim.EnvState, PyTree, jax.Array]:
    """Return the state after a batch of random actions, what each step returned, and the actions (steps, worlds, 6)."""
    actions = jax.random.uniform(key, (_BATCH_STEPS, len(state.steps), env.action_size), minval=-1, maxval=1)
    state, steps = jax.lax.scan(env.step, state, actions)
    return state, steps, actions


def _first_step_error(env: mjxsim.Env) -> float:
    """Measure the worst error in any observation or reward, when both sides take one step from the same state."""
    start = env.reset(jax.random.key(0))[0]
    _, steps, actions = _collect(env, start, jax.random.key(1))
    reference = cheetah.run()
    errors = []
    for world in range(env.sim.worlds):
        reference.reset()
        with reference.physics.reset_context():
            reference.physics.data.qpos[:] = start.sim.data.qpos[world]
        time_step = reference.step(np.asarray(actions[0, world]))
        theirs = np.concatenate([*time_step.observation.values(), [time_step.reward]])
        ours = np.append(steps.obs["proprio"][0, world], steps.reward[0, world])
        errors.append(relative_error(ours, theirs))
    return max(errors)


def _peer_env(worlds: int, episode_steps: int) -> envs.EnvBase:
    cheetah.Cheetah.initialize_episode = _initialize_without_settling
    make_one = functools.partial(envs.DMControlEnv, "cheetah", "run")
    env = make_one() if worlds == 1 else envs.SerialEnv(worlds, make_one)
    if episode_steps < _ROLLOUT_STEPS:
        env = envs.TransformedEnv(env, envs.StepCounter(episode_steps))
    return env


def _initialize_without_settling(task: cheetah.Cheetah, physics: cheetah.Physics) -> None:
    limited = physics.model.jnt_limited == 1
    lower, upper = physics.model.jnt_range[limited].T
    physics.data.qpos[limited] = task.random.uniform(lower, upper)
