"""From a run's flags to its training loop."""

import math

import jax

import mjxsim
from render.common import devices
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
    scenes = config.world.each_scene
    worlds = config.learner.worlds // len(scenes)
    if devices.mesh_for(worlds) != devices.mesh_for(config.learner.worlds):
        raise UserError(
            f"--worlds must be a multiple of {len(scenes) * jax.device_count()}: the scenes times the devices"
        )
    steps = math.ceil(config.learner.steps / len(scenes))
    envs = [make_env(world, objects, worlds, network.frame_stack, has_changed, steps) for world in scenes]
    with waiting("tracing the task"):
        envs = [env.replace(lean=True) for env in envs]
        seen = actor_inputs(envs[0].observation_spec)
        for world, env in zip(scenes[1:], envs[1:], strict=True):
            _require_alike(envs[0], env, f"in {scenes[0].scene} and in {world.scene}")
    if not seen:
        raise UserError(f"task {config.world.task} observes nothing that an actor may see; add a camera or proprio")
    chosen = objects.get("network", network.network)
    encoder = choose_encoder(chosen, network.freeze, _as_seen(seen, network), config.learner.seed)
    loop_class = OnPolicy if config.learner.algo in ON_POLICY else OffPolicy
    engines = {env.sim.physics for env in envs}
    config = config.replace(physics=engines.pop() if len(engines) == 1 else "auto")
    return loop_class(envs, config, time_phases, encoder)


def _require_alike(first: mjxsim.Env, other: mjxsim.Env, where: str) -> None:
    """Refuse two scenes that one policy cannot serve."""

    def facts(env: mjxsim.Env) -> dict[str, object]:
        shapes = {name: entry.shape for name, entry in env.observation_spec.items()}
        steps = {"seconds in a step": round(env.dt, 6), "steps in an episode": env.task.max_steps}
        return {"observations": shapes, "action size": env.action_size} | steps

    for (name, one), another in zip(facts(first).items(), facts(other).values(), strict=True):
        if one != another:
            raise UserError(f"the task's {name} must be the same {where}, not {one} and {another}")


def _as_seen(spec: Spec, network: NetworkConfig) -> Spec:
    """Return one world's observation as an encoder gets it."""
    inputs = Inputs(network.image_size, normalize=network.normalize)
    batch = {name: jax.ShapeDtypeStruct((1, *entry.shape), entry.dtype) for name, entry in spec.items()}
    seen = jax.eval_shape(lambda obs: inputs(inputs.init(jax.random.key(0), obs), obs), batch)
    return {name: jax.ShapeDtypeStruct(entry.shape[1:], entry.dtype) for name, entry in seen.items()}
