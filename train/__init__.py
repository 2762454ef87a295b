"""Reinforcement learning from pixels. Only the names in `__all__` are public, with `mjxsim train` and the run folder.

Where things go, from the bottom up:

    networks/      Flax modules: encoders, memory, actors and critics. A new network goes here.
    algorithms/    Losses and updates, as pure functions, a file for each learner. A new learner goes here.
    jaxprs.py      Replacing a primitive throughout a function. `quiet.py` silences a library's logger.
    config.py      Every flag that decides a run. `defaults.py` fills in those that were not given.
    runs/          The run folder: checkpoints, logs and identity.
    replay/        Replay buffers: storage, samplers and recordings.
    loops/         Rollouts, the on-policy and off-policy training loops, and video.
    warm_start.py  The weights that a new run begins with: ImageNet's, or another run's.
    training.py    Training in a run folder, from its newest checkpoint.
    launch.py      Starting or resuming a run. `cluster.py` joins the processes of a job.
    policy.py      A trained policy, for `export.py` and users.
    curves.py      Learning curves.
    serve.py       An export behind openpi's protocol. It imports nothing else of ours, and no JAX.
    worlds.py      The task, options, scene and physics that an export or a dataset names.
    exchange/      Playing numbered episodes, and recording them as datasets.
    scoring/       Scoring any policy on those episodes.
    run.py         What users call on a run; fitting.py, datasets.py and scores.py have the other public functions.
    commands/      Flags and printing. `console.py` is the `mjxsim` script.
"""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from train.datasets import record, redraw
    from train.fitting import fit
    from train.policy import Policy
    from train.run import Run, open_run, plot
    from train.scores import score

__all__ = ["Policy", "Run", "fit", "open_run", "plot", "record", "redraw", "score"]

_MODULES = {"fit": "fitting", "record": "datasets", "redraw": "datasets", "score": "scores"}


def __getattr__(name: str) -> object:
    """The public names load on first use, so that the benchmarks can import a learner without the whole trainer."""
    if name not in __all__:
        raise AttributeError(f"module 'train' has no attribute {name!r}")
    return getattr(_importlib.import_module(f"train.{_MODULES.get(name, 'run')}"), name)


def __dir__() -> list[str]:
    return __all__
