"""Silencing another library's logger for a while."""

import contextlib
import logging
from collections.abc import Iterator


@contextlib.contextmanager
def quiet(name: str, below: int) -> Iterator[None]:
    """Inside the block, the logger `name` drops messages whose level is `below` this one."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(below)
    try:
        yield
    finally:
        logger.setLevel(level)
