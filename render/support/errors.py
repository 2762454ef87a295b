"""The error for a user's mistake."""


class UserError(ValueError):
    """A mistake in what a user gave.

    Its message is one line that names the cause. A command prints only that line, and exits with status 2.
    """
