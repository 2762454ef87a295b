"""Loss cases: each algorithm's loss and gradient against TorchRL's, from the same weights, data and noise."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jaxtyping import PyTree
from tensordict import TensorDict
from torch.overrides import TorchFunctionMode
from torchrl.objectives import LossModule

from bench.rl import peer_losses
from bench.rl.case import Call, Case, jitted, relative_error
from bench.rl.networks import ACTIONS, OBSERVATIONS, TanhAgent, TanhMLP, to_flax
from train.algorithms import OFF_POLICY, ON_POLICY
from train.algorithms.common import Batch, Noise
from train.algorithms.ppo import Sample
from train.config import LearnerConfig
from train.networks import Nets

_BATCH = 128
_STEPS = 10  # of the losses that TorchRL benchmarks on trajectories
_TORCH_RANDOM_FUNCTIONS = ("normal_", "uniform_", "randn_like", "randperm")
_WITH_TEMPERATURE = ("sac", "redq", "cql")

# (params, target params, batch, noise) -> (total, statistics)
Loss = Callable[..., tuple[jax.Array, PyTree]]


def cases(algo: str) -> Iterator[Case]:
    """Yield the loss alone, and then with its gradient."""
    problem = Problem(algo)
    value_error, gradient_error = problem.errors()
    compiled_loss = torch.compile(problem.peer_loss)
    arguments = (problem.params, problem.target, problem.batch, jax.random.key(0))

    def forward(params: PyTree, target: PyTree, batch: Sample | Batch, key: jax.Array) -> tuple[jax.Array, PyTree]:
        return problem.our_loss(params, target, batch, Noise(key))

    def peer_forward(loss: LossModule) -> Call:
        return torch.no_grad()(functools.partial(problem.peer_total, loss, backward=False))

    def peer_backward(loss: LossModule) -> Call:
        return functools.partial(problem.peer_total, loss, backward=True)

    yield Case(
        f"{algo} loss",
        value_error,
        ours=jitted(forward, *arguments),
        eager=[peer_forward(problem.peer_loss)],
        compiled=peer_forward(compiled_loss),
    )
    yield Case(
        f"{algo} loss, with backward",
        max(value_error, gradient_error),
        ours=jitted(jax.value_and_grad(forward, has_aux=True), *arguments),
        eager=[peer_backward(problem.peer_loss)],
        compiled=peer_backward(compiled_loss),
    )


class Problem:
    """One algorithm's loss on both sides, with the same weights and data.

    Attributes:
        algo: The algorithm's name.
        peer_loss: TorchRL's loss module.
        peer_batch: The data, as TorchRL takes it.
        our_loss: Our loss.
        batch: The data, as our loss takes it.
        params: The weights of `peer_loss`, as our loss takes them.
        target: Likewise its target networks' weights, or None for an on-policy algorithm.
    """

    def __init__(self, algo: str, seed: int = 0) -> None:
        torch.manual_seed(seed)
        self.algo = algo
        self.peer_loss = peer_losses.build(algo)
        transitions = _random_transitions(algo, np.random.default_rng(seed))
        self.peer_batch = _peer_batch(algo, transitions)
        self.batch = _our_batch(algo, transitions)
        if algo in ON_POLICY:
            self.our_loss = _on_policy_loss(algo)
            self.target = None
        else:
            self.our_loss = _off_policy_loss(algo)
            for parameter in self.peer_loss.parameters():  # so that the networks differ from their targets
                parameter.data += 0.02 * torch.randn_like(parameter)
            self.target = self._peer_params(prefix="target_")
        self.params = self._peer_params()

    def peer_total(self, loss: LossModule, backward: bool) -> torch.Tensor:
        """Return the sum of the terms of `loss`, which is `peer_loss` or a compiled form of it."""
        terms = loss(self.peer_batch.copy())
        total: torch.Tensor = sum(term for name, term in terms.items() if name.startswith("loss"))
        if backward:
            self.peer_loss.zero_grad()
            total.backward()
        return total

    def errors(self) -> tuple[float, float]:
        """Measure the relative error of our loss, and that of its gradient."""
        with _RecordedNoise() as noise:
            peer_value = self.peer_total(self.peer_loss, backward=True).detach().numpy()

        def total(params: PyTree, target: PyTree, batch: Sample | Batch) -> jax.Array:
            return self.our_loss(params, target, batch, noise)[0]

        value, gradient = jax.jit(jax.value_and_grad(total))(self.params, self.target, self.batch)
        return relative_error(value, peer_value), relative_error(gradient, self._peer_params(gradients=True))

    def _peer_params(self, prefix: str = "", gradients: bool = False) -> PyTree:
        """Return TorchRL's weights, or their gradients, in the tree that our loss takes."""
        tree: PyTree = {
            ours: to_flax(getattr(self.peer_loss, f"{prefix}{theirs}_network_params"), gradients)
            for ours, theirs in _network_names(self.algo).items()
        }
        if self.algo == "ddpg":  # ours is an ensemble of one
            tree["critic"] = jax.tree.map(lambda x: x[None], tree["critic"])
        if self.algo in _WITH_TEMPERATURE:
            log_alpha = self.peer_loss.log_alpha.grad if gradients else self.peer_loss.log_alpha
            tree["log_alpha"] = log_alpha.detach().numpy().copy().reshape(())
        if self.algo in ON_POLICY:
            tree["log_std"] = tree["actor"].pop("log_std")
            return {"params": tree}
        return tree


class _RecordedNoise(TorchFunctionMode):
    """Context that records torch's random numbers, and then stands in for `Noise` to replay them in order."""

    def __init__(self) -> None:
        super().__init__()
        self._draws: list[np.ndarray] = []

    def __torch_function__(
        self,
        func: Callable[..., torch.Tensor],
        types: Sequence[type],
        args: Sequence[object] = (),
        kwargs: dict[str, object] | None = None,
    ) -> torch.Tensor:
        result = func(*args, **(kwargs or {}))
        if getattr(func, "__name__", "") in _TORCH_RANDOM_FUNCTIONS:
            self._draws.append(result.detach().numpy().copy())
        return result

    def normal(self, shape: tuple[int, ...]) -> np.ndarray:
        size = int(np.prod(shape))
        draw = self._draws.pop(0).ravel()
        if draw.size > size:  # TorchRL's REDQ draws for two states at once
            self._draws.insert(0, draw[size:])
            draw = draw[:size]
        if len(shape) == 3:  # in TorchRL's CQL, a state's several actions lie side by side
            actions, states, _ = shape
            return draw.reshape(states, actions, -1).swapaxes(0, 1)
        return draw.reshape(shape)

    uniform = normal

    def permutation(self, count: int) -> np.ndarray:
        return self._draws.pop(0)


class _DiscreteNets(Nets):
    """DQN's networks, with one-hot actions."""

    choices = np.eye(ACTIONS, dtype=np.float32)


class _Transitions(NamedTuple):
    """Random data. Every array begins with the same axes, (batch,) or (batch, steps)."""

    obs: np.ndarray
    next_obs: np.ndarray
    action: np.ndarray
    log_prob: np.ndarray
    reward: np.ndarray
    advantage: np.ndarray
    value_target: np.ndarray
    done: np.ndarray
    terminated: np.ndarray


def _random_transitions(algo: str, rng: np.random.Generator) -> _Transitions:
    shape = (_BATCH, _STEPS) if algo in (*ON_POLICY, "iql") else (_BATCH,)
    obs, next_obs = rng.standard_normal((2, *shape, OBSERVATIONS), np.float32)
    reward, advantage, value_target, log_prob_noise = rng.standard_normal((4, *shape), np.float32)
    action = rng.uniform(-0.99, 0.99, (*shape, ACTIONS)).astype(np.float32)
    if algo == "dqn":
        action = _DiscreteNets.choices[action.argmax(-1)]
    done = rng.random(shape) < 0.2
    return _Transitions(
        obs=obs,
        next_obs=next_obs,
        action=action,
        log_prob=log_prob_noise - 3.5,  # near the new policy's, so that PPO clips some ratios and not others
        reward=reward,
        advantage=advantage,
        value_target=value_target,
        done=done,
        terminated=done & (rng.random(shape) < 0.5),
    )


def _peer_batch(algo: str, data: _Transitions) -> TensorDict:
    arrays = {
        "obs": data.obs,
        "action": data.action,
        "next": {
            "obs": data.next_obs,
            "reward": data.reward[..., None],
            "done": data.done[..., None],
            "terminated": data.terminated[..., None],
        },
    }
    if algo in ON_POLICY:
        arrays["advantage"] = data.advantage[..., None]
        arrays["value_target"] = data.value_target[..., None]
        arrays["action_log_prob"] = data.log_prob
    return TensorDict(jax.tree.map(torch.tensor, arrays), data.done.shape)


def _our_batch(algo: str, data: _Transitions) -> Sample | Batch:
    rows = data.done.size
    flat = jax.tree.map(lambda x: x.reshape(rows, *x.shape[data.done.ndim :]), data)
    if algo in ON_POLICY:
        return Sample(
            obs={"proprio": flat.obs},
            action=flat.action,
            log_prob=flat.log_prob,
            advantage=flat.advantage,
            target=flat.value_target,
            weight=jnp.ones(rows),
        )
    return Batch(
        obs={"proprio": flat.obs},
        action=flat.action,
        reward=flat.reward,
        terminated=flat.terminated,
        next_obs={"proprio": flat.next_obs},
        weight=jnp.ones(rows),
    )


def _on_policy_loss(algo: str) -> Loss:
    entropy = 0.0 if algo == "reinforce" else peer_losses.ENTROPY  # TorchRL's REINFORCE has no entropy bonus
    learner = ON_POLICY[algo](TanhAgent(ACTIONS), LearnerConfig(clip=peer_losses.CLIP, entropy=entropy))
    return lambda params, target, batch, noise: learner.loss(params, batch)


def _off_policy_loss(algo: str) -> Loss:
    algorithm = OFF_POLICY[algo]
    nets: Nets
    if algo == "dqn":
        nets = _DiscreteNets(ACTIONS, algorithm.critics, TanhMLP(0), TanhMLP(1), TanhMLP(1))
    else:
        nets = Nets(ACTIONS, algorithm.critics, TanhMLP(2 * ACTIONS), TanhMLP(1), TanhMLP(1))
    return lambda params, target, batch, noise: algorithm.total(nets, params, target, batch, noise, peer_losses.GAMMA)


def _network_names(algo: str) -> dict[str, str]:
    """List TorchRL's name for each of our networks."""
    if algo in ON_POLICY:
        return {"actor": "actor", "critic": "critic"}
    if algo == "dqn":
        return {"actor": "value"}
    if algo == "ddpg":
        return {"actor": "actor", "critic": "value"}
    if algo == "iql":
        return {"actor": "actor", "critic": "qvalue", "value": "value"}
    return {"actor": "actor", "critic": "qvalue"}
