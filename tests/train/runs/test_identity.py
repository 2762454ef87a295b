import dataclasses
import json
import types

import mujoco
import numpy as np
import pytest
import slider
from pictures import random_splats

import mjxsim
from train.runs import fingerprints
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


XML = slider.XML.replace(
    '<geom name="puck"', '<inertial pos="0 0 0" mass="1" diaginertia="1e-6 1e-6 1e-6"/><geom name="puck"'
).replace(
    "</mujoco>",
    """<sensor><jointpos joint="puck"/></sensor><worldbody><light active="true"/></worldbody><size nconmax="9"/>
    <custom><numeric name="top:color_map" data="1 0 0 0 0 1 0 0 0 0 1 0"/></custom></mujoco>""",
)


def described(xml, task=None):
    """All that `identity` reads of an Env."""
    scene = mjxsim.Scene.from_spec(mujoco.MjSpec.from_string(xml))
    return types.SimpleNamespace(sim=types.SimpleNamespace(scene=scene), task=task or slider.Slider(), dt=0.1)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("1e-6 1e-6 1e-6", "1.01e-6 1e-6 1e-6", ["scene"]),
        ("<jointpos", "<jointvel", ["scene"]),
        ('active="true"', 'active="false"', ["scene"]),
        ('data="1 0 0 0 0 1', 'data="0 1 0 0 1 0', ["scene"]),
        ("top:color_map", "side:color_map", ["scene"]),
        ('timestep="0.01"', 'timestep="0.01" magnetic="1 0 0"', ["scene"]),
        ("<visual>", '<visual><map znear="0.02"/>', ["scene"]),
        ("</mujoco>", '<contact><exclude body1="puck" body2="spot"/></contact></mujoco>', ["scene"]),
        ('nconmax="9"', 'nconmax="900" memory="1M"', []),
        ("<visual>", '<!-- for a viewer --><visual><global azimuth="20"/>', []),
    ],
)
def test_an_edit_of_the_scene_is_noticed_if_it_matters(old, new, expected):
    stored = json.loads(json.dumps(identity(described(XML))))
    assert old in XML and differences(stored, described(XML.replace(old, new))) == expected


def test_a_change_of_any_number_of_the_model_is_noticed_but_not_rounding():
    model = mjxsim.load_scene("cartpole").model
    stored = fingerprints.of_model(model)
    arrays = {name: getattr(model, name) for name in stored if "." not in name and name != "names"}
    assert len(arrays) > 150
    for name, array in arrays.items():
        before = array.flat[-1]
        array.flat[-1] = before * 1.001 + 1e-5 if array.dtype.kind == "f" else not before
        assert not fingerprints.same_models(stored, fingerprints.of_model(model)), name
        array.flat[-1] = np.nextafter(before, 1) if array.dtype.kind == "f" else before
    assert fingerprints.same_models(stored, fingerprints.of_model(model))


def test_an_edit_of_a_module_that_the_task_imports_is_noticed(tmp_path):
    (tmp_path / "my_rewards.py").write_text("GAIN = 1")
    (tmp_path / "mine.py").write_text("import slider\nfrom my_rewards import GAIN\nclass Mine(slider.Slider): pass")
    env = described(XML, mjxsim.tasks.find_task(f"{tmp_path}/mine.py:Mine")())
    stored = identity(env)
    (tmp_path / "my_rewards.py").write_text("GAIN = 1  # for now")
    assert differences(stored, env) == []
    (tmp_path / "my_rewards.py").write_text("GAIN = 2")
    assert differences(stored, env) == ["task"]


def test_another_camera_of_a_task_that_is_an_object_is_noticed():
    env = described(XML)
    stored = identity(env, task_is_object=True)
    env.task.cameras["top"]["shadows"] = False
    assert differences(stored, env) == ["task"]
