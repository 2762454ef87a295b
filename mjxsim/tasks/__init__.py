"""The built-in tasks."""

from mjxsim.tasks.cartpole import Cartpole
from mjxsim.tasks.finding import find_task
from mjxsim.tasks.lift import Lift
from mjxsim.tasks.reach import Reach

__all__ = ["Cartpole", "Lift", "Reach", "find_task"]
