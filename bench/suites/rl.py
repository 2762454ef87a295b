"""TorchRL's benchmark suite, a family of rows to a process."""

import importlib
from collections.abc import Iterator

from bench.measure import Row, peer
from bench.rl.case import measure
from bench.workload import Workload


def run(work: Workload, family: str) -> Iterator[Row]:
    peer("torchrl")
    peer("torch").set_num_threads(1)
    if family == "environments":
        peer("dm_control")
    if family in ("returns", "replay", "environments"):
        yield from map(measure, importlib.import_module(f"bench.rl.{family}").cases())
    else:
        yield from map(measure, importlib.import_module("bench.rl.losses").cases(family))
