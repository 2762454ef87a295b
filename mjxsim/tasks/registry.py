"""Registry of the built-in tasks, for `find_task` and for Gymnasium."""

import importlib.util
import warnings

from mjxsim.task import Task
from mjxsim.tasks.cartpole import Cartpole
from mjxsim.tasks.lift import Lift
from mjxsim.tasks.navigate import Navigate
from mjxsim.tasks.reach import Reach
from mjxsim.tasks.stack import Stack
from render.common.errors import UserError
from render.common.user_code import find_class, names_code

BUILT_IN: dict[str, type[Task]] = {
    "reach": Reach,
    "lift": Lift,
    "stack": Stack,
    "navigate": Navigate,
    "cartpole": Cartpole,
}


def find_task(name: str) -> type[Task]:
    """Look up a task's class by name.

    Args:
        name: "reach", "lift", "stack", "navigate" or "cartpole"; or "file.py:Class", which runs that file and adds its
            folder to the end of `sys.path`.

    Returns:
        The subclass of `Task`.
    """
    if name in BUILT_IN:
        return BUILT_IN[name]
    if not names_code(name):
        raise UserError(f"unknown task {name!r}; use one of {', '.join(BUILT_IN)}, or file.py:Class")
    return find_class(name, lambda: (Task,), "Task")


def register_with_gymnasium() -> None:
    """Make ids such as "mjxsim/Reach-v0" known, if Gymnasium is installed."""
    if importlib.util.find_spec("gymnasium") is None:
        return
    with warnings.catch_warnings():  # Gymnasium adds a filter, and importing mjxsim must not.
        import gymnasium

    for name, task in BUILT_IN.items():
        gymnasium.register(
            f"mjxsim/{task.__name__}-v0",
            entry_point="mjxsim.gym:make_single",
            vector_entry_point="mjxsim.gym:make_vector",
            kwargs={"task": name},
        )
