"""Reinforcement learning from pixels. Only the names in `__all__` are public.

What users call:

    fit.py         Training, from top to bottom. `opening.py` opens its run, and `cluster.py` joins its processes.
    run.py         A stored run; `policy.py` is its trained policy.
    config.py      Every flag that decides a run, in groups. `defaults.py` fills in those that were not given.
    world.py       From a task, its options, a scene and an engine to an Env.

Learning:

    algorithms/    Losses and updates, as pure functions, a file for each learner. A new learner goes here.
    networks/      Flax modules: encoders, memory, actors and critics. A new network goes here.
    replay/        Replay buffers: storage, samplers and recordings.
    loop/          The rollout, and the on-policy and off-policy iterations.
    runs/          What a run stores, and migrations.

What is done with a policy:

    scoring/       Scoring any policy. A new kind of policy goes here.
    datasets/      Recording episodes, and drawing them again. A new format goes here.
    export/        ONNX. `serve.py` serves an export, and imports nothing else of ours.
    robots/        Running an export on a real arm, or on a stand-in.
    commands/      Flags and printing.
"""

import importlib as _importlib
import sys as _sys
import types as _types
import typing as _typing

if _typing.TYPE_CHECKING:
    from train.datasets.record import record
    from train.datasets.redraw import redraw
    from train.fit import fit
    from train.policy import Policy
    from train.run import Run, open_run, plot
    from train.scoring.score import score

__all__ = ["Policy", "Run", "fit", "open_run", "plot", "record", "redraw", "score"]

_MODULES = {"fit": "fit", "record": "datasets.record", "redraw": "datasets.redraw", "score": "scoring.score"}


class _Package(_types.ModuleType):
    """Public names load on first use, so that `serve.py` starts without JAX, and a learner without the trainer."""

    def __getattr__(self, name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'train' has no attribute {name!r}")
        return getattr(_importlib.import_module(f"train.{_MODULES.get(name, 'run')}"), name)

    def __setattr__(self, name: str, value: object) -> None:
        is_fit_py = name == "fit" and isinstance(value, _types.ModuleType)  # which would hide the function `fit`
        if not is_fit_py:
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return __all__


_sys.modules[__name__].__class__ = _Package
