"""On-policy diagnostics: the mean of what the trainer logs over the first iterations of `reach`.

With `true_on_policy` it is a gate: the learner must give each action exactly the log-probability that the rollout did.
"""

from collections.abc import Iterator

import numpy as np

from bench.measure import SAMPLES, Row, status, timing
from bench.workload import Workload
from train.defaults import configure
from train.loop.build import prepare
from train.loop.metrics import Timers

_LOG_PROB_GAP = "train/train_rollout_logprob_abs_diff"


def run(work: Workload, seed: int = 0, true_on_policy: bool = True) -> Iterator[Row]:
    config = configure(dict(task="reach", scene=work.source, seed=seed, true_on_policy=true_on_policy))
    loop = prepare(config, time_phases=True)
    timers = Timers()
    progress = loop.start()
    log = []
    for iteration in range(SAMPLES + 1):
        progress, metrics = loop.iterate(progress, iteration, timers)
        log.append(metrics)

    warm = log[1:]  # the first iteration compiles
    row: Row = {"config": {"seed": seed, "true_on_policy": true_on_policy}}
    for name in dict.fromkeys(name for metrics in warm for name in metrics if name != "step"):
        row[name] = float(np.mean([metrics[name] for metrics in warm if name in metrics]))
    steps = config.learner.worlds * config.learner.rollout
    row["iteration"] = timing([steps / metrics["perf/steps_per_second"] for metrics in warm], steps)
    row["log"] = log
    if true_on_policy:
        row["status"] = status(all(metrics[_LOG_PROB_GAP] == 0 for metrics in log))
    yield row
