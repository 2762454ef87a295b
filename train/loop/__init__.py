"""Training loop: each iteration collects a rollout, then updates the learner. `train/fit.py` drives it.

    build.py             From a run's flags to its loop.
    base.py              `Loop`: the iteration, and what a kind of loop must supply.
    on_policy.py         The loop of PPO and its subclasses.
    off_policy.py        The loop of the learners that have a replay buffer.
    rollout.py           A policy's steps in every world, as one compiled program.
    episodes.py          Rollouts cut into numbered episodes, for scoring, videos and recording.
    video.py             Videos of episodes, which episode_renderer.py poses.
    metrics.py           Episode statistics and timers.
    health.py            Warning of NaNs, and stopping a run that cannot learn.
    checkpointing.py     Saving and restoring progress; warm_start.py has the weights that a new run begins with.
    programs.py          Compiling ahead of time, in the background.

A new learner needs nothing here: see `train.algorithms`.
"""
