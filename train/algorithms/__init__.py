"""Learners, a file each, as pure functions of parameters and data.

To add an on-policy learner, subclass `ppo.PPO` and override `loss` or `advantage`, as a2c.py and reinforce.py do. To
add an off-policy one, write a loss and wrap it in a `common.Algorithm`, as ddpg.py does. Then name it in a table below,
which makes it a value of `--algo`. Flags of its own go in train/config.py, and defaults in train/defaults.py.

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
