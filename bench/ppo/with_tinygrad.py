"""PPO step in tinygrad, under its JIT."""

import math

from tinygrad import Context, Tensor, TinyJit, nn

from bench.ppo import problem


def build() -> problem.Solver:
    params = {name: Tensor(value, device="CPU").realize() for name, value in problem.initial_weights().items()}
    states, actions, old_log_probs, advantages, returns = (Tensor(x, device="CPU").realize() for x in problem.data())
    actor = [param for name, param in params.items() if not name.startswith("critic")]
    critic = [param for name, param in params.items() if name.startswith("critic")]
    groups = [actor, critic]
    optimizers = [nn.optim.Adam(group, problem.LEARNING_RATE) for group in groups]

    def network(name: str) -> Tensor:
        x = states
        for layer in range(problem.LAYERS):
            if layer > 0:
                x = x.relu()
            x = x.linear(params[f"{name}.{layer}.weight"].T, params[f"{name}.{layer}.bias"])
        return x

    @TinyJit
    def descend() -> Tensor:
        log_std = params["log_std"].clip(*problem.LOG_STD_RANGE)
        standardized = (actions - network("actor")) / log_std.exp()
        log_probs = (-0.5 * standardized.square() - log_std).sum(1) - math.log(2 * math.pi)
        ratio = (log_probs - old_log_probs).exp()
        surrogate = (ratio * advantages).minimum(ratio.clip(1 - problem.CLIP, 1 + problem.CLIP) * advantages)
        entropy = log_std.sum() + math.log(2 * math.pi * math.e)
        value_loss = (network("critic")[:, 0] - returns).square()
        loss = (value_loss - surrogate).mean() - problem.ENTROPY * entropy

        for optimizer in optimizers:
            optimizer.zero_grad()
        loss.backward()
        loss.realize(*(param.grad for param in params.values()))
        for optimizer, group in zip(optimizers, groups, strict=True):
            _clip_grad_norm(group)
            optimizer.step()
        return loss

    def step() -> float:
        with Context(TRAINING=1):
            return descend().item()

    def weights() -> problem.Weights:
        return {name: param.numpy().copy() for name, param in params.items()}

    return problem.Solver(step, weights)


def _clip_grad_norm(params: list[Tensor]) -> None:
    """Clip gradients by the arithmetic of torch's `clip_grad_norm_`."""
    norm = Tensor.stack(*(param.grad.square().sum() for param in params)).sum().sqrt()
    scale = (problem.MAX_GRAD_NORM / (norm + 1e-6)).minimum(1).realize()
    for param in params:
        param.grad = param.grad * scale
