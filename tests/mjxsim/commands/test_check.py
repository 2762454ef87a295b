import re

import imageio.v3 as iio
import mujoco
import numpy as np
import pytest
import slider
from commands import cli
from pictures import splat_floor
from PIL import Image

import mjxsim
import render
from mjxsim.keyframes import posed
from mjxsim.tools import findings
from render.common.errors import UserError

pytestmark = pytest.mark.usefixtures("cpu")


@pytest.mark.parametrize(
    ("height", "words"), [(0, "lies 0.0 mm"), (0.03, "30.0 mm inside"), (-0.02, "20.0 mm outside"), (1, "no surface")]
)
def test_a_gap_is_measured(height, words):
    xml = f'<geom name="top" type="box" size="0.3 0.3 0.1" pos="0 0 {height - 0.1 + 1}" group="3"/>'
    xml += '<site name="s" pos="0 0 1"/>'
    spec = mujoco.MjSpec.from_string(f"<mujoco><worldbody>{xml}</worldbody></mujoco>")
    scene = mjxsim.Scene.from_spec(spec, {"s": splat_floor(0.5, 0.02)})
    scale, gap = findings.scans(scene, posed(scene.model, None))
    assert scale.fine and words in gap.text and "'top'" in gap.text and gap.fine == (height == 0)


@pytest.mark.parametrize("scale", [0.1, 1, 100])
def test_a_room_of_the_wrong_size_is_noticed(data_dir, scale):
    kitchen = mjxsim.load_scene(data_dir / "kitchen" / "scene.xml")
    scene = mjxsim.Scene(kitchen.model, {"room": kitchen.splats["room"].transform(scale=scale)})
    size, *gaps = findings.scans(scene, posed(scene.model, "home"))
    assert "a room" in size.text and size.fine == (scale == 1) and [gap.fine for gap in gaps] == [scale == 1]


def test_the_report_the_sheet_and_a_photo(tmp_path, capsys):
    (path := tmp_path / "scene.xml").write_text(slider.XML)
    model = mjxsim.load_scene(path).model
    photo = render.Renderer(model, None, "top", width=960, height=540)(model, posed(model, None)).rgb
    iio.imwrite(tmp_path / "photo.png", np.asarray(photo))
    cli("check", path, "--out", tmp_path / "sheet.png", "--photo", tmp_path / "photo.png", "--camera", "top")
    report, sheet = capsys.readouterr().out, iio.imread(tmp_path / "sheet.png").astype(int)
    assert float(re.search(r"ok +parity: (\S+)", report)[1]) < 1e-5 and "WARNING solver: iterations=100" in report
    assert sheet.shape == (270 + 2 * 360, 3 * 480, 3) and sheet[40:270, :480].max() > 100
    assert np.abs(sheet[40:270, :480] - sheet[40:270, 960:]).max() <= 2


@pytest.mark.parametrize(
    "line",
    [
        "check scene.xml --out wood.png",
        "check scene.xml --out parts/oak.png",
        "align scene.xml --level 0 --out parts/robot.xml",
    ],
)
def test_no_file_of_the_scene_is_written_over(tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parts").mkdir()
    for name in ("wood.png", "parts/oak.png"):
        Image.new("RGB", (8, 8), "brown").save(name)
    texture = '<asset><texture type="2d" file="{}.png"/></asset></mujoco>'
    (tmp_path / "parts/robot.xml").write_text("<mujoco>" + texture.format("oak"))
    (tmp_path / "scene.xml").write_text('<mujoco><include file="parts/robot.xml"/>' + texture.format("wood"))
    with pytest.raises(UserError, match="is the input, or a part of it"):
        cli(*line.split())
