"""From `--option` to the arguments of a task's constructor."""

import pytest

import mjxsim
from mjxsim.tasks import make_task
from render.common.errors import UserError


class Task(mjxsim.Task):
    def __init__(self, size=0.5, lit=True, label="a", *, goal):
        self.arguments = {"size": size, "lit": lit, "label": label, "goal": goal}


def test_an_option_takes_the_type_of_its_default_or_else_of_its_literal():
    arguments = make_task(Task, ("size=2", "lit=False", "label=3", "goal=(1, 2)")).arguments
    assert arguments == {"size": 2.0, "lit": False, "label": "3", "goal": (1, 2)}
    assert type(arguments["size"]) is float


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((), "missing a required.* argument: 'goal'"),
        (("colour=red",), "one of size, lit, label, goal"),
        (("size=big",), "a value like 0.5"),
        (("lit=maybe",), "a value like True"),
    ],
)
def test_a_wrong_or_missing_option_is_named(options, words):
    with pytest.raises(UserError, match=words):
        make_task(Task, options)
