"""Reinforcement learning from pixels. Its public surface is the command `mjxsim train` and the run folder.

Where things go, from the bottom up:

    networks/     Flax modules: image encoders, actors and critics. A new network goes here.
    algorithms/   Losses and updates, as pure functions, a file for each learner. A new learner goes here.
    config.py     Every flag that decides a run. `defaults.py` fills in those that were not given.
    runs/         The run folder: checkpoints, logs and identity.
    replay/       Replay buffers: storage, samplers and recordings.
    loops/        Rollouts, the on-policy and off-policy training loops, evaluation and video.
    fit.py        Training in a run folder, from its newest checkpoint.
    launch.py     Starting or resuming a run. `cluster.py` joins the processes of a job.
    policy.py     A run's trained policy, for `export.py`, `record.py` and scoring.
    plot.py       Learning curves.
    commands/     Flags and printing.
"""

__all__: list[str] = []
