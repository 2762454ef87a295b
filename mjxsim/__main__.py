"""`python -m mjxsim`."""

from render.common import commands

if __name__ == "__main__":
    commands.main()
