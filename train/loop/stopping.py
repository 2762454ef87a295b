"""Stopping a run that has learned, once fresh episodes without exploration confirm its `stop_at`.

All that it remembers is in the rows of metrics, so a resumed run tries and stops where an unbroken one would.
"""

import math
from collections.abc import Sequence

from train.config import LearnerConfig
from train.loop.base import Loop
from train.loop.episodes import play_in_each
from train.networks import Params
from train.runs.best import recent_score
from train.runs.logs import Row
from train.runs.trials import TRIAL_EPISODES

_PROMISING = 0.6  # of `stop_at`, which the episodes of training must reach first, though they explore
_TRAINING_BETWEEN = 2  # times the steps of a failed trial, before the next
_FIRST_SEED = 2**31  # Scoring has the seeds below this.


def is_trial_due(rows: Sequence[Row], learner: LearnerConfig, episode_steps: int) -> bool:
    """Tell whether the policy after the last row may have learned, and a trial could save more than it costs."""
    score = recent_score(rows)
    step = rows[-1]["step"]
    if not (learner.stop_at and score and score[0] >= _PROMISING * learner.stop_at):
        return False
    is_rested = all(step >= row["step"] + _TRAINING_BETWEEN * row.get("trial/steps", 0) for row in rows)
    return is_rested and learner.steps - step > TRIAL_EPISODES * episode_steps


def trial(loop: Loop, params: Params, iteration: int) -> dict[str, float]:
    """Play fresh episodes, until too many have failed or all are done. Returns entries for a row of metrics."""
    most_failures = TRIAL_EPISODES - math.ceil(loop.config.learner.stop_at * TRIAL_EPISODES)
    episodes = failures = longest = 0
    for episode in play_in_each(loop.rollouts, params, _FIRST_SEED + iteration, range(TRIAL_EPISODES)):
        episodes += 1
        failures += not episode.info["success"]
        longest = max(longest, episode.length)
        if failures > most_failures:
            break
    steps = longest * max(episodes, loop.env.sim.worlds)
    return {"trial/success_rate": 1 - failures / episodes, "trial/episodes": episodes, "trial/steps": steps}
