"""PPO step in torch, eager or under `torch.compile`."""

import math

import torch

from bench.ppo import problem


def build(compiled: bool = False) -> problem.Solver:
    torch.set_num_threads(1)
    params = {name: torch.tensor(value, requires_grad=True) for name, value in problem.initial_weights().items()}
    states, actions, old_log_probs, advantages, returns = map(torch.tensor, problem.data())
    actor = [param for name, param in params.items() if not name.startswith("critic")]
    critic = [param for name, param in params.items() if name.startswith("critic")]
    groups = [actor, critic]
    optimizers = [torch.optim.Adam(group, problem.LEARNING_RATE, fused=True) for group in groups]

    def network(name: str) -> torch.Tensor:
        x = states
        for layer in range(problem.LAYERS):
            if layer > 0:
                x = x.relu_()
            x = torch.nn.functional.linear(x, params[f"{name}.{layer}.weight"], params[f"{name}.{layer}.bias"])
        return x

    def ppo_loss() -> torch.Tensor:
        log_std = params["log_std"].clamp(*problem.LOG_STD_RANGE)
        standardized = (actions - network("actor")) / log_std.exp()
        log_probs = (-0.5 * standardized**2 - log_std).sum(1) - math.log(2 * math.pi)
        ratio = (log_probs - old_log_probs).exp()
        surrogate = torch.minimum(ratio * advantages, ratio.clamp(1 - problem.CLIP, 1 + problem.CLIP) * advantages)
        entropy = log_std.sum() + math.log(2 * math.pi * math.e)
        value_loss = (network("critic")[:, 0] - returns) ** 2
        return (value_loss - surrogate).mean() - problem.ENTROPY * entropy

    compute_loss = torch.compile(ppo_loss) if compiled else ppo_loss

    def step() -> float:
        loss = compute_loss()
        loss.backward()
        for optimizer, group in zip(optimizers, groups, strict=True):
            torch.nn.utils.clip_grad_norm_(group, problem.MAX_GRAD_NORM)
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()

    def weights() -> problem.Weights:
        return {name: param.detach().numpy().copy() for name, param in params.items()}

    return problem.Solver(step, weights)
