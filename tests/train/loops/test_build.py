"""From `--option` to the arguments of a task's constructor."""

import pytest

import mjxsim
from render.support.errors import UserError
from train.loops.build import _task_arguments


class Task(mjxsim.Task):
    def __init__(self, size=0.5, lit=True, label="a", *, goal):
        pass


def test_an_option_takes_the_type_of_its_default_or_else_of_its_literal():
    arguments = _task_arguments(Task, ("size=2", "lit=False", "label=3", "goal=(1, 2)"))
    assert arguments == {"size": 2.0, "lit": False, "label": "3", "goal": (1, 2)}
    assert type(arguments["size"]) is float


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((), "Task needs --option goal=VALUE"),
        (("colour=red",), "one of size, lit, label, goal"),
        (("size=big",), "a value like 0.5"),
        (("lit=maybe",), "a value like True"),
    ],
)
def test_a_wrong_or_missing_option_is_named(options, words):
    with pytest.raises(UserError, match=words):
        _task_arguments(Task, options)
