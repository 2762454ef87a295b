"""A task in many worlds, with episodes that restart by themselves."""

import dataclasses

import jax
from jax.typing import ArrayLike

import render
from mjxsim import episodes
from mjxsim.arguments import one_key, reset_mask, shaped
from mjxsim.episodes import EnvState, Obs, Rules, Step
from mjxsim.physics import devices
from mjxsim.sim import Sim
from mjxsim.task import Task


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Env:
    """Made by `mjxsim.make`. A pytree with pure methods: pass it to jitted functions as an argument."""

    _renderers: dict[str, render.Renderer]
    _rules: Rules = dataclasses.field(metadata={"static": True})

    @property
    def sim(self) -> Sim:
        return self._rules.sim

    @property
    def dt(self) -> float:
        """Seconds per step."""
        return self.sim.dt

    @property
    def action_size(self) -> int:
        return self._rules.task.action_size

    @property
    def observation_spec(self) -> dict[str, jax.ShapeDtypeStruct]:
        """The shape and dtype of each entry of one world's observation."""
        obs = jax.eval_shape(Env.reset, self, jax.eval_shape(jax.random.key, 0))[1]
        return {name: jax.ShapeDtypeStruct(value.shape[1:], value.dtype) for name, value in obs.items()}

    def reset(
        self, key: jax.Array, state: EnvState | None = None, mask: ArrayLike | None = None
    ) -> tuple[EnvState, Obs]:
        """Start an episode in every world, or only in those of `state` where `mask` (worlds,) is set."""
        worlds = self.sim.worlds if state is None else len(state.steps)
        state, mask = devices.place((state, reset_mask(state, mask, worlds)), worlds)
        state = episodes.restart(self._rules, devices.place(one_key(key), worlds, shared=True), state, mask)
        return episodes.observe(self._rules, self._renderers, state, False)[:2]

    def step(self, state: EnvState, action: ArrayLike) -> tuple[EnvState, Step]:
        """Advance every world. `action` is (worlds, action_size), and is clipped to [-1, 1]."""
        return self._look(*self._act(state, action))

    # For the trainer and the Gymnasium adapter. `_act` and `_look` are the halves of a step.

    @property
    def _task(self) -> Task:
        return self._rules.task

    def _act(self, state: EnvState, action: ArrayLike) -> tuple[EnvState, EnvState, Step]:
        worlds = len(state.steps)
        action = shaped("action", action, (worlds, self.action_size))
        return episodes.act(self._rules, *devices.place((state, action), worlds))

    def _look(self, state: EnvState, before_reset: EnvState, step: Step) -> tuple[EnvState, Step]:
        state, obs, info = episodes.observe(self._rules, self._renderers, state, True, before_reset)
        final_obs = self._final_obs(before_reset) if self._rules.final_obs else None
        return state, dataclasses.replace(step, obs=obs, info=step.info | info, final_obs=final_obs)

    def _final_obs(self, before_reset: EnvState) -> Obs:
        return episodes.observe(self._rules, self._renderers, before_reset, True)[1]

    def _advice(self, state: EnvState) -> jax.Array:
        """The task's expert's actions."""
        return episodes.advice(self._rules, state)
