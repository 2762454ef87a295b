"""Return and advantage cases. TorchRL has a loop and a vectorised form of most; the vectorised one is also compiled."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
import torch
from torchrl.objectives.value import functional

from bench.rl.case import Call, Case, jitted, relative_error
from train.algorithms import returns

_LAMBDA = 0.95


class _Estimator(NamedTuple):
    ours: Callable[..., jax.Array]  # takes rewards, values and gamma
    peer_name: str  # of TorchRL's loop; that of its vectorised form begins with "vec_"


_ESTIMATORS = {
    "GAE": _Estimator(
        lambda rewards, value, gamma: returns.gae(rewards, value, gamma, _LAMBDA), "generalized_advantage_estimate"
    ),
    "TD(0)": _Estimator(lambda rewards, _, gamma: returns.td0(rewards, gamma), "td0_return_estimate"),
    "TD(1)": _Estimator(lambda rewards, _, gamma: returns.td1(rewards, gamma), "td1_return_estimate"),
    "TD(lambda)": _Estimator(
        lambda rewards, _, gamma: returns.td_lambda(rewards, gamma, _LAMBDA), "td_lambda_return_estimate"
    ),
}


def cases() -> Iterator[Case]:
    for kind in _ESTIMATORS:
        yield case(kind, worlds=300, steps=500, gamma=0.95)
    for worlds in (1, 32):
        for gamma_array in (False, True):
            yield case("GAE", worlds, steps=512, gamma=0.99, gamma_array=gamma_array)


def case(kind: str, worlds: int, steps: int, gamma: float, gamma_array: bool = False) -> Case:
    """Make one estimator on random rewards. With `gamma_array`, the discount is given for each step of each world."""
    estimator = _ESTIMATORS[kind]
    rng = np.random.default_rng(0)
    reward, value, next_value = rng.standard_normal((3, steps, worlds), np.float32)
    done = rng.random((steps, worlds)) < 0.1
    terminated = done & (rng.random(done.shape) < 0.5)
    discount = np.full_like(reward, gamma) if gamma_array else gamma
    rewards = returns.Rewards(reward, next_value, terminated, truncated=done & ~terminated)
    ours = jitted(estimator.ours, rewards, value, discount)

    arguments = {
        "reward": _to_torch(reward),
        "next_state_value": _to_torch(next_value),
        "done": _to_torch(done),
        "terminated": _to_torch(terminated),
        "gamma": _to_torch(discount) if isinstance(discount, np.ndarray) else discount,
    }
    if kind == "GAE":
        arguments["state_value"] = _to_torch(value)
    if kind in ("GAE", "TD(lambda)"):
        arguments["lmbda"] = _LAMBDA
    forms = []
    if not gamma_array:  # the loop takes only a number
        forms.append(getattr(functional, estimator.peer_name))
    if kind != "TD(0)":  # which has no loop to vectorise
        forms.append(getattr(functional, f"vec_{estimator.peer_name}"))
    eager: list[Call] = [functools.partial(form, **arguments) for form in forms]

    expected = forms[0](**arguments)
    if kind == "GAE":
        expected, _ = expected  # the advantages, without the value targets
    error = relative_error(ours(), expected[..., 0].numpy().T)
    name = f"{kind} ({worlds}, {steps})"
    if gamma_array:
        name += ", gamma a tensor"
    torch.compiler.reset()
    return Case(name, error, ours, eager, compiled=functools.partial(torch.compile(forms[-1]), **arguments))


def _to_torch(array: np.ndarray) -> torch.Tensor:
    """Convert from our (steps, worlds) to TorchRL's (worlds, steps, 1)."""
    return torch.tensor(array.T[..., None].copy())
