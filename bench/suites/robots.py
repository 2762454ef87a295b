"""One of Menagerie's robots under physics="auto": its error and its time against C MuJoCo, and the wait to start.

The poses are those with the most contacts that random controls reach. Error is the largest in qpos after 25 steps.
Beside it stands C's own sensitivity: how far it ends from itself when its start is nudged by float32's rounding.
From some poses C itself blows up, and restarts without a word. There is no qpos to compare then: exactly those worlds
must be reported as diverged.
"""

import dataclasses
import time
from collections.abc import Iterator

import jax
import mujoco
import numpy as np

import mjxsim
from bench import menagerie
from bench.measure import Row, paired_ratio, seconds_in_turns, status
from bench.workload import Workload
from render.common.errors import UserError

STEPS = 25
MOST_ERROR = 1e-3
MOST_SENSITIVITIES = 10
MOST_TIMES_C = 1.5
MOST_FIRST_STEP_S = 15
_POSES = 8
_WORLDS = 32
_SAMPLES = 5
_STATE = ("time", "qpos", "qvel", "act", "history", "qacc_warmstart", "ctrl", "mocap_pos", "mocap_quat", "plugin_state")
_BLOW_UPS = (mujoco.mjtWarning.mjWARN_BADQPOS, mujoco.mjtWarning.mjWARN_BADQVEL, mujoco.mjtWarning.mjWARN_BADQACC)

Start = dict[str, np.ndarray]  # the fields of _STATE, in float32


def run(work: Workload, robot: str, folder: str) -> Iterator[Row]:
    """Measure `robot`, which is the path of a scene within `folder`."""
    jax.config.update("jax_enable_compilation_cache", False)
    config = {"robot": robot}
    began = time.perf_counter()
    scene = menagerie.load(folder, robot)
    model = scene.model
    try:
        sim = mjxsim.Sim(scene, _WORLDS, STEPS)
    except UserError as refusal:
        yield {"config": config, "status": "skipped" if model.nflex else "fail", "reason": str(refusal)}
        return
    state = sim.reset(jax.random.key(0))
    jax.block_until_ready(sim.step(state, state.data.ctrl))
    first_step_s = time.perf_counter() - began

    rng = np.random.default_rng(0)
    poses = [menagerie.in_contact(model, rng) for _ in range(_POSES)]
    starts = [{name: np.array(getattr(pose, name), np.float32) for name in _STATE} for pose in poses]
    worlds = [starts[world % _POSES] for world in range(_WORLDS)]
    stacked = {name: np.stack([start[name] for start in worlds]) for name in _STATE}
    state = jax.device_put(dataclasses.replace(state, data=state.data.replace(**stacked)))
    scratch = mujoco.MjData(model)

    def step_ours(_: int) -> mjxsim.State:
        return sim.step(state, state.data.ctrl)

    def step_c(_: int) -> None:
        for start in worlds:
            _in_c(model, scratch, start)

    ours, theirs = seconds_in_turns([step_ours, step_c], range(_SAMPLES + 1))
    end = step_ours(0)
    found = np.asarray(end.data.qpos[:_POSES])
    wanted, blows_up = map(np.array, zip(*(_reference(model, start) for start in starts), strict=True))
    nudged = np.stack([_in_c(model, scratch, _nudged(start, rng)) for start in starts])
    error = np.abs(found - wanted)[~blows_up].max(1, initial=0)
    sensitivity = np.abs(nudged - wanted)[~blows_up].max(1, initial=0)

    is_close = (error <= np.maximum(MOST_ERROR, MOST_SENSITIVITIES * sensitivity)).all()
    is_right = is_close and np.array_equal(end.diverged[:_POSES], blows_up)
    times_c = paired_ratio(ours, theirs)
    yield {
        "config": config,
        "physics": sim.physics,
        "contacts": float(np.mean([pose.ncon for pose in poses])),
        "blow_ups": int(blows_up.sum()),
        "error": float(error.max(initial=0)),
        "sensitivity": float(sensitivity.max(initial=0)),
        "c_us_per_world_step": 1e6 * float(np.median(theirs)) / _WORLDS / STEPS,
        "times_c": times_c,
        "first_step_s": first_step_s,
        "status": status(is_right and times_c <= MOST_TIMES_C and first_step_s <= MOST_FIRST_STEP_S),
    }


def _in_c(model: mujoco.MjModel, data: mujoco.MjData, start: Start) -> np.ndarray:
    """Return the qpos that C MuJoCo reaches."""
    for name, value in start.items():
        setattr(data, name, value)
    mujoco.mj_step(model, data, STEPS)
    return data.qpos.copy()


def _reference(model: mujoco.MjModel, start: Start) -> tuple[np.ndarray, bool]:
    """Return the qpos that C MuJoCo reaches, and whether it blew up on the way."""
    data = mujoco.MjData(model)
    qpos = _in_c(model, data, start)
    return qpos, any(data.warning[kind].number for kind in _BLOW_UPS)


def _nudged(start: Start, rng: np.random.Generator) -> Start:
    """Return the start with each position and velocity moved to a neighbouring float32."""
    nudged = dict(start)
    for name in ("qpos", "qvel"):
        towards = rng.choice(np.array([-np.inf, np.inf], np.float32), start[name].shape)
        nudged[name] = np.nextafter(start[name], towards)
    return nudged
