"""From a run's flags to its training loop."""

import jax

from render.common.errors import UserError
from render.common.progress import waiting
from train.algorithms import ON_POLICY
from train.config import Config, NetworkConfig
from train.loop.base import Loop
from train.loop.off_policy import OffPolicy
from train.loop.on_policy import OnPolicy
from train.networks import actor_inputs
from train.networks.choice import choose_encoder
from train.networks.custom import Spec
from train.networks.inputs import Inputs
from train.runs.objects import NO_OBJECTS, Objects
from train.world import HasChanged, make_env


def prepare(
    config: Config, time_phases: bool = False, objects: Objects = NO_OBJECTS, has_changed: HasChanged | None = None
) -> Loop:
    """Build the environment that the flags describe, and the loop that trains their learner in it.

    Args:
        config: The flags.
        time_phases: As for `Loop`.
        objects: The task, the scene and the network, if the flags only stand for them.
        has_changed: As for `make_env`.
    """
    network = config.network
    env = make_env(config.world, objects, config.learner.worlds, network.frame_stack, has_changed)
    with waiting("tracing the task"):
        env = env.replace(lean=True)
        seen = actor_inputs(env.observation_spec)
    if not seen:
        raise UserError(f"task {config.world.task} observes nothing that an actor may see; add a camera or proprio")
    chosen = objects.get("network", network.network)
    encoder = choose_encoder(chosen, network.freeze, _as_seen(seen, network), config.learner.seed)
    loop_class = OnPolicy if config.learner.algo in ON_POLICY else OffPolicy
    return loop_class(env, config.replace(physics=env.sim.physics), time_phases, encoder)


def _as_seen(spec: Spec, network: NetworkConfig) -> Spec:
    """Return one world's observation as an encoder gets it."""
    inputs = Inputs(network.image_size, normalize=network.normalize)
    batch = {name: jax.ShapeDtypeStruct((1, *entry.shape), entry.dtype) for name, entry in spec.items()}
    seen = jax.eval_shape(lambda obs: inputs(inputs.init(jax.random.key(0), obs), obs), batch)
    return {name: jax.ShapeDtypeStruct(entry.shape[1:], entry.dtype) for name, entry in seen.items()}
