"""dm_control's cheetah-run from state, with random actions.

dm_control lets each new episode settle for 200 steps. Both sides skip that, which spares the peer most of a reset.
"""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from dm_control.suite import cheetah
from torchrl import collectors, envs

import mjxsim
from bench.rl.case import Case, relative_error

_STEPS, _FRAMES = 1000, 100


class Cheetah(mjxsim.Task):
    scene, action_size, substeps = str(Path(cheetah.__file__).with_suffix(".xml")), 6, 1

    def __init__(self, max_steps: int) -> None:
        self.max_steps = max_steps

    def reset(self, key: jax.Array, model: Any, data: Any) -> tuple[Any, Any]:
        drawn = jax.random.uniform(key, data.qpos.shape, minval=model.jnt_range[:, 0], maxval=model.jnt_range[:, 1])
        return data.replace(qpos=jnp.where(model.jnt_limited, drawn, data.qpos)), None

    def control(self, model: Any, data: Any, memory: Any, action: jax.Array) -> tuple[jax.Array, Any]:
        return action, memory

    def observe(self, key: jax.Array, model: Any, data: Any, memory: Any, frames: Any) -> dict[str, jax.Array]:
        return {"proprio": jnp.concatenate([data.qpos[1:], data.qvel])}

    def evaluate(self, model: Any, data: Any, memory: Any) -> tuple[Any, Any, dict[str, Any], Any]:
        return jnp.clip(data.sensordata[0] / 10, 0, 1), False, {"success": data.sensordata[0] >= 10}, memory


def _unsettled(task: Any, physics: Any) -> None:
    limited = physics.model.jnt_limited == 1
    physics.data.qpos[limited] = task.random.uniform(*physics.model.jnt_range[limited].T)


def _theirs(worlds: int, limit: int) -> Any:
    cheetah.Cheetah.initialize_episode = _unsettled
    one = functools.partial(envs.DMControlEnv, "cheetah", "run")
    env = one() if worlds == 1 else envs.SerialEnv(worlds, one)
    return envs.TransformedEnv(env, envs.StepCounter(limit)) if limit < _STEPS else env


@jax.jit
def _collect(env: mjxsim.Env, state: mjxsim.EnvState, key: jax.Array) -> Any:
    """The next 100 steps of each world."""
    actions = jax.random.uniform(key, (_FRAMES, len(state.steps), env.action_size), minval=-1, maxval=1)
    return *jax.lax.scan(env.step, state, actions), actions


def _error(env: mjxsim.Env) -> float:
    """In the observation and reward after the first step from one state, in any world."""
    start = env.reset(jax.random.key(0))[0]
    (_, steps, actions), reference, errors = _collect(env, start, jax.random.key(1)), cheetah.run(), []
    for world in range(env.sim.worlds):
        reference.reset()
        with reference.physics.reset_context():
            reference.physics.data.qpos[:] = start.sim.data.qpos[world]
        theirs = reference.step(np.asarray(actions[0, world]))
        ours = np.append(steps.obs["proprio"][0, world], steps.reward[0, world])
        errors.append(relative_error(ours, np.concatenate([*theirs.observation.values(), [theirs.reward]])))
    return max(errors)


def _cases(worlds: int, limit: int) -> Iterator[Case]:
    env, theirs, keys = (
        mjxsim.make(Cheetah(limit), worlds),
        _theirs(worlds, limit),
        list(jax.random.split(jax.random.key(0), 11)),
    )
    error, label = _error(env), f"{worlds} world{'s' * (worlds > 1)}" + f", {limit}-step limit" * (limit < _STEPS)
    state = env.reset(keys[0])[0]

    def batch(key: jax.Array = keys[1]) -> Any:
        nonlocal state
        state, *collected = jax.block_until_ready(_collect(env, state, key))
        return collected

    def rollout() -> Any:
        nonlocal state
        state = env.reset(keys[0])[0]
        return [batch(key) for key in keys[1:]]

    peer_rollout = torch.no_grad()(functools.partial(theirs.rollout, _STEPS, break_when_any_done=False))
    yield Case(f"cheetah, {_STEPS:,} steps, {label}", error, rollout, [peer_rollout])
    if worlds == 1 and limit == _STEPS:
        collector = collectors.Collector(theirs, None, frames_per_batch=_FRAMES, total_frames=-1)
        yield Case(f"cheetah collector, {_FRAMES} frames", error, batch, [iter(collector).__next__])
        collector.shutdown()
    elif worlds == 1:
        yield _overhead(env, theirs, error)


def _overhead(env: mjxsim.Env, theirs: Any, error: float) -> Case:
    """What a step with automatic resets costs beyond its physics."""
    start, key, bare = env.reset(jax.random.key(0))[0], jax.random.key(1), cheetah.run().physics
    actions, first = _collect(env, start, key)[2], theirs.reset()
    physics = jax.jit(lambda state, actions: jax.lax.scan(lambda s, a: (env.sim.step(s, a), None), state, actions)[0])
    controls = np.asarray(actions[:, 0])

    def peer() -> None:
        now = first.clone()
        for control in controls:
            now = theirs.step_and_maybe_reset(now.set("action", torch.tensor(control, dtype=torch.float64)))[1]

    def peer_physics() -> None:
        for control in controls:
            bare.set_control(control)
            bare.step()

    ours, base = (
        lambda: jax.block_until_ready(_collect(env, start, key)),
        lambda: jax.block_until_ready(physics(start.sim, actions)),
    )
    return Case("auto-reset step, beyond its physics", error, ours, [peer], less=(base, peer_physics), per=_FRAMES)


def cases() -> Iterator[Case]:
    for worlds in (1, 3):
        for limit in (_STEPS, 50):
            yield from _cases(worlds, limit)
