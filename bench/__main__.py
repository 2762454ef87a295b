"""`python -m bench`, which is `mjxsim bench`."""

from render.common import commands

if __name__ == "__main__":
    commands.main("bench")
