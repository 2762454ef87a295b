"""Trying a task's expert in a scene."""

import warnings
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import mujoco

from mjxsim.env import Env
from mjxsim.env.make import make
from mjxsim.env.state import EnvState
from mjxsim.scene import Scene
from mjxsim.task import Task
from mjxsim.tasks import make_task
from mjxsim.tasks.controllers import sizes
from render.common.errors import UserError
from render.common.progress import waiting

_EPISODES = 64
_USUAL_STEPS = 100  # of an episode
_ENOUGH = 0.95


def tasks_for(model: mujoco.MjModel) -> list[str]:
    """List the tasks that `mjxsim robot` made a scene for."""
    declared = {model.numeric(index).name for index in range(model.nnumeric)}
    return ["reach"] * (sizes.SCALE in declared) + ["lift", "stack"] * (sizes.GRIP in declared)


def try_expert(scene: Scene, name: str, options: Sequence[str]) -> tuple[bool, str]:
    """Say whether a task can be done, and how well."""
    task = make_task(name, options)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "stack takes away")
            env = make(task, _EPISODES, scene, auto_reset=False, expected_steps=_EPISODES * _USUAL_STEPS)
        env.task.check(env.sim.scene)
    except UserError as error:
        return False, f"{name}: {error}"
    if type(task).expert is Task.expert:
        return True, f"{name}: it has no expert to try"
    with waiting(f"trying the expert of {name}"):
        successes = int(expert_successes(env.replace(lean=True), jax.random.key(0)).sum())
    return successes >= _ENOUGH * _EPISODES, f"{name}: its expert succeeds in {successes} of {_EPISODES} episodes"


@jax.jit
def expert_successes(env: Env, key: jax.Array) -> jax.Array:
    """Play an episode in each world, and tell (worlds,) which succeeded. No picture is read, so none is drawn."""

    def step(
        carry: tuple[EnvState, jax.Array, jax.Array], _: None
    ) -> tuple[tuple[EnvState, jax.Array, jax.Array], None]:
        state, has_ended, succeeded = carry
        state, outcome = env.act(state, env.expert(state))
        succeeded = jnp.where(has_ended, succeeded, outcome.info["success"].astype(bool))
        return (state, has_ended | outcome.terminated | outcome.truncated, succeeded), None

    none = jnp.zeros(env.sim.worlds, bool)
    return jax.lax.scan(step, (env.reset(key)[0], none, none), length=env.task.max_steps)[0][2]
