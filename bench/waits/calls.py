"""Calls from Python to time. Each takes a scene, and returns a function that takes one step of `WORLDS` worlds."""

import importlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import mjxsim
from bench.measure import import_peer
from mjxsim import adapters
from mjxsim.keyframes import home_keyframe
from render.common.names import names

WORLDS = 64

Step = Callable[[], object]


def _sim(source: str, cameras: int = 0, is_curved: bool = False, **options: Any) -> Step:
    scene = mjxsim.load_scene(source)
    if is_curved:
        scene.model.cam_distortion[:, 0] = -0.2
    sim = mjxsim.Sim(scene, WORLDS, 50, home_keyframe(scene.model))
    renderers = [sim.camera(name, **options) for name in names(scene.model, "camera")[:cameras]]
    state = sim.reset(jax.random.key(0))

    def step() -> object:
        nonlocal state
        state = sim.step(state, state.data.ctrl)
        return state, [sim.render(renderer, state) for renderer in renderers]

    return step


def _env(source: str) -> Step:
    env = mjxsim.make("lift", WORLDS, source)
    state, _ = env.reset(jax.random.key(0))

    def step() -> object:
        nonlocal state
        state, outcome = env.step(state, env.expert(state))
        return outcome

    return step


def _adapted(source: str, library: str) -> Step:
    peer = import_peer(library)
    env = mjxsim.make("reach", WORLDS, source)
    action = np.zeros((WORLDS, env.action_size), np.float32)
    if library == "rsl_rl":
        in_torch = adapters.rsl_rl(env)
        return lambda: in_torch.step(import_peer("torch").from_numpy(action))
    if library == "brax":
        in_brax = adapters.brax(env)
        state = jax.jit(in_brax.reset)(jax.random.split(jax.random.key(0), WORLDS))
        step = jax.jit(in_brax.step)
        return lambda: step(state, action)
    is_gym = peer.__name__ == "gymnasium"
    adapted = importlib.import_module("mjxsim.gym").VectorEnv(env) if is_gym else adapters.sb3(env)
    adapted.reset()
    return lambda: adapted.step(action)


CALLS: dict[str, Callable[[str], Step]] = {
    "Sim.step": _sim,
    "with two cameras": lambda source: _sim(source, cameras=2, width=64, height=64),
    "with depth": lambda source: _sim(source, cameras=1, width=64, height=64, outputs=("rgb", "depth")),
    "with a curved lens": lambda source: _sim(source, cameras=1, is_curved=True, width=64, height=64),
    "with a lidar": lambda source: _sim(source, cameras=1, rings=16, columns=360),
    "Env.step of lift": _env,
    **{
        f"the adapter for {library}": lambda source, library=library: _adapted(source, library)  # type: ignore[misc]
        for library in ("gymnasium", "stable_baselines3", "rsl_rl", "brax")
    },
}
