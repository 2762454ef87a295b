"""TorchRL's benchmark suite: returns, losses, replay buffers and environments, ours beside TorchRL's.

A job runs one family of the cases in `bench.rl`. Each case must agree with TorchRL before it is timed.
"""

from collections.abc import Iterator

from bench.measure import Row, import_peer
from bench.rl.case import Case, measure
from bench.workload import Workload


def run(work: Workload, family: str) -> Iterator[Row]:
    """Measure one `family`: "returns", "replay", "environments" or the name of an algorithm."""
    import_peer("torchrl")
    import_peer("torch").set_num_threads(1)
    for case in _cases(family):
        yield measure(case)


def _cases(family: str) -> Iterator[Case]:
    # These modules import the peers, so they are imported only once those are known to be there.
    if family == "returns":
        from bench.rl import returns

        return returns.cases()
    if family == "replay":
        from bench.rl import replay

        return replay.cases()
    if family == "environments":
        import_peer("dm_control")
        from bench.rl import environments

        return environments.cases()
    from bench.rl import losses

    return losses.cases(family)
