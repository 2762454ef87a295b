"""Learning from pixels. Its public surface is the command `python -m train` and the run folder."""

__all__: list[str] = []
