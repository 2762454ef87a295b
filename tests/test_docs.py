"""The docs' code blocks. Python runs, a page at a time. Commands, which other tests run, must parse as written."""

import re
import shlex
from pathlib import Path

import mujoco
import pytest
from commands import parsers
from pictures import random_splats

import mjxsim
import render

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def each(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


@pytest.fixture(autouse=True)
def in_a_folder_with_a_scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    render.save_splats("room.spz", random_splats(100))


@pytest.mark.slow
@each("python")
def test_python_runs(cpu, page):
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {"__name__": "__main__"})


@each("sh")
def test_commands_parse(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        if ours := re.search(
            r"(?:python -m |^(?=mjxsim )|srun (?=mjxsim ))((?:mjxsim|render|train|bench)(?: .*)?)$", line
        ):
            assert parsers(*shlex.split(ours[1], comments=True), parse=True)
        elif script := re.match(r"python (\S+\.py)", line):
            assert list(ROOT.glob(f"examples/**/{Path(script[1]).name}"))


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
