"""The learners, a file each. The on-policy ones are PPO and its subclasses; the rest learn from replay."""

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
