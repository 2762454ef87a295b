"""Learners, a file each, as pure functions of parameters and data.

To add an on-policy learner, subclass `ppo.PPO` and override `loss` or `advantage`, as a2c.py and reinforce.py do. To
add an off-policy one, write a loss and wrap it in a `common.Algorithm`, as ddpg.py does. Then name it in a table below,
which makes it a value of `--algo`. Flags of its own are fields of `LearnerConfig` (train/config.py), which an
off-policy loss gets by naming them in `Algorithm.flags`, as sac.py does. Defaults go in train/defaults.py.

Two tests run every row of the tables, and need an entry for a new one: `FLOORS` in tests/train/loop/test_learners.py,
and TorchRL's loss to compare it with, in bench/rl/peer_losses.py.

The learners share three files:

    common.py      Off-policy parts: the batch, the TD target, the squashed Gaussian and exploration.
    returns.py     Returns and advantages.
    gradients.py   The learner's state, and gradients over chunks of a batch and over devices.
"""

from train.algorithms import a2c, cql, ddpg, dqn, iql, ppo, redq, reinforce, sac, td3

ON_POLICY = {"ppo": ppo.PPO, "a2c": a2c.A2C, "reinforce": reinforce.Reinforce}
OFF_POLICY = {
    "dqn": dqn.DQN,
    "ddpg": ddpg.DDPG,
    "td3": td3.TD3,
    "sac": sac.SAC,
    "redq": redq.REDQ,
    "cql": cql.CQL,
    "iql": iql.IQL,
}
