"""`python -m train`."""

from render.support import cli
from train.commands.train import main

if __name__ == "__main__":
    cli.run(main)
