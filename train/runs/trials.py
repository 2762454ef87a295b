"""What a run's rows of metrics say of its trials for `--stop-at`. `train.loop.stopping` plays them."""

from collections.abc import Sequence

from train.config import LearnerConfig
from train.runs.logs import Row

TRIAL_EPISODES = 128  # that confirm the rate


def has_learned(rows: Sequence[Row], learner: LearnerConfig) -> bool:
    """Tell whether the trial in the last row confirmed the rate."""
    last = rows[-1] if rows else {}
    return last.get("trial/episodes") == TRIAL_EPISODES and 0 < learner.stop_at <= last["trial/success_rate"]
