"""The docs' pages, and running their commands."""

import glob
import re
import shlex
import subprocess
import sys
from pathlib import Path

from commands import cli

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
SETS_UP = r"make |pip install|\.ci/|cp -r examples/tutorial"  # left to the scripts in .ci
SHORT = ["--worlds", "4", "--steps", "192"]
SHORTER = {
    "record": ["--episodes", "4"],
    "eval": ["--episodes", "4"],
    "plot": [],
    "export": [],
    "redraw": [],
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def lines(page):
    every = "".join(blocks(page, "sh")).splitlines()
    return [line for line in every if not re.search(SETS_UP, line)]


def words(line):
    """What follows `mjxsim` in the same command."""
    return shlex.split(re.sub(r"^(srun )?(python -m (mjxsim )?|mjxsim )", "", line), comments=True)


def follow(page, only="", **stand_ins):
    """Run a page's commands that match `only`, with `stand_ins` in place of the words that name them."""
    for line in filter(re.compile(only).search, lines(page)):
        given = [str(stand_ins.get(word, word)) for word in words(line)]
        given = [found for word in given for found in (sorted(glob.glob(word)) if "*" in word else [word])]
        if given[0] == "python":
            subprocess.run([sys.executable, *given[1:]], check=True)
        else:
            assert not cli(*given + (SHORTER.get(given[1], SHORT) if given[0] == "train" else [])), line
