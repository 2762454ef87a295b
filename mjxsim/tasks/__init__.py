"""Built-in tasks, what they are built on, and `find_task`, which looks a task up by name.

`cartpole.py` is the one to copy. The tasks with an arm build on `table.py`, which drives one of the `controllers/`;
`gripper.py` adds fingers, and `variation.py` random looks. A new built-in task is named in `registry.py` and exported
here.
"""

from mjxsim.tasks.cartpole import Cartpole
from mjxsim.tasks.controllers.arm import Arm
from mjxsim.tasks.controllers.drive import DifferentialDrive
from mjxsim.tasks.lift import Lift
from mjxsim.tasks.navigate import Navigate
from mjxsim.tasks.objects import OneOf
from mjxsim.tasks.reach import Reach
from mjxsim.tasks.registry import find_task, make_task
from mjxsim.tasks.stack import Stack
from mjxsim.tasks.table import TableTask

__all__ = [
    "Arm",
    "Cartpole",
    "DifferentialDrive",
    "Lift",
    "Navigate",
    "OneOf",
    "Reach",
    "Stack",
    "TableTask",
    "find_task",
    "make_task",
]
