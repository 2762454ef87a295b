"""The docs' Python, XML and links. Python runs a page at a time."""

import re
import runpy
from pathlib import Path

import mujoco
import pytest
from pages import PAGES, ROOT, blocks
from pictures import random_splats

import mjxsim
import render


def each(language):
    """Two pages need what the commands of training.md write, so test_docs_commands.py runs them."""
    return pytest.mark.parametrize(
        "page",
        [page for page in PAGES if blocks(page, language) and page.name not in ("training.md", "networks.md")],
        ids=lambda page: page.name,
    )


@pytest.fixture(autouse=True)
def in_a_folder_with_a_scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    render.save_splats("room.spz", random_splats(100))


@pytest.mark.slow
@each("python")
def test_python_runs(cpu, page):
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {"__name__": "__main__"})


@each("xml")
def test_xml_loads(page):
    for block in blocks(page, "xml"):
        Path("scene.xml").write_text(f'<mujoco><worldbody><site name="room"/></worldbody>{block}</mujoco>')
        assert len(mjxsim.load_scene("scene.xml").splats["room"]) == 100 and mujoco.MjModel.from_xml_path("scene.xml")


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert not anchor or anchor in slugs, f"{page.name}: {file}#{anchor}"


def test_the_generated_pages_are_current():
    for page, text in runpy.run_path(ROOT / "docs/reference/generate.py")["pages"]().items():
        assert page.read_text() == text, f"{page.name}: run `make docs`"
