"""A task's method that returns the wrong thing is a UserError that names it."""

import jax
import numpy as np
import pytest
import slider

import mjxsim
import render
from render.common.errors import UserError

KEY = jax.random.key(0)


@pytest.mark.parametrize(
    ("method", "result", "words"),
    [
        ("look", {}, "a render.Look, not a dict"),
        ("reset", None, r"\(data, memory\), not None"),
        ("control", np.zeros(2), r"\(ctrl, memory\), not an array of shape \(2,\)"),
        ("control", (np.zeros(3), np.zeros(1)), r"ctrl of shape \(1,\), not an array of shape \(3,\)"),
        ("evaluate", (0.0, False, {"success": True}, None), r"memory like reset's, .*\(1,\).*, not .*None"),
        ("evaluate", (np.zeros(1), False, {"success": True}, np.zeros(1)), r"reward of shape \(\), not"),
        ("evaluate", (0.0, False, {"won": True}, np.zeros(1)), r"success.*not a dict of \['won'\]"),
        ("observe", {"top": render.Frame()}, r"obs\['top'\] as an array, not a Frame"),
        ("expert", np.zeros(()), r"an action of shape \(1,\)"),
    ],
)
def test_a_method_that_returns_the_wrong_thing_is_named(method, result, words):
    def play(env):
        state = env.reset(KEY)[0]
        return env.expert(state) if method == "expert" else env.step(state, np.zeros((1, 1)))

    task = type("Mine", (slider.Slider,), {method: lambda *_: result})()
    with pytest.raises(UserError, match=f"Mine.{method} must return .*{words}"):
        jax.eval_shape(play, mjxsim.make(task, 1, slider.scene(), physics="mujoco"))


def test_a_method_that_is_missing_is_named():
    env = mjxsim.make(slider.Slider(), 1, slider.scene(), physics="mujoco")
    with pytest.raises(UserError, match="Slider has no expert") as error:
        jax.eval_shape(lambda env: env.expert(env.reset(KEY)[0]), env)
    assert isinstance(error.value, NotImplementedError)
