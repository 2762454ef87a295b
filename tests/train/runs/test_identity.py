import dataclasses
import json

import numpy as np
import pytest
import slider
from pictures import random_splats

import mjxsim
from train.runs.identity import differences, identity

SCAN = random_splats(20_000, degree=2)


def env_with(scan):
    task = slider.Slider()
    task.cameras = {}
    return mjxsim.make(task, 1, mjxsim.Scene(slider.scene().model, {"world": scan}), physics="mujoco")


@pytest.mark.parametrize("field", ["means", "quats", "scales", "opacities", "sh"])
def test_another_processors_rounding_is_no_change_but_one_splat_is(field):
    stored, values = json.loads(json.dumps(identity(env_with(SCAN)))), getattr(SCAN, field)
    edited = values.copy()
    edited[7] = values[8]
    for changed, expected in ((np.nextafter(values, 0), []), (edited, ["scene"]), (values * 0.9999, ["scene"])):
        assert differences(stored, env_with(dataclasses.replace(SCAN, **{field: changed}))) == expected
