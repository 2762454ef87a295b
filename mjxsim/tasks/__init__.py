"""The built-in tasks, and `find_task`, which looks a task up by name.

`cartpole.py` is the one to copy. `reach.py` and `lift.py` share `table.py`, and the hand controller in `arm.py`. A new
built-in task is named in `finding.py` and exported here.
"""

from mjxsim.tasks.cartpole import Cartpole
from mjxsim.tasks.finding import find_task
from mjxsim.tasks.lift import Lift
from mjxsim.tasks.reach import Reach

__all__ = ["Cartpole", "Lift", "Reach", "find_task"]
