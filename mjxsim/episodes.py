"""The compiled steps of an Env: beginning episodes, acting in them, and observing them."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import render
from mjxsim.contract import Checked
from mjxsim.physics import devices
from mjxsim.physics.state import select
from mjxsim.sim import Sim, State
from mjxsim.task import Task

Obs = dict[str, jax.Array]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class EnvState:
    """Every world's episode; each array has a leading worlds axis."""

    sim: State
    memory: Any  # the task's
    look: render.Look
    steps: jax.Array  # since the episode began
    _key: jax.Array
    _delay: jax.Array
    _actions: jax.Array  # the newest first
    _stacks: Obs


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Step:
    """What a step gives. `obs` is after any reset; everything else is before it."""

    obs: Obs
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    info: dict[str, jax.Array]
    final_obs: Obs | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Rules:
    """The static half of an Env."""

    task: Task
    sim: Sim
    frame_stack: int
    action_delay: tuple[int, int]
    auto_reset: bool
    final_obs: bool


@functools.partial(jax.jit, static_argnums=0)
def advice(rules: Rules, state: EnvState) -> jax.Array:
    return jnp.clip(rules.sim._map(Checked(rules.task).expert, state.sim, state.memory), -1, 1)


def _split(keys: jax.Array, count: int) -> jax.Array:
    return jax.vmap(lambda key: jax.random.split(key, count), out_axes=1)(keys)


def _begin(rules: Rules, keys: jax.Array) -> EnvState:
    """A fresh episode per key, with no frames yet."""
    own, world, look, delay = _split(keys, 4)
    sim, memory = rules.sim._start(world, Checked(rules.task).reset)
    low, high = rules.action_delay
    return EnvState(
        sim=sim,
        memory=jax.tree.map(lambda x: jnp.asarray(x, x.dtype), memory),  # without weak types, which would recompile
        look=jax.vmap(Checked(rules.task).look)(look),
        steps=jnp.zeros(len(keys), jnp.int32),
        _key=own,
        _delay=jax.vmap(lambda key: jax.random.randint(key, (), low, high + 1))(delay),
        _actions=jnp.zeros((len(keys), high + 1, rules.task.action_size), jnp.float32),
        _stacks={},
    )


def _replace_where(mask: jax.Array, fresh: EnvState, old: EnvState) -> EnvState:
    return select(mask, dataclasses.replace(fresh, _stacks=old._stacks), old)


@functools.partial(jax.jit, static_argnums=0)
def restart(rules: Rules, key: jax.Array, old: EnvState | None, mask: Any) -> EnvState:
    keys = jax.random.split(key, rules.sim.worlds if old is None else len(old.steps))
    fresh = devices.spread(functools.partial(_begin, rules), keys)
    return fresh if old is None else devices.spread(_replace_where, mask, fresh, old)


@functools.partial(jax.jit, static_argnums=0)
def act(rules: Rules, state: EnvState, action: jax.Array) -> tuple[EnvState, EnvState, Step]:
    """Physics and rewards. Returns the state after resets, the state before them, and a Step without pictures."""
    task, sim = rules.task, rules.sim

    def act_here(state: EnvState, action: jax.Array) -> tuple[EnvState, EnvState, Step]:
        queue = jnp.concatenate([jnp.clip(action, -1, 1).astype(jnp.float32)[:, None], state._actions[:, :-1]], 1)
        ctrl, memory = sim._map(
            Checked(task).control, state.sim, state.memory, queue[jnp.arange(len(queue)), state._delay]
        )
        world = sim.step(state.sim, ctrl)
        reward, terminated, info, memory = sim._map(Checked(task).evaluate, world, memory)

        invalid = world.diverged | ~jnp.isfinite(reward)
        terminated = terminated.astype(bool) & ~invalid
        truncated = invalid | (state.steps + 1 >= task.max_steps) & ~terminated
        reward, info = select(invalid, *(jax.tree.map(f, (reward, info)) for f in (jnp.zeros_like, jnp.asarray)))
        info |= {"invalid": invalid, "contact_overflow": world.overflow}
        step = Step({}, reward.astype(jnp.float32), terminated, truncated, info)

        key, next_episode = _split(state._key, 2)
        memory = Checked(task).carried(state.memory, memory)
        state = dataclasses.replace(state, sim=world, memory=memory, steps=state.steps + 1, _key=key, _actions=queue)
        over = terminated | truncated if rules.auto_reset else invalid
        return _replace_where(over, _begin(rules, next_episode), state), state, step

    return devices.spread(act_here, state, action)


@functools.partial(jax.jit, static_argnums=(0, 3))
def observe(
    rules: Rules, renderers: Any, state: EnvState, stepped: bool, before_reset: EnvState | None = None
) -> tuple[EnvState, Obs, Obs]:
    """Render once. Returns the state with its frame stacks, the observation, and entries for info."""

    def observe_here(state: EnvState, before: EnvState | None, renderers: Any) -> tuple[Obs, Obs, Obs]:
        frames = {name: rules.sim.render(renderer, state.sim, state.look) for name, renderer in renderers.items()}

        def seen_in(state: EnvState) -> Obs:
            def one(model: Any, data: Any, key: jax.Array, memory: Any, frames: Any) -> Obs:
                return Checked(rules.task).observe(jax.random.fold_in(key, 1 << 20), model, data, memory, frames)

            return rules.sim._map(one, state.sim, state._key, state.memory, frames)

        obs, info = seen_in(state), {}
        if frames:
            info["overflow"] = jnp.stack([frame.overflow for frame in frames.values()]).any(0)
        if before is not None and "privileged" in obs:
            # XLA drops the rest of this second observation, so nothing is rendered twice.
            info["privileged"] = jnp.nan_to_num(seen_in(before)["privileged"], posinf=0, neginf=0)
        names = [name for name in frames if name in obs and rules.frame_stack > 1]
        stacks = {n: _stack(state._stacks.get(n), obs[n], state.steps == 0, stepped, rules.frame_stack) for n in names}
        return stacks, obs | stacks, info

    stacks, obs, info = devices.spread(observe_here, state, before_reset, shared=(renderers,))
    return dataclasses.replace(state, _stacks=stacks), obs, info


def _stack(old: jax.Array | None, image: jax.Array, fresh: jax.Array, stepped: bool, depth: int) -> jax.Array:
    """Images along the channel axis, the oldest first. A new episode fills the stack with its first."""
    image = image.reshape(*image.shape[:3], int(np.prod(image.shape[3:])))
    filled = jnp.tile(image, depth)
    if old is None:
        return filled
    return select(fresh, filled, jnp.concatenate([old[..., image.shape[3] :], image], 3) if stepped else old)
