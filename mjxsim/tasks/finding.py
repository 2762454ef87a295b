"""Task lookup: from a built-in name, or "file.py:Class", to a class."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from mjxsim.task import Task
from mjxsim.tasks.cartpole import Cartpole
from mjxsim.tasks.lift import Lift
from mjxsim.tasks.reach import Reach
from render.support.errors import UserError

_BUILT_IN: dict[str, type[Task]] = {"reach": Reach, "lift": Lift, "cartpole": Cartpole}


def find_task(name: str) -> type[Task]:
    """Look up a task's class by name.

    Args:
        name: "reach", "lift" or "cartpole"; or "file.py:Class", which runs that file and adds its folder to the end
            of `sys.path`.

    Returns:
        The subclass of `Task`.
    """
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    file, _, class_name = name.rpartition(":")
    if not file.endswith(".py"):
        raise UserError(f"unknown task {name!r}; use one of {', '.join(_BUILT_IN)}, or file.py:Class")
    members = vars(_import_file(file))
    tasks = {member_name: member for member_name, member in members.items() if _is_task_class(member)}
    if class_name not in tasks:
        raise UserError(f"{file} has no Task named {class_name!r}; it has {', '.join(tasks) or 'none'}")
    return tasks[class_name]


def _import_file(file: str) -> ModuleType:
    path = Path(file).absolute()
    spec = importlib.util.spec_from_file_location(f"_mjxsim_task_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise UserError(f"{file}: no such task file")
    folder = str(path.parent)
    if folder not in sys.path:
        sys.path.append(folder)  # for the modules beside it; last, so that a train.py there hides nothing
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)
    return module


def _is_task_class(member: object) -> bool:
    return isinstance(member, type) and issubclass(member, Task) and member is not Task
