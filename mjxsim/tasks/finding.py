"""From a task's name to its class."""

import importlib.util
import sys
from pathlib import Path

from mjxsim.task import Task
from mjxsim.tasks.cartpole import Cartpole
from mjxsim.tasks.lift import Lift
from mjxsim.tasks.reach import Reach
from render.support.errors import UserError

_BUILT_IN: dict[str, type[Task]] = {"reach": Reach, "lift": Lift, "cartpole": Cartpole}


def find_task(name: str) -> type[Task]:
    """A built-in task, or the class in "file.py:Class"."""
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    file, _, attribute = name.rpartition(":")
    if not file.endswith(".py"):
        raise UserError(f"unknown task {name!r}; use one of {', '.join(_BUILT_IN)}, or file.py:Class")
    spec = importlib.util.spec_from_file_location(f"_mjxsim_task_{Path(file).stem}", Path(file).absolute())
    if not Path(file).is_file() or spec is None or spec.loader is None:
        raise UserError(f"{file}: no such task file")
    if (folder := str(Path(file).absolute().parent)) not in sys.path:
        sys.path.append(folder)  # for the modules beside it; last, so that a train.py there hides nothing
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    tasks = {k: v for k, v in vars(module).items() if isinstance(v, type) and issubclass(v, Task) and v is not Task}
    if attribute not in tasks:
        raise UserError(f"{file} has no Task named {attribute!r}; it has {', '.join(tasks) or 'none'}")
    return tasks[attribute]
