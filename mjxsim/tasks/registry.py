"""Registry of the built-in tasks, and constructing any task from its name and options."""

import ast
import importlib.util
import inspect
import warnings
from collections.abc import Sequence
from typing import Any

import msgspec

from mjxsim.real_settings import PARTS, with_parts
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


def make_task(task: str | type[Task], options: Sequence[str] = ()) -> Task:
    """Construct a task from options as the command line gives them.

    Args:
        task: A name for `find_task`, or a subclass of `Task`.
        options: Each is "NAME=VALUE", for the task's constructor. Any task also takes `real` and the fields of `Real`.
    """
    task_class = find_task(task) if isinstance(task, str) else task
    signature = inspect.signature(task_class)
    defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
    known = ", ".join(dict.fromkeys([*defaults, "real", *PARTS]))
    takes = f"{task_class.__name__} takes NAME=VALUE with one of {known}"
    arguments = {}
    for option in options:
        name, equals, text = option.partition("=")
        if not equals:
            raise UserError(f"--option {option}: {takes}")
        try:
            arguments[name] = _parse(text, defaults.get(name, False if name == "real" else None))
        except msgspec.ValidationError:
            raise UserError(f"--option {option}: expected a value like {defaults.get(name, True)!r}") from None

    of_real = {name: arguments.pop(name) for name in ("real", *PARTS) if name in arguments and name not in defaults}
    try:
        signature.bind_partial(**arguments)  # so that a misspelt name is reported before a missing one
        signature.bind(**arguments)
    except TypeError as error:
        raise UserError(f"--option: {error}; {takes}") from None
    made = task_class(**arguments)
    if "real" in of_real:
        made.real = of_real.pop("real")
    if of_real:
        made.real = with_parts(made.real, of_real)
    return made


def _parse(text: str, default: object) -> Any:
    """Read `text` as the type of the parameter's default, or else as the Python literal that it looks like."""
    if isinstance(default, str):
        return text
    try:
        value = ast.literal_eval({"true": "True", "false": "False"}.get(text.lower(), text))
    except (ValueError, SyntaxError):
        value = text
    return msgspec.convert(value, type(default), strict=False) if type(default) in (bool, int, float) else value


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
