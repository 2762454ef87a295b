"""Process that runs one library's steps: `python -m bench.ppo.side NAME FILE` saves their record as an .npz."""

import importlib
import sys
import time

import numpy as np

from bench.ppo import problem

# "losses" and "seconds" for each step, and weights under names such as "initial/log_std" and "final/log_std".
Record = dict[str, np.ndarray]

_MODULES = {"ours": "ours", "torch": "with_torch", "torch.compile": "with_torch", "tinygrad": "with_tinygrad"}


def record(solver: problem.Solver, steps: int) -> Record:
    """Return each step's loss and seconds, and the weights after the initial steps and after all."""
    snapshots = {}
    losses = []
    seconds = []
    for step in range(1, steps + 1):
        began = time.perf_counter()
        losses.append(solver.step())
        seconds.append(time.perf_counter() - began)
        if step == problem.INITIAL_STEPS:
            snapshots["initial"] = solver.weights()
    snapshots["final"] = solver.weights()
    arrays = {f"{when}/{name}": x for when, weights in snapshots.items() for name, x in weights.items()}
    return arrays | {"losses": np.array(losses), "seconds": np.array(seconds)}


def main(name: str, file: str) -> None:
    module = importlib.import_module(f"bench.ppo.{_MODULES[name]}")  # by name, so that only one library loads
    solver = module.build(compiled=True) if name == "torch.compile" else module.build()
    steps = problem.INITIAL_STEPS + problem.WARM_UP_STEPS + problem.TIMED_STEPS
    np.savez(file, **record(solver, steps))  # type: ignore[arg-type]


if __name__ == "__main__":
    main(name=sys.argv[1], file=sys.argv[2])
