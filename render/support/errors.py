"""The error for a user's mistake."""


class UserError(ValueError):
    """A mistake in what a user gave. Its message is one line that names the cause, and a command prints only that."""
