"""Loading a run's trained policy."""

import jax
from jaxtyping import PyTree

from render.support.errors import UserError
from train.loops.base import Loop
from train.runs import checkpoints, schema
from train.runs.run import Run


def load_policy(run: Run, loop: Loop) -> tuple[int, PyTree]:
    """Load the parameters of a run's newest checkpoint.

    Args:
        run: The run, finished or not.
        loop: A loop for the run's learner. Its worlds, scene and physics may differ from the run's.

    Returns:
        The checkpoint's step, and its parameters on the loop's devices.
    """
    checkpoint = checkpoints.load(run)
    if checkpoint is None:
        raise UserError(f"{run.folder}: the run has no usable checkpoint yet")
    specs = loop.env.observation_spec
    one_world = {name: jax.ShapeDtypeStruct((1, *spec.shape), spec.dtype) for name, spec in specs.items()}
    shapes = jax.eval_shape(loop.init, jax.random.key(0), one_world).params
    params = schema.read_parameters(checkpoint, shapes, run.folder)
    return checkpoint.step, loop.replicate(params)
