"""TorchRL's loss modules, set up as our algorithms are: with squared errors, and our constants."""

import torch
from tensordict.nn import InteractionType, TensorDictModule
from torchrl import objectives
from torchrl.data import Bounded, OneHot
from torchrl.modules import IndependentNormal, ProbabilisticActor, QValueActor, TanhNormal

from bench.rl.networks import ACTIONS, TorchTanhMLP
from train.algorithms import ON_POLICY, cql, iql, redq, td3

GAMMA = 0.99
CLIP = 0.2
ENTROPY = 0.01
_TEMPERATURE = 0.7  # not 1, so that a term that lacks it shows


def build(algo: str) -> objectives.LossModule:
    """Build an algorithm's loss module, with random weights."""
    gaussian_actor = _stochastic_actor(TorchTanhMLP(ACTIONS, output="gaussian"), IndependentNormal)
    squashed_actor = _stochastic_actor(TorchTanhMLP(2 * ACTIONS, output="squashed"), TanhNormal)
    deterministic_actor = TensorDictModule(TorchTanhMLP(2 * ACTIONS, output="tanh"), ["obs"], ["action"])
    value = TensorDictModule(TorchTanhMLP(1), ["obs"], ["state_value"])
    q_value = TensorDictModule(TorchTanhMLP(1, takes_action=True), ["obs", "action"], ["state_action_value"])
    bounded = {"action_spec": Bounded(-1, 1, (ACTIONS,)), "loss_function": "l2"}
    makers = {
        "ppo": lambda: objectives.ClipPPOLoss(
            gaussian_actor,
            value,
            clip_epsilon=CLIP,
            entropy_coeff=ENTROPY,
            loss_critic_type="l2",
            log_explained_variance=False,
        ),
        "a2c": lambda: objectives.A2CLoss(gaussian_actor, value, entropy_coeff=ENTROPY, loss_critic_type="l2"),
        "reinforce": lambda: objectives.ReinforceLoss(gaussian_actor, value, loss_critic_type="l2"),
        "dqn": lambda: objectives.DQNLoss(
            QValueActor(TorchTanhMLP(0), in_keys=["obs"], spec=OneHot(ACTIONS)), action_space="one-hot"
        ),
        "ddpg": lambda: objectives.DDPGLoss(deterministic_actor, q_value),
        "td3": lambda: objectives.TD3Loss(
            deterministic_actor, q_value, policy_noise=td3.POLICY_NOISE, noise_clip=td3.NOISE_CLIP, **bounded
        ),
        "sac": lambda: objectives.SACLoss(squashed_actor, q_value, alpha_init=_TEMPERATURE, **bounded),
        "redq": lambda: objectives.REDQLoss(
            squashed_actor,
            q_value,
            num_qvalue_nets=redq.CRITICS,
            sub_sample_len=redq.SAMPLED,
            alpha_init=_TEMPERATURE,
            **bounded,
        ),
        "cql": lambda: objectives.CQLLoss(
            squashed_actor, q_value, num_random=cql.TRIED, alpha_init=_TEMPERATURE, **bounded
        ),
        "iql": lambda: objectives.IQLLoss(
            squashed_actor, q_value, value, loss_function="l2", temperature=iql.TEMPERATURE, expectile=iql.EXPECTILE
        ),
    }
    loss = makers[algo]()
    if algo not in ON_POLICY:
        loss.make_value_estimator(objectives.ValueEstimators.TD0, gamma=GAMMA)
        objectives.SoftUpdate(loss, eps=0.99)  # or it warns that nothing moves its targets
    return loss


def _stochastic_actor(
    network: TorchTanhMLP, distribution: type[torch.distributions.Distribution]
) -> ProbabilisticActor:
    return ProbabilisticActor(
        TensorDictModule(network, ["obs"], ["loc", "scale"]),
        ["loc", "scale"],
        distribution_class=distribution,
        default_interaction_type=InteractionType.RANDOM,
        return_log_prob=True,
    )
