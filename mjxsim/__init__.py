"""Batched MuJoCo worlds with cameras. Only the names in `__all__` are public.

`load_scene` gives a `Scene`: a MuJoCo model and its splats. A `Sim` steps and renders many worlds of one scene. `make`
joins a `Sim` and a `Task` into an `Env`, which adds episodes, rewards and observations. New tasks follow those in
`mjxsim.tasks`; `mjxsim.physics` says where a new engine or sensor goes.

Importing this package changes these settings, each only if you have not set it:

- `jax_num_cpu_devices` becomes the number of usable cores, unless JAX has started.
- With JAX installed for CUDA, XLA_FLAGS gains the flags that run loops as CUDA graphs.
- Under JAX 0.11, XLA_FLAGS gains one that avoids a crash of its compiler with several devices.

If Gymnasium is installed, the built-in tasks are registered with it, as in "mjxsim/Reach-v0".
"""

import importlib as _importlib

from mjxsim import startup  # noqa: F401

# isort: split
from mjxsim import tasks
from mjxsim.calibration import calibrate
from mjxsim.env import Env
from mjxsim.env.episodes import Step
from mjxsim.env.make import make
from mjxsim.env.state import EnvState
from mjxsim.physics.contacts import contact_force
from mjxsim.physics.xla_flags import allow_empty_arrays as _allow_empty_arrays
from mjxsim.physics.xla_flags import use_cuda_graphs as _use_cuda_graphs
from mjxsim.real_settings import Real
from mjxsim.scans.free_space import FreeSpace
from mjxsim.scene import BUILT_IN_SCENES, Scene, load_scene
from mjxsim.sim import Sim, State
from mjxsim.task import Task
from mjxsim.tasks.registry import register_with_gymnasium as _register_with_gymnasium
from render.common.devices import use_every_core as _use_every_core

__all__ = [
    "BUILT_IN_SCENES",
    "Env",
    "EnvState",
    "FreeSpace",
    "Real",
    "Scene",
    "Sim",
    "State",
    "Step",
    "Task",
    "calibrate",
    "contact_force",
    "load_scene",
    "make",
    "tasks",
]

_use_cuda_graphs()
_allow_empty_arrays()
_use_every_core()
_register_with_gymnasium()


def __getattr__(name: str) -> object:
    """Load `mjxsim.gym` and `mjxsim.adapters` on first use, since what they need are extras."""
    if name not in ("gym", "adapters"):
        raise AttributeError(f"module 'mjxsim' has no attribute {name!r}")
    return _importlib.import_module(f"mjxsim.{name}")
