"""Loading scenes, with the splats that their MJCF names."""

import mujoco
import numpy as np
import pytest
from pictures import random_splats

import mjxsim
import render
from render.common.errors import UserError

BODY = '<worldbody><body name="b"><site name="room"/></body></worldbody>'
TEXT = '<text name="room:splat" data="scans/mön pièce.ply"/>'


@pytest.fixture
def write(tmp_path):
    (tmp_path / "scans").mkdir()
    render.save_splats(tmp_path / "scans" / "mön pièce.ply", random_splats(50))

    def write(custom, body=BODY):
        path = tmp_path / "scene.xml"
        path.write_text(f"<mujoco><custom>{custom}</custom>{body}</mujoco>", "utf-8")
        return path

    return write


def test_splats_are_found_beside_the_file_and_scaled(write):
    scene = mjxsim.load_scene(write(TEXT + '<numeric name="room:splat_scale" data="2"/>'))
    np.testing.assert_allclose(scene.splats["room"].means, 2 * random_splats(50).means, rtol=1e-6)


@pytest.mark.parametrize("name", ["Scene.XML", "scene.mjcf"])
def test_a_scene_of_another_suffix_finds_its_includes_and_splats(write, tmp_path, name):
    (tmp_path / "body.xml").write_text(f"<mujoco>{BODY}</mujoco>")
    scene = mjxsim.load_scene(write(TEXT, '<include file="body.xml"/>').rename(tmp_path / name))
    assert len(scene.splats["room"]) == 50


def test_utf_16_is_named_as_the_cause(write):
    path = write(TEXT)
    path.write_text(path.read_text("utf-8"), "utf-16")
    with pytest.raises(UserError, match=r"scene\.xml: MuJoCo cannot read UTF-16"):
        mjxsim.load_scene(path)


def test_splats_survive_attaching(write, tmp_path):
    parent = mujoco.MjSpec.from_file(str(write("", "")))
    parent.attach(mujoco.MjSpec.from_file(str(write(TEXT))), prefix="lab/", frame=parent.worldbody.add_frame())
    assert list(mjxsim.Scene.from_spec(parent).splats) == ["lab/room"]


@pytest.mark.parametrize(
    ("custom", "words"),
    [
        (TEXT.replace("room:", "hall:"), "site 'hall'.*room"),
        ('<text name="room:splat" data="gone.spz"/>', "gone.spz: no such file"),
        (TEXT + '<numeric name="room:splat_scale" data="-1"/>', "one positive number"),
        ('<numeric name="room:splat_scale" data="2"/>', "is of no scan"),
        ("<nonsense/>", "nonsense"),
    ],
)
def test_a_faulty_scene_gives_one_line_with_its_name(write, custom, words):
    with pytest.raises(UserError, match="scene.xml: .*" + words) as error:
        mjxsim.load_scene(write(custom))
    assert "\n" not in str(error.value)


def test_tabletop_has_the_published_size():
    assert mjxsim.load_scene("tabletop").splats["room"].sh.shape == (155_449, 16, 3)
    assert set(mjxsim.load_scene("tabletop_splat_bottle").splats) == {"room", "bottle"}


def test_an_attached_model_brings_its_own_scan(tmp_path):
    mug = """<mujoco><worldbody><body name="mug"><site name="look"/></body></worldbody>
    <custom><text name="look:splat" data="scan.ply"/></custom></mujoco>"""
    room = """<mujoco><asset><model name="mug" file="mug/mug.xml"/></asset>
    <worldbody><attach model="mug" body="mug" prefix="first/"/></worldbody>
    <custom><text name="world:splat" data="scan.ply"/></custom></mujoco>"""
    (tmp_path / "mug").mkdir()
    (tmp_path / "mug/mug.xml").write_text(mug)
    (tmp_path / "room.xml").write_text(room)
    render.save_splats(tmp_path / "mug/scan.ply", random_splats(3))
    render.save_splats(tmp_path / "scan.ply", random_splats(50))
    spec = mujoco.MjSpec.from_file(str(tmp_path / "room.xml"))
    spec.attach(
        mujoco.MjSpec.from_file(str(tmp_path / "mug/mug.xml")), prefix="second/", frame=spec.worldbody.add_frame()
    )
    counts = {site: len(splats) for site, splats in mjxsim.Scene.from_spec(spec.copy()).splats.items()}
    assert counts == {"world": 50, "first/look": 3, "second/look": 3}
