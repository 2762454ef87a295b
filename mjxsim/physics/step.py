"""Starting and stepping the worlds of one device. `Sim` and `Env` split a batch over devices before they call this."""

import dataclasses
import functools
from collections.abc import Callable, Collection
from typing import TypeVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import PyTree
from mujoco import mjx

from mjxsim.physics.batched.dynamics.kinematics import POSE_FIELDS, refresh_poses
from mjxsim.physics.derived import starting_pose
from mjxsim.physics.engines import ENGINES
from mjxsim.physics.engines.native import library
from mjxsim.physics.engines.tangents import Step, with_tangents_of
from mjxsim.physics.model import unproven_features
from mjxsim.physics.model.elements import Refused
from mjxsim.physics.model.engine_choice import Choice, choose
from mjxsim.physics.model.shared import STATE_FIELDS, Leaves, Model, SharedModel, fields
from mjxsim.physics.randomize import Randomize, Randomizer
from mjxsim.physics.state import State, park_diverged, zero_non_finite
from render.common import memory
from render.common.errors import UserError

T = TypeVar("T")
SET_BY_START = (*STATE_FIELDS, *POSE_FIELDS)  # the fields of the data that need no `Physics.forward`


class Physics:
    """One model on one engine. The arguments are `Sim`'s, but for `keyframe`, which is an id.

    Attributes:
        engine: The name of the engine in use, which is never "auto".
        reason: Why that one.
        model: The model of one world, before any randomising.
        step: `(state, ctrl) -> state` takes all the substeps, holding `ctrl` (worlds, nu).
        stepper: Makes such a function for another number of substeps.
    """

    def __init__(
        self,
        mj: mujoco.MjModel,
        worlds: int,
        substeps: int,
        keyframe: int | None,
        engine_name: str,
        randomize: Randomize | None,
        expected_steps: int | None = None,
    ) -> None:
        known = ["auto", *ENGINES]
        if engine_name not in known:
            raise UserError(f"unknown physics {engine_name!r}: choose from {known}")
        unproven_features.refuse_unsupported_everywhere(mj)
        # Without its library, C MuJoCo is slow even for a brief job.
        expected_substeps = substeps * expected_steps if expected_steps and library.is_built() else None
        choice = choose(mj, expected_substeps) if engine_name == "auto" else Choice([engine_name], "it was asked for")
        refusals: list[Refused] = []
        for name in choice.engines:
            self.engine = name
            try:
                self._load(mj, worlds, keyframe, randomize)
                break
            except Refused as refusal:
                refusals.append(refusal)
        else:
            raise refusals[0]
        self.reason = str(refusals[-1]) if refusals else choice.reason

        @functools.cache
        def in_jax() -> Physics:
            return Physics(self._shared.mj, worlds, substeps, keyframe, "mjx", randomize)

        def stepper(count: int) -> Step:
            step = functools.partial(self._step, count)
            if ENGINES[self.engine].RUNS_IN_JAX:
                return step
            return with_tangents_of(step, lambda: (functools.partial(in_jax()._step, count), in_jax()._shared.start))

        self.stepper = stepper
        self.step = stepper(substeps)
        self._take_no_substep = jax.jit(stepper(0))  # so that it is traced once for all its uses

    def _load(self, mj: mujoco.MjModel, worlds: int, keyframe: int | None, randomize: Randomize | None) -> None:
        engine = ENGINES[self.engine]
        loaded = engine.load(mj)
        # Flattening a model would turn a `containers._NoCollisions` into a plain array.
        self.model = _uncommitted(loaded.model).replace(exclude_signature=loaded.model.exclude_signature)
        self._shared = SharedModel(mj, self.model, _uncommitted(loaded.blank), loaded.collision_fields, keyframe)
        _require_memory(self._shared, worlds, loaded.own_bytes)
        self._randomizer = Randomizer(self._shared, randomize, engine.ignored_changes(self._shared))
        self._advance = engine.make_advance(self._shared, worlds, self._randomizer.names)

    def start(self, keys: jax.Array, init: Callable[..., tuple[mjx.Data, T]], *batched: PyTree) -> tuple[State, T]:
        """Make a fresh world for each key, passed through `init(key, model, data, *items of batched) -> (data, aux)`.

        It has its poses. `forward` adds the rest.
        """
        shared = self._shared

        def first_data(model: mjx.Model, _key: jax.Array) -> mjx.Data:
            # The keys tell vmap how many worlds there are, when nothing is randomised.
            return starting_pose(shared, model)

        def initialise(model: mjx.Model, key: jax.Array, data: mjx.Data, *items: PyTree) -> tuple[mjx.Data, T]:
            data, aux = init(key, model, data, *items)
            return jax.tree.map(lambda x, like: jnp.asarray(x, like.dtype), data, shared.start), aux

        @jax.jit  # so that it is traced once for both uses
        def with_poses(leaves: Leaves, data: mjx.Data) -> mjx.Data:
            return refresh_poses(Model(shared, leaves), data)

        model_keys, init_keys = jax.vmap(jax.random.split, out_axes=1)(keys)
        leaves = self._randomizer(model_keys)
        data = with_poses(leaves, shared.each_world(first_data, leaves, keys))
        data, aux = shared.each_world(initialise, leaves, init_keys, data, *batched)

        unset = jnp.zeros(len(keys), bool)
        state = State(data=data, diverged=unset, overflow=unset, _leaves=leaves, _remainder=jnp.zeros_like(data.qpos))
        state = park_diverged(shared, state)
        return dataclasses.replace(state, data=with_poses(leaves, state.data)), aux

    def with_poses(self, state: State) -> State:
        """Return worlds whose poses match their qpos."""
        return dataclasses.replace(state, data=refresh_poses(Model(self._shared, state._leaves), state.data))

    def forward(self, state: State, names: Collection[str] | None = None) -> State:
        """Return fresh worlds with their velocities, contacts, forces and sensors, as after `mj_forward`.

        With `names`, the dotted paths of some fields of the data, only those are set. XLA then drops the other work.
        """
        found = self._take_no_substep(state, state.data.ctrl)
        if names is not None:
            chosen = {name: value for name, value in fields(found.data).items() if name in names}
            return dataclasses.replace(state, data=state.data.tree_replace(chosen))
        # These stay to the last bit, so that an episode is the same whether or not this is called.
        kept = {name: getattr(state.data, name) for name in SET_BY_START}
        return dataclasses.replace(state, data=found.data.replace(**kept), overflow=found.overflow)

    def _step(self, count: int, state: State, ctrl: jax.Array) -> State:
        data = state.data.replace(ctrl=ctrl.astype(state.data.ctrl.dtype))
        state = park_diverged(self._shared, dataclasses.replace(state, data=data))
        with jax.default_matmul_precision("highest"):  # GPUs would round to TF32
            advanced = self._advance(count, state)
        return zero_non_finite(advanced, before=state)

    def sample_draws(self, *names: str) -> dict[str, np.ndarray]:
        """Take some draws of each of these fields of the model that is randomised."""
        return self._randomizer.sample([name for name in names if name in self._randomizer.names])

    def each_world(self, function: Callable[..., T], state: State, *batched: PyTree) -> T:
        """Map `function(model, data, *items of batched)` over the worlds."""
        return self._shared.each_world(function, state._leaves, state.data, *batched)


def _require_memory(shared: SharedModel, worlds: int, engines_bytes: int) -> None:
    """Check that two states fit, since a step holds the one before it and the one after."""
    state_bytes = sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(shared.start))
    memory.require(worlds * (2 * state_bytes + engines_bytes), f"stepping {worlds:,} worlds", "use fewer worlds")


def _uncommitted(tree: T) -> T:
    """Unpin MJX's arrays from the first device, which would clash with worlds that are spread over several."""
    return jax.tree.map(lambda x: jax.device_put(jax.device_get(x)), tree)
