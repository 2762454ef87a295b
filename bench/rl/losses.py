"""Each learner's own loss against TorchRL's, from the same weights, data and noise."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import torch
from tensordict import TensorDict
from torch.overrides import TorchFunctionMode

from bench.rl import peer_losses
from bench.rl.case import Case, jitted, relative_error
from bench.rl.networks import ACTIONS, OBSERVATIONS, Tanh, TanhAgent, to_flax
from train.algorithms import OFF_POLICY, ON_POLICY
from train.algorithms.common import Batch, Noise
from train.algorithms.ppo import Sample
from train.config import Config
from train.networks import Nets

_BATCH, _STEPS = 128, 10


class _Draws(TorchFunctionMode):
    """Records torch's random numbers, and hands them to our loss in the same order."""

    def __init__(self) -> None:
        super().__init__()
        self.drawn: list[np.ndarray] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if getattr(func, "__name__", "") in ("normal_", "uniform_", "randn_like", "randperm"):
            self.drawn.append(result.detach().numpy().copy())
        return result

    def normal(self, shape: tuple[int, ...]) -> np.ndarray:
        drawn, size = self.drawn.pop(0), int(np.prod(shape))
        if drawn.size > size:  # REDQ draws for two states at once
            self.drawn.insert(0, drawn.ravel()[size:])
        drawn = drawn.ravel()[:size]
        # CQL's several actions for a state lie side by side in torch.
        return drawn.reshape(shape[1], shape[0], -1).swapaxes(0, 1) if len(shape) == 3 else drawn.reshape(shape)

    uniform = normal

    def permutation(self, count: int) -> np.ndarray:
        return self.drawn.pop(0)


class _FourChoices(Nets):
    choices = np.eye(ACTIONS, dtype=np.float32)


def _networks(algo: str) -> dict[str, str]:
    """Our name for each network, and TorchRL's."""
    special = {"dqn": {"actor": "value"}, "ddpg": {"actor": "actor", "critic": "value"}}
    usual = {"actor": "actor", "critic": "critic" if algo in ON_POLICY else "qvalue"}
    return special.get(algo, usual | ({"value": "value"} if algo == "iql" else {}))


def _tree(algo: str, loss: Any, prefix: str = "", gradients: bool = False) -> dict[str, Any]:
    tree = {
        ours: to_flax(getattr(loss, f"{prefix}{theirs}_network_params"), gradients)
        for ours, theirs in _networks(algo).items()
    }
    if algo == "ddpg":
        tree["critic"] = jax.tree.map(lambda x: x[None], tree["critic"])
    if algo in ("sac", "redq", "cql"):
        tree["log_alpha"] = (loss.log_alpha.grad if gradients else loss.log_alpha).detach().numpy().copy().reshape(())
    return {"params": {"log_std": tree["actor"].pop("log_std")} | tree} if algo in ON_POLICY else tree


@dataclasses.dataclass
class Problem:
    """One loss on both sides. `ours(params, target, batch, noise)` gives the total and the statistics."""

    algo: str
    seed: int = 0
    ours: Any = None

    def __post_init__(self) -> None:
        torch.manual_seed(self.seed)
        rng: Any = np.random.default_rng(self.seed)
        algo, self.loss = self.algo, peer_losses.build(self.algo)
        shape = (_BATCH, _STEPS) if algo in (*ON_POLICY, "iql") else (_BATCH,)
        obs, next_obs = rng.standard_normal((2, *shape, OBSERVATIONS), np.float32)
        reward, advantage, target, shift = rng.standard_normal((4, *shape, 1), np.float32)
        action, done = rng.uniform(-0.99, 0.99, (*shape, ACTIONS)).astype(np.float32), rng.random((*shape, 1)) < 0.2
        action = _FourChoices.choices[action.argmax(-1)] if algo == "dqn" else action
        terminated, log_prob = done & (rng.random(done.shape) < 0.5), shift[..., 0] - 3.5
        later = {"obs": next_obs, "reward": reward, "done": done, "terminated": terminated}
        given = {"obs": obs, "action": action, "next": later}
        rows = functools.partial(jax.tree.map, lambda x: x.reshape(done.size, *x.shape[len(shape) :]))
        weight, self.target = jax.numpy.ones(shape), None
        if algo in ON_POLICY:
            given |= {"advantage": advantage, "value_target": target, "action_log_prob": log_prob}
            self.batch = rows(Sample({"proprio": obs}, action, log_prob, advantage[..., 0], target[..., 0], weight))
            config = Config(clip=peer_losses.CLIP, entropy=peer_losses.ENTROPY * (algo != "reinforce"))
            learner = ON_POLICY[algo](TanhAgent(ACTIONS), config)
            self.ours = lambda params, _, batch, __: learner.loss(params, batch)
        else:
            self.batch = rows(
                Batch({"proprio": obs}, action, reward[..., 0], terminated[..., 0], {"proprio": next_obs}, weight)
            )
            kind, algorithm = _FourChoices if algo == "dqn" else Nets, OFF_POLICY[algo]
            nets = kind(ACTIONS, algorithm.critics, Tanh(0 if algo == "dqn" else 2 * ACTIONS), Tanh(1), Tanh(1))
            self.ours = lambda *arguments: algorithm.total(nets, *arguments, peer_losses.GAMMA)  # type: ignore[call-arg]
            for parameter in self.loss.parameters():  # so that the networks differ from their targets
                parameter.data += 0.02 * torch.randn_like(parameter)
            self.target = _tree(algo, self.loss, "target_")
        self.data, self.params = TensorDict(jax.tree.map(torch.tensor, given), shape), _tree(algo, self.loss)

    def theirs(self, loss: Any, backward: bool) -> Any:
        total: Any = sum(x for name, x in loss(self.data.copy()).items() if name.startswith("loss"))
        if backward:
            self.loss.zero_grad()
            total.backward()
        return total

    def errors(self) -> tuple[float, float]:
        """Of the value, and of the gradient."""
        with _Draws() as draws:
            total = self.theirs(self.loss, True).detach().numpy()
        ours = jax.value_and_grad(lambda params, target, batch: self.ours(params, target, batch, draws)[0])
        value, gradient = jax.jit(ours)(self.params, self.target, self.batch)
        return relative_error(value, total), relative_error(gradient, _tree(self.algo, self.loss, gradients=True))


def cases(algo: str) -> Iterator[Case]:
    problem = Problem(algo)
    (of_value, of_gradient), compiled = problem.errors(), torch.compile(problem.loss)
    arguments = (problem.params, problem.target, problem.batch, jax.random.key(0))

    def forward(params: Any, target: Any, batch: Any, key: jax.Array) -> Any:
        return problem.ours(params, target, batch, Noise(key))

    eager, fast = (torch.no_grad()(functools.partial(problem.theirs, x, False)) for x in (problem.loss, compiled))
    yield Case(f"{algo} loss", of_value, jitted(forward, *arguments), [eager], fast)
    ours = jitted(jax.value_and_grad(forward, has_aux=True), *arguments)
    eager, fast = (functools.partial(problem.theirs, x, True) for x in (problem.loss, compiled))
    yield Case(f"{algo} loss, with backward", max(of_value, of_gradient), ours, [eager], fast)
