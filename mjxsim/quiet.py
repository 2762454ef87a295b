"""Imports MJX without the two lines that it prints when Warp, which is an extra, is absent."""

import contextlib
import io

with contextlib.redirect_stdout(io.StringIO()):
    from mujoco import mjx  # noqa: F401
