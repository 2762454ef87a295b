"""The arguments that `make` refuses."""

import pytest
import slider

import mjxsim
from render.common.errors import UserError


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (dict(task="fly"), "unknown task 'fly'; use one of .*reach"),
        (dict(task="absent.py:Task"), "absent.py: no such task file"),
        (dict(task=slider.__file__ + ":Other"), "no Task named 'Other'; it has Slider"),
        (dict(task=slider.Slider), "an instance of mjxsim.Task"),
        (dict(frame_stack=0), "frame_stack"),
        (dict(action_delay=(2, 1)), "action_delay"),
        (dict(worlds=0), "worlds"),
        (dict(task="reach"), "camera 'wrist'.*top"),
    ],
)
def test_mistakes_are_named(options, words):
    with pytest.raises(UserError, match=words):
        mjxsim.make(**dict(task=slider.Slider(), scene=slider.scene()) | options)
