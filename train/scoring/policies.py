"""Other people's policies. A Python function or a server plays one episode at a time, and an export many."""

import collections
import contextlib
import hashlib
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import mjxsim
from render.common import devices
from render.common.errors import UserError, require_extra
from render.common.user_code import find_callable, names_code
from train.loop.rollout import Choice, Exploration, Worlds
from train.runs.identity import source_digest

Function = Callable[[dict[str, Any]], object]
"""From one observation to an action, a chunk of them, or a dict whose "actions" is either."""

_PROMPT = "prompt"
_FAR_OUTSIDE = 2  # an action that is no mere overshoot of 1


class Opened(NamedTuple):
    """Policy that is ready to be asked.

    Attributes:
        function: The policy.
        digest: A hash of its code or weights, so that `--resume` refuses others. None where nothing tells.
        about: An export's policy.json, which gives the defaults of the task and the scene.
        is_export: Whether each copy of `function` can play an episode of its own.
    """

    function: Function
    digest: str | None = None
    about: Mapping[str, Any] = MappingProxyType({})
    is_export: bool = False


@contextlib.contextmanager
def open_policy(policy: Function | str | os.PathLike[str], timeout: float) -> Iterator[Opened]:
    """Open a function, or whatever the value of `--policy` stands for."""
    if callable(policy):
        yield Opened(policy, about=getattr(policy, "about", {}))  # It may be a `serve.Export`.
        return
    if not isinstance(policy, str | os.PathLike):
        raise UserError(f"a policy is a function from an observation to an action; wrap the {type(policy).__name__}")
    name = os.fspath(policy)
    is_server = name.startswith(("ws://", "wss://"))
    if names_code(name):
        yield Opened(find_callable(name, "policy"), source_digest(Path(name.rpartition(":")[0])))
    elif not is_server and not Path(name).is_dir():
        raise UserError(f"--policy {name}: give ws://HOST:PORT, file.py:function, or the folder of an export or a run")
    else:
        require_extra("serve", "this policy", "msgpack", "onnxruntime", "websockets")
        from train.scoring.client import Client
        from train.serve import Export, Refused

        try:
            if is_server:
                with contextlib.closing(Client(name, timeout)) as client:
                    yield Opened(client, about=client.about)
            else:
                export = Export(Path(name))
                digest = hashlib.sha256(Path(name, "policy.onnx").read_bytes()).hexdigest()
                yield Opened(export, digest, export.about, is_export=True)
        except Refused as error:
            raise UserError(f"--policy {name}: {error}") from None


class Player:
    """Collector for a rollout, which asks each world's function for a chunk of actions whenever the last is used up.

    Args:
        functions: The policy of each world. Its `reset()`, if it has one, is called before each episode.
        entries: Those of the observation that it is given.
        action_size: The task's.
        prompt: Given with every observation.
        rename: The policy's names for entries of the observation, by ours.
        horizon: How many actions of each chunk are taken, or None for all.
    """

    needs_final_obs = False

    def __init__(
        self,
        functions: Sequence[Function],
        entries: Sequence[str],
        action_size: int,
        prompt: str,
        rename: Mapping[str, str],
        horizon: int | None,
    ) -> None:
        ours = [*entries, _PROMPT]
        for name in rename.keys() - set(ours):
            raise UserError(f"--rename {name}: the observation has {', '.join(ours)}")
        self._names = {name: rename.get(name, name) for name in ours}
        if len(set(self._names.values())) < len(ours):
            raise UserError("--rename gives two entries of the observation one name")
        self._functions = functions
        self._entries = entries
        self._prompt = prompt
        self._horizon = horizon
        self._action_size = action_size
        self._plans: list[collections.deque[np.ndarray]] = [collections.deque() for _ in functions]

    def start_carry(self, worlds: int) -> None:
        return None

    def experience(self, env: mjxsim.Env, params: None, before: Worlds, choice: Choice, step: mjxsim.Step) -> None:
        return None

    def choose(self, params: None, worlds: Worlds, key: jax.Array, exploration: Exploration) -> Choice:
        steps, obs = jax.device_get((worlds.state.steps, {name: worlds.obs[name] for name in self._entries}))
        for world, (function, planned) in enumerate(zip(self._functions, self._plans, strict=True)):
            if steps[world] == 0:
                planned.clear()
                getattr(function, "reset", lambda: None)()
            if not planned:
                planned.extend(self._ask(function, {name: np.array(obs[name][world]) for name in self._entries}))
        return Choice(devices.place(jnp.asarray(np.stack([plan.popleft() for plan in self._plans])), len(steps)))

    def _ask(self, function: Function, entries: dict[str, np.ndarray]) -> np.ndarray:
        message = {self._names[name]: entry for name, entry in (entries | {_PROMPT: self._prompt}).items()}
        try:
            answer = function(message)
        except KeyError as error:
            if error.args == (_PROMPT,) and _PROMPT in message:
                raise UserError('the policy has no use for the entry "prompt"; take it out of the dict') from error
            raise
        actions = self._chunk(answer)[: self._horizon]
        if np.abs(actions).max() > _FAR_OUTSIDE:
            warnings.warn("the policy's actions go far outside -1 to 1, and are clipped to it", stacklevel=1)
        return actions

    def _chunk(self, answer: Any) -> np.ndarray:
        """Return (steps, action_size)."""
        if isinstance(answer, Mapping):
            if "actions" not in answer:
                raise UserError(f'the policy\'s answer has no "actions", only {list(answer)}')
            answer = answer["actions"]
        if hasattr(answer, "detach"):  # a tensor, told without importing torch
            answer = answer.detach().float().cpu().numpy()
        try:
            actions = np.array(answer, np.float32)
        except (TypeError, ValueError):
            raise UserError(f"the policy's actions must be an array, not a {type(answer).__name__}") from None
        size = self._action_size
        if actions.ndim not in (1, 2) or actions.shape[-1] != size or actions.size == 0:
            raise UserError(
                f"the policy's actions have the shape {actions.shape}; this task takes ({size},) or (N, {size})"
            )
        if not np.isfinite(actions).all():
            raise UserError("the policy's actions hold NaN or infinity")
        return actions.reshape(-1, size)
