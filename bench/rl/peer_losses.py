"""TorchRL's loss modules, set up as our learners are: squared errors, and our constants."""

from typing import Any

from tensordict.nn import InteractionType, TensorDictModule
from torchrl import objectives
from torchrl.data import Bounded, OneHot
from torchrl.modules import IndependentNormal, ProbabilisticActor, QValueActor, TanhNormal

from bench.rl.networks import ACTIONS, TorchTanh
from train.algorithms import cql, iql, redq, td3

GAMMA, CLIP, ENTROPY = 0.99, 0.2, 0.01


def _module(outputs: int, out: list[str], takes_action: bool = False, ending: str = "") -> Any:
    return TensorDictModule(TorchTanh(outputs, takes_action, ending), ["obs", *["action"] * takes_action], out)


def _stochastic(outputs: int, ending: str, distribution: Any) -> Any:
    options = {"distribution_class": distribution, "default_interaction_type": InteractionType.RANDOM}
    return ProbabilisticActor(
        _module(outputs, ["loc", "scale"], ending=ending), ["loc", "scale"], return_log_prob=True, **options
    )


def build(algo: str) -> Any:
    gaussian, squashed = (
        _stochastic(ACTIONS, "gaussian", IndependentNormal),
        _stochastic(2 * ACTIONS, "squashed", TanhNormal),
    )
    plain, value = _module(2 * ACTIONS, ["action"], ending="tanh"), _module(1, ["state_value"])
    q, on_policy = _module(1, ["state_action_value"], takes_action=True), {"loss_critic_type": "l2"}
    bounded: dict[str, Any] = {"action_spec": Bounded(-1, 1, (ACTIONS,)), "loss_function": "l2"}
    makers = {
        "ppo": lambda: objectives.ClipPPOLoss(
            gaussian, value, clip_epsilon=CLIP, log_explained_variance=False, entropy_coeff=ENTROPY, **on_policy
        ),
        "a2c": lambda: objectives.A2CLoss(gaussian, value, entropy_coeff=ENTROPY, **on_policy),
        "reinforce": lambda: objectives.ReinforceLoss(gaussian, value, **on_policy),
        "dqn": lambda: objectives.DQNLoss(
            QValueActor(TorchTanh(0), in_keys=["obs"], spec=OneHot(ACTIONS)), action_space="one-hot"
        ),
        "ddpg": lambda: objectives.DDPGLoss(plain, q),
        "td3": lambda: objectives.TD3Loss(plain, q, policy_noise=td3.BLUR, noise_clip=td3.MOST_BLUR, **bounded),
        "sac": lambda: objectives.SACLoss(squashed, q, alpha_init=0.7, **bounded),
        "redq": lambda: objectives.REDQLoss(
            squashed, q, num_qvalue_nets=redq.CRITICS, sub_sample_len=redq.SAMPLED, alpha_init=0.7, **bounded
        ),
        "cql": lambda: objectives.CQLLoss(squashed, q, num_random=cql.TRIED, alpha_init=0.7, **bounded),
        "iql": lambda: objectives.IQLLoss(
            squashed, q, value, loss_function="l2", temperature=iql.TEMPERATURE, expectile=iql.EXPECTILE
        ),
    }
    loss = makers[algo]()
    if algo not in ("ppo", "a2c", "reinforce"):
        loss.make_value_estimator(objectives.ValueEstimators.TD0, gamma=GAMMA)
        objectives.SoftUpdate(loss, eps=0.99)  # or it warns that nothing moves its targets
    return loss
