"""Recording by hand, in headless Chromium."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect, sync_playwright

import mjxsim

RED = (255, 42, 104)  # of the handle's arrows along x and z
BLUE = (54, 142, 226)
pytestmark = pytest.mark.usefixtures("cpu")
FLOOR = """<mujoco><statistic extent="2" center="0 0 0"/><worldbody>
  <camera pos="0 -0.01 5"/><geom type="plane" size="1.5 1.5 1"/>
</worldbody></mujoco>"""


@contextlib.contextmanager
def recording(folder, chromium, *flags):
    """The page of a recording of one episode, which must have ended by the end of the block."""
    line = [sys.executable, "-m", "train", "record", "--by-hand", "--format", "lerobot", "--episodes", "1", *flags]
    line += ["--physics", "mujoco", "--port", "18480", "--out", "data"]
    with subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as driver:
        try:
            url = next(found[1] for text in server.stdout if (found := re.match(r"open (http://127.0.0.1:\d+);", text)))
            options = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-background-networking"]
            browser = driver.chromium.launch(executable_path=chromium, args=options)
            page = browser.new_page(viewport={"width": 1000, "height": 700})
            page.set_default_timeout(90_000)
            expect.set_options(timeout=90_000)
            page.goto(url)
            expect(page.get_by_role("textbox").nth(1)).to_have_value("0 saved; step 0")
            yield page
            page.screenshot(path=os.environ.get("MJXSIM_SCREENSHOT", folder / "page.png"))
            page.get_by_role("button", name="Save the episode").click()
            assert server.wait(90) == 0
        finally:
            server.kill()


def drag_the_handle(page, colour, pointing, by):
    """Take hold of the arrow that has this colour, and wait until the robot has come to rest."""
    for _ in range(20):
        pixels = iio.imread(page.screenshot())[:, :650, :3].astype(int)
        rows, columns = np.nonzero(np.abs(pixels - colour).max(2) < 25)
        if len(rows) > 20:
            break
        page.wait_for_timeout(500)
    tip = np.argmax(np.column_stack([columns, rows]) @ pointing)
    start = np.array([columns[tip], rows[tip]]) - 10 * np.array(pointing)
    page.mouse.move(*start.tolist())
    page.mouse.down()
    page.mouse.move(*(start + by).tolist(), steps=3)
    page.mouse.up()
    wait_for_rest(page, "0 saved; step 0")


def wait_for_rest(page, before):
    status = page.get_by_role("textbox").nth(1)
    expect(status).not_to_have_value(before)
    while before != (before := status.input_value()):
        page.wait_for_timeout(1500)


def saved(folder):
    assert json.loads((folder / "data/meta/info.json").read_text())["total_episodes"] == 1
    table = pq.read_table(folder / "data/data/chunk-000/file-000.parquet")
    return {name: np.array(column) for name, column in table.to_pydict().items()}


@pytest.mark.long
def test_drag_the_gripper_and_close_it(tmp_path, chromium):
    shutil.copy(Path(mjxsim.__file__).parent / "scenes" / "tabletop.xml", tmp_path)  # without its scan, to be quick
    with recording(tmp_path, chromium, "--task", "lift", "--scene", "tabletop.xml") as page:
        drag_the_handle(page, BLUE, [0, -1], [0, 30])
        before = page.get_by_role("textbox").nth(1).input_value()
        page.get_by_role("checkbox").click()
        wait_for_rest(page, before)
    episode = saved(tmp_path)
    moved = 0.1 * (episode["observation.state"][-1] - episode["observation.state"][0])
    assert moved[2] < -0.02 and np.abs(moved[:2]).max() < 0.005
    assert episode["action"][:, 2].min() < -0.1 and episode["action"][[0, -1], 3].tolist() == [-1, 1]
    assert episode["observation.state"][-1, -1] == 1 and next(tmp_path.glob("data/videos/*wrist/*/*.mp4"))


@pytest.mark.long
def test_drive_the_base(tmp_path, chromium):
    (tmp_path / "floor.xml").write_text(FLOOR)
    with recording(tmp_path, chromium, "--task", "navigate", "--scene", "floor.xml") as page:
        drag_the_handle(page, RED, [1, 0], [40, 0])
    episode = saved(tmp_path)
    x, y = episode["sim.qpos"][-1, :2] - episode["sim.qpos"][0, :2]
    assert x > 0.1 and abs(y) < 0.05 and episode["action"][:, 0].max() > 0.2
