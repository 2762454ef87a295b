"""`python -m train`."""

import sys

from train.console import serve_and_exit

if __name__ == "__main__":
    if sys.argv[1:2] == ["serve"]:  # before JAX is imported, which a robot's computer need not have
        serve_and_exit(sys.argv[2:])
    from render.support import cli
    from train.commands.train import main

    cli.run(main)
