"""Forward-mode derivatives for an engine outside JAX, borrowed from one inside it."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import PyTree
from mujoco import mjx

from mjxsim.physics.state import State

Step = Callable[[State, jax.Array], State]
InJax = tuple[Step, mjx.Data]  # another engine's step, and one world of its data


def with_tangents_of(step: Step, load_in_jax: Callable[[], InJax]) -> Step:
    """Give `step` the other engine's derivatives under `jax.jvp`. That engine is loaded only then.

    The two lay out `data._impl` differently, so its derivatives are NaN.
    """
    differentiable = jax.custom_jvp(step)

    @differentiable.defjvp
    def jvp(primals: tuple[State, jax.Array], tangents: tuple[State, jax.Array]) -> tuple[State, State]:
        with jax.core.eval_context():
            step_in_jax, start = load_in_jax()

        def twin(state: State, ctrl: jax.Array) -> State:
            working = jax.tree.map(lambda x: jnp.broadcast_to(x, (len(ctrl), *x.shape)), start._impl)
            after = step_in_jax(_with_working_arrays(state, working), ctrl)
            return _with_working_arrays(after, jax.tree.map(_unknown, state.data._impl))

        return differentiable(*primals), jax.jvp(twin, primals, tangents)[1]

    return differentiable


def _with_working_arrays(state: State, working: PyTree) -> State:
    return dataclasses.replace(state, data=state.data.replace(_impl=working))


def _unknown(array: jax.Array) -> jax.Array:
    return array * jnp.nan if array.dtype.kind == "f" else array
