"""`python -m train`, which is `mjxsim train`."""

from render.common import commands

if __name__ == "__main__":
    commands.main("train")
