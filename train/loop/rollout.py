"""Rollout: a policy's steps in every world. Training, scoring, videos and recording all go through it."""

import functools
from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import PyTree

import mjxsim
from render.common import devices
from train.algorithms.gradients import Tree
from train.loop import health, metrics
from train.loop.metrics import Result
from train.loop.programs import BY_STEP_AND_WORLD, BY_WORLD, REPLICATED, Program
from train.networks import Obs, Params
from train.runs.schema import Worlds as Worlds

POSITION_FIELDS = ("qpos", "mocap_pos", "mocap_quat")  # of the data; all poses follow from them


class Exploration(NamedTuple):
    """How a rollout explores. It is an argument of the program, so that training and evaluation share one."""

    enabled: bool  # if not, the policy acts greedily
    epsilon: float = 0.0  # DQN's chance of a random action, and the scale of DDPG's and TD3's noise


class Choice(NamedTuple):
    """Each world's action, and what some collectors add."""

    action: jax.Array
    log_prob: jax.Array | None = None
    seen: Obs | None = None  # the observation as the networks saw it
    carry: jax.Array | None = None  # for the next step
    label: jax.Array | None = None  # in a recording, the action before noise was added


class Steps(NamedTuple):
    """Rollout's result. Every array is (time, worlds, ...)."""

    experience: PyTree  # what `Collector.experience` returns
    episodes: metrics.EpisodeSteps
    traces: dict[str, jax.Array]  # of every world: "sim/FIELD" for each of `POSITION_FIELDS` before it, and "reward"


class Collector(Protocol):
    """Whoever acts in a rollout: a training `Loop`, which explains each member; a recorder; or a user's policy."""

    needs_final_obs: bool

    def start_carry(self, worlds: int) -> jax.Array | None: ...

    def choose(self, params: PyTree, worlds: Worlds, key: jax.Array, exploration: Exploration) -> Choice: ...

    def experience(
        self, env: mjxsim.Env, params: PyTree, before: Worlds, choice: Choice, step: mjxsim.Step
    ) -> PyTree: ...


class _Caller(Protocol):
    """Calls one phase of a step: `metrics.Timers`, or `_untimed`."""

    def __call__(self, phase: str, function: Callable[..., Result], *arguments: object) -> Result: ...


def _untimed(phase: str, function: Callable[..., Result], *arguments: object) -> Result:
    return function(*arguments)


_WORLDS_SPECS = Worlds(state=BY_WORLD, obs=BY_WORLD, totals=BY_STEP_AND_WORLD, carry=BY_WORLD)  # type: ignore[arg-type]


class Rollout:
    """Collector of steps, in one `scan` with no wait for the device.

    Args:
        env: The environment.
        collector: Chooses the actions, and says what to keep of each step.
        length: The steps in a call.
        stepwise: Run each phase of each step as a program of its own instead, so that it can be timed, and so that the
            collector may choose on the host.
    """

    def __init__(self, env: mjxsim.Env, collector: Collector, length: int, stepwise: bool = False) -> None:
        self.env = env.replace(final_obs=True) if collector.needs_final_obs else env
        self.length = length
        self._collector = collector
        self._stepwise = stepwise
        worlds = env.sim.worlds

        def reset(env: mjxsim.Env, keys: jax.Array) -> Worlds:
            state, obs = env.reset(keys)
            return Worlds(state, obs, jnp.zeros((2, worlds), jnp.float32), collector.start_carry(worlds))

        self._reset = Program(
            reset, "the task's reset", worlds, (REPLICATED, REPLICATED), _WORLDS_SPECS, optimisation=0
        )
        self._scan = Program(
            self.rollout,
            "the rollout (the policy, the task, the physics and the cameras)",
            worlds,
            in_specs=(REPLICATED, REPLICATED, _WORLDS_SPECS, REPLICATED, REPLICATED),
            out_specs=(_WORLDS_SPECS, BY_STEP_AND_WORLD),
            optimisation=1,
        )
        self._stack: Program[Steps] = Program(
            stack, "the rollout", worlds, (BY_WORLD,), BY_STEP_AND_WORLD, optimisation=0
        )
        specs = (BY_WORLD, _WORLDS_SPECS, _WORLDS_SPECS)
        self.select = Program(_select, "restarting worlds", worlds, specs, _WORLDS_SPECS, optimisation=0)
        self._record = jax.jit(self._record_step)

    def reset(self, keys: jax.Array) -> Worlds:
        """Make a new episode in every world, each from its own key."""
        return self._reset(self.env, self._replicate(keys))

    def __call__(
        self, params: Params, worlds: Worlds, keys: jax.Array, exploration: Exploration, timed: _Caller = _untimed
    ) -> tuple[Worlds, Steps]:
        """Take a step for each key."""
        if not self._stepwise:
            return timed("rollout", self._scan, self.env, params, worlds, self._replicate(keys), exploration)
        steps = []
        for key in keys:
            worlds, step = self._step(timed, self.env, params, exploration, worlds, key)
            steps.append(step)
        return worlds, self._stack(devices.place(steps, self.env.sim.worlds))

    def shapes_of_worlds(self) -> Worlds:
        """Return what `reset` returns, as shapes and dtypes."""
        keys = jax.eval_shape(lambda: jax.random.split(jax.random.key(0), self.env.sim.worlds))
        return self._reset.result_shapes(self.env, keys)

    def compile_soon(self, params: Params, keys: jax.Array) -> Steps:
        """Begin compiling for arguments of these shapes. Returns the shapes of a rollout."""
        key_shapes = jax.eval_shape(lambda: keys)
        arguments = (self.env, params, self.shapes_of_worlds(), key_shapes, Exploration(enabled=True))
        if not self._stepwise:
            self._scan.compile_soon(*arguments)
        _, steps = self._scan.result_shapes(*arguments)
        return steps

    def rollout(
        self, env: mjxsim.Env, params: Params, worlds: Worlds, keys: jax.Array, exploration: Exploration
    ) -> tuple[Worlds, Steps]:
        """Take a step for each key, as the pure function that is compiled."""
        step = functools.partial(self._step, _untimed, env, params, exploration)
        return jax.lax.scan(step, worlds, keys)

    def _step(
        self, timed: _Caller, env: mjxsim.Env, params: Params, exploration: Exploration, before: Worlds, key: jax.Array
    ) -> tuple[Worlds, Steps]:
        choice = timed("policy", self._collector.choose, params, before, key, exploration)
        state, step = timed("physics", env.act, before.state, choice.action)
        diverged = state.sim.diverged
        state, step = timed("render", env.observe, state, step)
        totals, record = self._record(env, params, before, choice, step, diverged)
        return Worlds(state, step.obs, totals, choice.carry), record

    def _record_step(
        self, env: mjxsim.Env, params: Params, before: Worlds, choice: Choice, step: mjxsim.Step, diverged: jax.Array
    ) -> tuple[jax.Array, Steps]:
        faults = health.find_faults(before.obs, choice.action, diverged, step)
        totals, episodes = metrics.count_step(before.totals, step, faults)
        experience = self._collector.experience(env, params, before, choice, step)
        traces = {f"sim/{name}": getattr(before.state.sim.data, name) for name in POSITION_FIELDS}
        return totals, Steps(experience, episodes, traces | {"reward": step.reward})

    def _replicate(self, keys: jax.Array) -> jax.Array:
        return devices.place(keys, self.env.sim.worlds, shared=True)


def _select(mask: jax.Array, new: Worlds, old: Worlds) -> Worlds:
    """Take the worlds in the mask from `new`, and the rest from `old`."""

    def where(new: jax.Array, old: jax.Array) -> jax.Array:
        return jax.vmap(jax.lax.select)(mask, new, old)

    by_world = jax.tree.map(where, new._replace(totals=new.totals.T), old._replace(totals=old.totals.T))
    return by_world._replace(totals=by_world.totals.T)


def stack(steps: list[Tree]) -> Tree:
    """Stack pytrees of (worlds, ...) into one of (time, worlds, ...)."""
    return jax.tree.map(lambda *rows: jnp.stack(rows), *steps)


def interleave(scenes: list[Tree]) -> Tree:
    """Join pytrees of (time, worlds, ...) along the worlds, taking from each in turn so that none changes device."""

    def join(*arrays: jax.Array) -> jax.Array:
        time, worlds, *rest = arrays[0].shape
        return jnp.stack(arrays, 2).reshape(time, worlds * len(arrays), *rest)

    return jax.tree.map(join, *scenes)


@jax.jit
def unstack(steps: Tree) -> list[Tree]:
    """Undo `stack`."""
    length = len(jax.tree.leaves(steps)[0])
    return [jax.tree.map(lambda x, time=time: x[time], steps) for time in range(length)]
