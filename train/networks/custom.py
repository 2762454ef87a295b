"""User's own encoder, Linen or NNX, as a module among ours.

NNX is imported only for users who have done so, since it fails to import beside a JAX that is newer than itself.
"""

import inspect
import sys
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import PyTree

from render.common.errors import UserError
from render.common.user_code import find_class
from train.networks.encoders import Encode, Obs, Params

if TYPE_CHECKING:
    from flax import nnx

Module: TypeAlias = "nn.Module | nnx.Module"
Spec = dict[str, jax.ShapeDtypeStruct]  # of one world's observation

NAME = "Custom"  # of the module, wherever it lies among the parameters
_TRIAL_BATCHES = (1, 7)


class _Pure(NamedTuple):
    """Module as functions of its variables: "params", and others that are not trained, such as batch statistics."""

    init: Callable[[jax.Array, Obs], Params]
    apply: Callable[[Params, Obs], jax.Array]


class _Adopted(nn.Module):
    pure: _Pure

    @nn.compact
    def __call__(self, obs: Obs) -> jax.Array:
        variables = self.variable("params", "variables", lambda: self.pure.init(self.make_rng("params"), obs)).value
        untrained = jax.lax.stop_gradient({name: value for name, value in variables.items() if name != "params"})
        return self.pure.apply(variables | untrained, obs).astype(jnp.float32)


def module_classes() -> tuple[type, ...]:
    """Return what a user's encoder may derive from."""
    if "flax.nnx" in sys.modules:
        return nn.Module, sys.modules["flax.nnx"].Module
    return (nn.Module,)


def from_file(name: str, spec: Spec, seed: int) -> Module:
    """Construct "file.py:Class". It is given `rngs` and `observation_spec` if it has parameters of those names."""
    module_class = find_class(name, module_classes, "Flax module")
    signature = inspect.signature(module_class.__init__)  # type: ignore[misc]
    offered: dict[str, object] = {"observation_spec": spec}
    if not issubclass(module_class, nn.Module):
        offered["rngs"] = sys.modules["flax.nnx"].Rngs(seed)
    arguments = {key: value for key, value in offered.items() if key in signature.parameters}
    try:
        signature.bind("self", **arguments)
    except TypeError as error:
        raise UserError(f"--network {name}: {error}; only rngs and observation_spec are given to it") from None
    return module_class(**arguments)


def adopt(module: Module, spec: Spec) -> Encode:
    """Return the module as an encoder, once it has been seen to turn a batch of such observations into features."""
    pure = _pure_linen(module) if isinstance(module, nn.Module) else _pure_nnx(module)
    for batch in _TRIAL_BATCHES:
        _check(type(module).__name__, pure, spec, batch)
    return lambda obs: _Adopted(pure, name=NAME)(obs)


def _pure_linen(module: nn.Module) -> _Pure:
    return _Pure(init=lambda key, obs: dict(module.init(key, obs)), apply=module.apply)  # type: ignore[arg-type]


def _pure_nnx(module: "nnx.Module") -> _Pure:
    """Make an NNX module pure. It starts from the weights that it has, and runs in evaluation mode."""
    from flax import nnx

    module = nnx.clone(module)
    module.eval()

    def is_float(path: PyTree, variable: PyTree) -> bool:
        return all(jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in jax.tree.leaves(variable))

    graph, *states = nnx.split(module, nnx.Param, is_float, ...)
    params, statistics, constants = states

    def init(key: jax.Array, obs: Obs) -> Params:
        return {"params": nnx.to_pure_dict(params), "statistics": nnx.to_pure_dict(statistics)}

    def apply(variables: Params, obs: Obs) -> jax.Array:
        trained, untrained = jax.tree.map(lambda leaf: leaf, (params, statistics))  # copies, to be filled in
        nnx.replace_by_pure_dict(trained, variables["params"])
        nnx.replace_by_pure_dict(untrained, variables["statistics"])
        return nnx.merge(graph, trained, untrained, constants, copy=True)(obs)

    return _Pure(init, apply)


def _check(name: str, pure: _Pure, spec: Spec, batch: int) -> None:
    obs = {key: jax.ShapeDtypeStruct((batch, *entry.shape), entry.dtype) for key, entry in spec.items()}
    given = ", ".join(f"{key!r} {entry.dtype}{list(entry.shape)}" for key, entry in obs.items())
    try:
        features = jax.eval_shape(lambda obs: pure.apply(pure.init(jax.random.key(0), obs), obs), obs)
    except Exception as error:  # whatever the user's code raises
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        raise UserError(f"the network {name} fails on a dict of {given}{_users_line(error)}: {cause}") from error
    shape = getattr(features, "shape", None)
    if shape is None or len(shape) != 2 or shape[0] != batch or shape[1] == 0:
        found = f"a {type(features).__name__}" if shape is None else shape
        raise UserError(f"the network {name} must return features ({batch}, F) for a dict of {given}, not {found}")


def _users_line(error: Exception) -> str:
    """Find where in the user's own code an error was raised."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if "site-packages" not in frame.filename and frame.filename != __file__]
    return f", at {own[-1].filename}:{own[-1].lineno}" if own else ""
