"""Returns and advantages. TorchRL has a loop and a vectorised form of most; the vectorised one is also compiled."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torchrl.objectives.value import functional as theirs

from bench.rl.case import Case, jitted, relative_error
from train.algorithms import returns

_LAMBDA = 0.95
_FORMS = {
    "GAE": (lambda r, v, g: returns.gae(r, v, g, _LAMBDA), "generalized_advantage_estimate"),
    "TD(0)": (lambda r, _, g: returns.td0(r, g), "td0_return_estimate"),
    "TD(1)": (lambda r, _, g: returns.td1(r, g), "td1_return_estimate"),
    "TD(lambda)": (lambda r, _, g: returns.td_lambda(r, g, _LAMBDA), "td_lambda_return_estimate"),
}


def case(kind: str, worlds: int, steps: int, gamma: float, gamma_array: bool = False) -> Case:
    rng, (ours, name) = np.random.default_rng(0), _FORMS[kind]
    reward, value, next_value = rng.standard_normal((3, steps, worlds), np.float32)
    done = rng.random((steps, worlds)) < 0.1
    terminated, discount = done & (rng.random(done.shape) < 0.5), np.full_like(reward, gamma) if gamma_array else gamma
    arrays = {
        "reward": reward,
        "next_state_value": next_value,
        "done": done,
        "terminated": terminated,
        "gamma": discount,
    }
    arrays |= {"state_value": value} if kind == "GAE" else {}
    given: dict[str, Any] = {k: torch.tensor(x.T[..., None].copy()) if np.ndim(x) else x for k, x in arrays.items()}
    given |= {"lmbda": _LAMBDA} if kind in ("GAE", "TD(lambda)") else {}
    names = [name] * (not gamma_array) + [f"vec_{name}"] * (kind != "TD(0)")
    forms = [getattr(theirs, name) for name in names]
    eager = [functools.partial(form, **given) for form in forms]
    call = jitted(ours, returns.Rewards(reward, next_value, terminated, done & ~terminated), value, discount)
    expected = (eager[0]()[0] if kind == "GAE" else eager[0]())[..., 0].numpy().T
    label = f"{kind} ({worlds}, {steps})" + ", gamma a tensor" * gamma_array
    torch.compiler.reset()
    return Case(
        label, relative_error(call(), expected), call, list(eager), functools.partial(torch.compile(forms[-1]), **given)
    )


def cases() -> Iterator[Case]:
    yield from (case(kind, 300, 500, 0.95) for kind in _FORMS)
    yield from (case("GAE", worlds, 512, 0.99, array) for worlds in (1, 32) for array in (False, True))
