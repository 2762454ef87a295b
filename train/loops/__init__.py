"""The training loops: each iteration collects a rollout, then updates the learner.

    build.py        From a run's flags to its environment and its loop.
    base.py         `Loop`: the iteration, and what a kind of loop must supply.
    on_policy.py    The loop of PPO and its subclasses.
    off_policy.py   The loop of the learners that have a replay buffer.
    rollout.py      A policy's steps in every world, as one compiled program.
    video.py        A video of the first worlds of a rollout.
    meters.py       Episode statistics and timers; progress.py shows them.
    health.py       Warning of NaNs, and stopping a run that cannot learn.
    programs.py     Compiling ahead of time, in the background; convolutions.py keeps those fast on a CPU.

A new learner needs nothing here: see `train.algorithms`.
"""
