"""What a scan's colliders, a camera that skips steps, and a lidar cost. Each takes turns with what it is compared to.

colliders, navigate's physics   against the same on a bare floor
colliders, lift's whole step    against the scene as it is
colliders, the arm's physics    likewise, for `Sim.step` alone
every=5                         observing through a 128x128 camera, against doing so at every step
lidar                           16 rings of 360 beams, against a 128x128 picture
"""

import dataclasses
import warnings
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

import mjxsim
from bench.measure import SAMPLES, Row, Unavailable, paired_ratio, seconds_in_turns
from bench.workload import MID_MOTION, SUBSTEPS, Workload, splats_in_world
from mjxsim.scans.colliders import make_colliders
from mjxsim.tasks import Navigate
from mjxsim.tools.wander import Wander

_WORLDS = 64
_EVERY = 5

Timed = Callable[[int], object]  # given the number of the turn


def run(work: Workload, cost: str) -> Iterator[Row]:
    if not work.scene.splats:
        raise Unavailable("the scene has no splats")
    warnings.filterwarnings("ignore", ".*(mjxsim collide|navigate brings)")
    sim, functions = _COSTS[cost](work)
    with_it, without = seconds_in_turns(functions, range(2 * SAMPLES + 1))
    yield {
        "config": {"cost": cost},
        "geoms": sim.scene.model.ngeom,
        "physics": sim.physics,
        "with_ms": 1e3 * float(np.median(with_it)) / _WORLDS,
        "without_ms": 1e3 * float(np.median(without)) / _WORLDS,
        "ratio": paired_ratio(with_it, without),
    }


def _with_colliders(scene: mjxsim.Scene) -> mjxsim.Scene:
    colliders = make_colliders(splats_in_world(scene))
    return scene._edited(lambda spec: colliders.attach_to(spec, "room/"))


def _physics_of_scene(work: Workload) -> tuple[mjxsim.Sim, list[Timed]]:
    def stepping(sim: mjxsim.Sim) -> Timed:
        wander = Wander(work.model, work.keyframe, _WORLDS)
        state = sim.reset(jax.random.key(0))
        for time in np.arange(0, MID_MOTION, sim.dt):
            state = sim.step(state, wander(time))
        return lambda _: sim.step(state, state.data.ctrl)

    scenes = (_with_colliders(work.scene), work.scene)
    sims = [mjxsim.Sim(scene, _WORLDS, SUBSTEPS, work.keyframe) for scene in scenes]
    return sims[0], [stepping(sim) for sim in sims]


def _physics_of_navigate(work: Workload) -> tuple[mjxsim.Sim, list[Timed]]:
    bare = mujoco.MjSpec.from_string('<mujoco><worldbody><geom type="plane" size="2 2 1"/></worldbody></mujoco>')
    envs = [mjxsim.make("navigate", _WORLDS, scene) for scene in (work.scene, mjxsim.Scene.from_spec(bare))]
    return envs[0].sim, [_by_expert(env, env.act) for env in envs]


def _step_of_lift(work: Workload) -> tuple[mjxsim.Sim, list[Timed]]:
    envs = [mjxsim.make("lift", _WORLDS, scene) for scene in (_with_colliders(work.scene), work.scene)]
    return envs[0].sim, [_by_expert(env, env.step) for env in envs]


def _by_expert(env: mjxsim.Env, advance: Callable[..., tuple[mjxsim.EnvState, mjxsim.Step]]) -> Timed:
    """Make a function whose every call takes the next step of an episode."""
    state, _ = env.reset(jax.random.key(0))

    def take_step(_: int) -> mjxsim.Step:
        nonlocal state
        state, step = advance(state, env.expert(state))
        return step

    return take_step


def _skipped_frames(work: Workload) -> tuple[mjxsim.Sim, list[Timed]]:
    def observing(every: int) -> tuple[mjxsim.Env, Timed]:
        task = Navigate()
        task.cameras = {"head": {"width": 128, "height": 128, "every": every}}
        env = mjxsim.make(task, _WORLDS, work.scene)
        state, _ = env.reset(jax.random.key(0))
        state, step = env.act(state, jnp.zeros((_WORLDS, env.action_size)))
        # The episodes are out of step with each other, as they soon are in training.
        return env, lambda turn: env.observe(dataclasses.replace(state, steps=jnp.arange(_WORLDS) + turn), step)

    env, skipping = observing(_EVERY)
    return env.sim, [skipping, observing(1)[1]]


def _lidar(work: Workload) -> tuple[mjxsim.Sim, list[Timed]]:
    env = mjxsim.make("navigate", _WORLDS, work.scene)
    state, _ = env.reset(jax.random.key(0))
    (name,) = env.cameras
    lidar = env.sim.camera(name, rings=16, columns=360)
    camera = env.sim.camera(name)
    return env.sim, [lambda _: env.sim.render(lidar, state.sim), lambda _: env.sim.render(camera, state.sim)]


_COSTS = {
    "colliders, navigate's physics": _physics_of_navigate,
    "colliders, lift's whole step": _step_of_lift,
    "colliders, the arm's physics": _physics_of_scene,
    "every=5": _skipped_frames,
    "lidar": _lidar,
}
