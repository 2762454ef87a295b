"""A user's mistakes."""

import dataclasses

import numpy as np
import pytest
from pictures import FRONT, random_splats, world

import render
from render.common.errors import UserError

SPLATS = random_splats(5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (dict(camera="nose"), "unknown camera 'nose'; the model has 'eye'"),
        (dict(camera=5), "unknown camera 5"),
        (dict(camera="flat"), "orthographic"),
        (dict(splats={"attic": SPLATS}), "unknown site 'attic'; the model has 'room'"),
        (dict(splats=SPLATS), "dict by site name"),
        (dict(splats={"room": "room.ply"}), "load_splats"),
        (dict(splats={"room": dataclasses.replace(SPLATS, sh=SPLATS.sh[:, :2])}), "sh has shape"),
        (dict(splats={"room": dataclasses.replace(SPLATS, scales=np.log(SPLATS.scales))}), "logarithms"),
        (dict(splats={"room": dataclasses.replace(SPLATS, means=SPLATS.means * np.nan)}), "5 of 5 splats hold NaN"),
        (dict(splats={"room": dataclasses.replace(SPLATS, quats="wxyz")}), "quats is not an array of numbers"),
        (dict(width=0), "width must be"),
        (dict(height=64.5), "height must be"),
        (dict(outputs=("normals",)), "outputs must be some of rgb"),
        (dict(outputs=None), "outputs must be some of rgb"),
        (dict(backend="opengl"), "unknown backend"),
        (dict(shadows="soft"), "shadows must be"),
        (dict(groups=(1, 6)), "groups must be geom groups from 0 to 5"),
        (dict(groups="1"), "groups must be geom groups"),
        (dict(crop=(0, 0, 10, 10)), "needs a resolution"),
        (dict(camera="sized", crop=(60, 0, 10, 10)), "within the 64x48 sensor"),
        (dict(camera="sized", crop="centre"), "crop must be"),
    ],
)
def test_one_line_names_the_cause(options, words):
    cameras = '<camera name="flat" projection="orthographic"/><camera name="sized" resolution="64 48"/>'
    model, _ = world(FRONT + cameras + '<site name="room"/>')
    with pytest.raises(UserError, match=words) as error:
        render.Renderer(model, **options)
    assert "\n" not in str(error.value)


def test_a_wrong_call_is_refused(cpu):
    model, data = world(FRONT + '<site name="room"/>')
    renderer = render.Renderer(model, {"room": SPLATS})
    with pytest.raises(UserError, match="'attic', which has no splats"):
        renderer(model, data, render.Look(visible={"attic": True}))
    with pytest.raises(UserError, match=r"expected \(3, 4\)"):
        renderer(model, data, render.Look(color={"room": np.eye(3)}))
    with pytest.raises(UserError, match="model that it was built for"):
        renderer(*world(FRONT + '<geom size="1"/>'))


def test_one_warning_names_all_that_is_not_drawn():
    model, _ = world(
        FRONT + '<geom size="1" material="mirror"/><site name="a"/><site name="b" pos="1 0 0"/>'
        '<flexcomp name="rope" type="grid" count="3 1 1" dim="1"><edge equality="true"/></flexcomp></worldbody>'
        '<tendon><spatial><site site="a"/><site site="b"/></spatial></tendon><worldbody>',
        '<material name="mirror" reflectance="0.3"/>',
    )
    with pytest.warns(UserWarning, match="flexes, tendons, reflections") as caught:
        render.Renderer(model)
    assert len(caught) == 1
