"""Learning from pixels. Its public surface is the command `mjxsim train` and the run folder."""

__all__: list[str] = []
