"""`python -m render`."""

from render.support import cli
from render.tools.command import main

if __name__ == "__main__":
    cli.run(main)
