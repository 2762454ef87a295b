"""Rollouts: a policy's steps in every world. Training, scoring and the video all use the one compiled program."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

import mjxsim
from render.support import devices
from train.loops import meters, video
from train.loops.programs import BY_STEP_AND_WORLD, BY_WORLD, WHOLE, Program
from train.networks import Obs


class Worlds(NamedTuple):
    """What one step hands to the next."""

    state: mjxsim.EnvState
    obs: Obs
    totals: jax.Array  # (2, worlds): the reward and the length of each world's episode so far


class Exploration(NamedTuple):
    enabled: bool  # if not, the policy acts on its mean
    random_share: float = 0.0  # of actions that are drawn at random, for learners that do so


class Choice(NamedTuple):
    action: jax.Array
    log_prob: jax.Array | None = None


class Steps(NamedTuple):
    """A rollout. Every array is (time, worlds, ...)."""

    experience: Any  # what the learner keeps
    episodes: meters.EpisodeSteps
    poses: video.Poses  # of the first few worlds on each device, before the step


class Collector(Protocol):
    """What a rollout needs of a learner."""

    needs_final_obs: bool

    def choose(self, params: Any, obs: Obs, key: jax.Array, exploration: Exploration) -> Choice: ...

    def experience(self, env: mjxsim.Env, before: Worlds, choice: Choice, step: mjxsim.Step) -> Any:
        """What is kept of one step of every world."""


_WORLDS = Worlds(BY_WORLD, BY_WORLD, BY_STEP_AND_WORLD)  # type: ignore[arg-type]


class Rollout:
    """Collects steps in one `scan`, with no wait for the device.

    Args:
        env: The worlds.
        collector: Acts, and says what to keep.
        stepwise: Run each phase of each step as a program of its own instead, and time it.
    """

    def __init__(self, env: mjxsim.Env, collector: Collector, stepwise: bool) -> None:
        self.env = env.replace(final_obs=True) if collector.needs_final_obs else env
        self._collector = collector
        self._stepwise = stepwise
        worlds = env.sim.worlds
        self._reset = Program(reset, worlds, (WHOLE, WHOLE), _WORLDS, seldom=True)
        self._scan = Program(self.rollout, worlds, (WHOLE, WHOLE, _WORLDS, WHOLE, WHOLE), (_WORLDS, BY_STEP_AND_WORLD))
        self._stack = Program(stack, worlds, (BY_WORLD,), BY_STEP_AND_WORLD, seldom=True)
        self._record = jax.jit(self._record_step)

    def reset(self, key: jax.Array) -> Worlds:
        """A new episode in every world."""
        return self._reset(self.env, self._whole(key))

    def __call__(
        self, params: Any, worlds: Worlds, keys: jax.Array, exploration: Exploration, timed: meters.Timers
    ) -> tuple[Worlds, Steps]:
        """Take a step for each key."""
        if not self._stepwise:
            return timed("rollout", self._scan, self.env, params, worlds, self._whole(keys), exploration)
        steps = []
        for key in keys:
            worlds, step = self._step(timed, self.env, params, exploration, worlds, key)
            steps.append(step)
        return worlds, self._stack(devices.place(steps, self.env.sim.worlds))

    def shapes_of_worlds(self) -> Worlds:
        return self._reset.result_shapes(self.env, jax.eval_shape(jax.random.key, 0))

    def compile_soon(self, params: Any, keys: jax.Array) -> Steps:
        """Begin compiling for arguments of these shapes. Returns the shapes of a rollout."""
        arguments = (self.env, params, self.shapes_of_worlds(), jax.eval_shape(lambda: keys), Exploration(True))
        if not self._stepwise:
            self._scan.compile_soon(*arguments)
        return self._scan.result_shapes(*arguments)[1]

    def rollout(
        self, env: mjxsim.Env, params: Any, worlds: Worlds, keys: jax.Array, exploration: Exploration
    ) -> tuple[Worlds, Steps]:
        """The pure function that is compiled."""
        return jax.lax.scan(functools.partial(self._step, _untimed, env, params, exploration), worlds, keys)

    def _step(
        self,
        timed: Callable[..., Any],
        env: mjxsim.Env,
        params: Any,
        exploration: Exploration,
        before: Worlds,
        key: jax.Array,
    ) -> tuple[Worlds, Steps]:
        choice = timed("policy", self._collector.choose, params, before.obs, key, exploration)
        state, step = timed("physics", env.act, before.state, choice.action)
        state, step = timed("render", env.observe, state, step)
        totals, record = self._record(env, before, choice, step)
        return Worlds(state, step.obs, totals), record

    def _record_step(
        self, env: mjxsim.Env, before: Worlds, choice: Choice, step: mjxsim.Step
    ) -> tuple[jax.Array, Steps]:
        totals, episodes = meters.count_step(before.totals, step)
        experience = self._collector.experience(env, before, choice, step)
        return totals, Steps(experience, episodes, video.poses_of(before.state))

    def _whole(self, keys: jax.Array) -> jax.Array:
        return devices.place(keys, self.env.sim.worlds, shared=True)


def reset(env: mjxsim.Env, key: jax.Array) -> Worlds:
    state, obs = env.reset(key)
    return Worlds(state, obs, jnp.zeros((2, env.sim.worlds), jnp.float32))


def stack(steps: list[Any]) -> Any:
    """Pytrees of (worlds, ...) as one of (time, worlds, ...)."""
    return jax.tree.map(lambda *rows: jnp.stack(rows), *steps)


@jax.jit
def unstack(steps: Any) -> list[Any]:
    """The reverse of `stack`."""
    length = len(jax.tree.leaves(steps)[0])
    return [jax.tree.map(lambda x, time=time: x[time], steps) for time in range(length)]


def _untimed(_: str, function: Callable[..., Any], *arguments: object) -> Any:
    return function(*arguments)
