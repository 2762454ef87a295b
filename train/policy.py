"""A run's trained policy."""

from typing import Any

import jax

from render.support.errors import UserError
from train.loops.base import Loop
from train.runs import checkpoints
from train.runs.run import Run


def load_policy(run: Run, loop: Loop) -> tuple[int, Any]:
    """The newest step that was saved, and its parameters, placed for `loop`."""
    saved = checkpoints.load(run.checkpoints)
    if saved is None:
        raise UserError(f"{run.folder}: the run has no usable checkpoint yet")
    obs = {name: jax.ShapeDtypeStruct((1, *s.shape), s.dtype) for name, s in loop.env.observation_spec.items()}
    like = jax.eval_shape(loop.init, jax.random.key(0), obs).params
    return saved[0], loop.replicate(checkpoints.matched(like, saved[1], run.folder))
