"""`python -m bench`."""

from bench.command import main
from render.support import cli

if __name__ == "__main__":
    cli.run(main)
