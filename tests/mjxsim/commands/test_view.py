"""The viewer, in headless Chromium."""

import os
import re
import signal
import subprocess
import sys

import imageio.v3 as iio
import numpy as np
import pytest
from pictures import splat_floor
from playwright.sync_api import expect, sync_playwright

import mjxsim
import render
from mjxsim.tools.placement import placement

SCENE = """<mujoco><statistic extent="2" center="0 0 0"/><worldbody>
  <camera name="&lt;b&gt;eye" pos="0 -2 1" xyaxes="1 0 0 0 1 2"/><site name="lab/room"/>
  <body pos="-0.7 0 0.2"><joint name="lift" type="slide" range="0 0.5"/><geom size="0.1" rgba="1 0 0 1"/></body>
</worldbody><custom><text name="lab/room:splat" data="scan.ply"/></custom></mujoco>"""


def heed_ctrl_c():
    """A shell's background job inherits SIGINT as ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.fixture
def page(tmp_path, chromium):
    (tmp_path / "scene.xml").write_text(SCENE)
    render.save_splats(tmp_path / "scan.ply", splat_floor(0.6, 0.05))
    line = [sys.executable, "-m", "mjxsim", "view", "scene.xml", "--port", "18470"]
    with (
        subprocess.Popen(line, cwd=tmp_path, stdout=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as server,
        sync_playwright() as driver,
    ):
        try:
            url = next(found[1] for text in server.stdout if (found := re.match(r"open (http://127.0.0.1:\d+);", text)))
            flags = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-background-networking"]
            page = driver.chromium.launch(executable_path=chromium, args=flags).new_page(
                viewport={"width": 1000, "height": 700}
            )
            page.set_default_timeout(90_000)
            expect.set_options(timeout=90_000)
            page.goto(url)
            yield page
        finally:
            server.send_signal(signal.SIGINT)


@pytest.mark.slow
def test_pose_drag_and_save(page, tmp_path):
    expect(page.get_by_text("<b>eye")).to_be_visible()
    for _ in range(60):
        red, green, _ = iio.imread(page.screenshot())[:, :600, :3].astype(int).transpose(2, 0, 1)
        if (green > red + 80).mean() > 0.05 and (red > green + 80).sum() > 500:
            break
        page.wait_for_timeout(500)
    else:
        pytest.fail("the scan and the ball did not appear")

    def changes_the_camera(action):
        picture = page.locator("img[src^='blob:']")
        before = picture.screenshot()
        action()
        return any(page.wait_for_timeout(250) or picture.screenshot() != before for _ in range(100))

    def drag():
        page.mouse.move(500, 288)  # on the upright arrow
        page.mouse.down()
        page.mouse.move(500, 230, steps=3)
        page.mouse.up()

    assert changes_the_camera(lambda: page.get_by_role("slider").press("End"))
    page.mouse.click(420, 400)
    expect(clicked := page.get_by_role("textbox").nth(1)).not_to_have_value("")
    np.testing.assert_allclose(np.array(clicked.input_value().split(","), float), [-0.32, -0.44, 0], atol=0.02)
    expect(page.get_by_role("textbox").nth(2)).to_have_value(re.compile(r"in the world, -0\.3\d+ -0\.4"))
    assert changes_the_camera(drag)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("textbox").nth(2)).to_have_value("saved scene.aligned.xml")
    page.screenshot(path=os.environ.get("MJXSIM_SCREENSHOT", tmp_path / "view.png"))
    position = placement(mjxsim.load_scene(tmp_path / "scene.aligned.xml").model, "lab/room").position
    assert position[2] > 0.1 and np.abs(position[:2]).max() < 1e-6
    assert (tmp_path / "scene.xml").read_text() == SCENE
