"""One side's steps in a fresh process: `python -m bench.ppo.side NAME FILE` saves them as an .npz."""

import importlib
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.ppo import problem

SIDES: dict[str, tuple[str, dict[str, Any]]] = {
    "ours": ("ours", {}),
    "torch": ("with_torch", {}),
    "torch.compile": ("with_torch", {"compiled": True}),
    "tinygrad": ("with_tinygrad", {}),
}


def record(step: Callable[[], float], tensors: Callable[[], dict[str, Any]], steps: int) -> dict[str, np.ndarray]:
    """Each step's loss and seconds, and the tensors after the initial steps and after all."""
    found: dict[str, np.ndarray] = {}
    rows = []
    for done in range(1, steps + 1):
        began = time.perf_counter()
        rows.append((step(), time.perf_counter() - began))
        for when in ["initial"] * (done == problem.INITIAL) + ["final"] * (done == steps):
            found |= {f"{when}/{name}": value for name, value in tensors().items()}
    return found | dict(zip(("losses", "seconds"), np.array(rows).T, strict=True))


if __name__ == "__main__":
    module, options = SIDES[sys.argv[1]]
    functions = importlib.import_module(f"bench.ppo.{module}").build(**options)
    np.savez(sys.argv[2], **record(*functions, problem.INITIAL + problem.WARM_UPS + problem.SAMPLES))  # type: ignore[arg-type, call-arg]
