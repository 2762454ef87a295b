"""On-policy diagnostics: what the trainer logs over the first iterations of `reach`."""

from collections.abc import Iterator

import numpy as np

from bench.measure import SAMPLES, Row, status, timing
from bench.workload import Workload
from train.defaults import configure
from train.loops.build import prepare
from train.loops.meters import Timers

_GAP = "train/train_rollout_logprob_abs_diff"


def run(work: Workload, seed: int = 0, true_on_policy: bool = True) -> Iterator[Row]:
    config = configure(dict(task="reach", scene=work.source, seed=seed, true_on_policy=true_on_policy))
    loop, timers, log = prepare(config, time_phases=True)[1], Timers(), []
    progress = loop.start()
    for iteration in range(SAMPLES + 1):
        progress, logged = loop.iterate(progress, iteration, timers)
        log.append(logged)
    warm, count = log[1:], config.worlds * config.rollout
    names = dict.fromkeys(name for logged in warm for name in logged if name != "step")
    row: Row = {name: float(np.mean([logged[name] for logged in warm if name in logged])) for name in names}
    row |= {"iteration": timing([count / logged["perf/steps_per_second"] for logged in warm], count), "log": log}
    if true_on_policy:
        row["status"] = status(not any(logged[_GAP] for logged in log))
    yield {"config": {"seed": seed, "true_on_policy": true_on_policy}} | row
