"""A run's identity: digests of its scene and task, so that resuming notices when either has changed."""

import ast
import hashlib
import sys
import types
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from jax.typing import ArrayLike

import mjxsim

# What users set. Fields that MuJoCo derives, or adds in a later version, would refuse runs that nobody changed.
_MODEL_FIELDS = """
qpos0 key_qpos key_qvel key_ctrl body_parentid body_pos body_quat body_mass body_inertia body_ipos body_gravcomp
jnt_type jnt_pos jnt_axis jnt_range jnt_stiffness dof_damping dof_armature dof_frictionloss geom_type geom_bodyid
geom_size geom_pos geom_quat geom_rgba geom_matid geom_group geom_friction geom_contype geom_conaffinity geom_condim
geom_solref geom_solimp geom_margin site_pos site_quat cam_pos cam_quat cam_fovy cam_intrinsic cam_distortion light_pos
light_dir light_diffuse light_ambient light_specular mat_rgba mat_texid tex_data mesh_vert mesh_face hfield_data eq_data
eq_solref exclude_signature pair_geom1 pair_geom2 tendon_stiffness wrap_prm actuator_trnid actuator_gear
actuator_gainprm actuator_biasprm actuator_dynprm actuator_ctrlrange actuator_forcerange cam_projection cam_sensorsize
jnt_actfrcrange jnt_limited geom_priority geom_gap pair_friction pair_solref eq_active0 mat_texrepeat mat_emission
mat_specular light_type light_castshadow tendon_damping tendon_range qpos_spring
"""
_OPTION_FIELDS = """
timestep gravity wind density viscosity integrator cone impratio solver tolerance iterations ls_iterations
noslip_iterations disableflags enableflags
"""
_DECIMALS = 5  # of a number that go into a digest
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
_BLOCK = 1 << 20  # values of a scan that are held as float64 at once
_ROUNDING = 2e-6  # of an array's norm; float32 gives a twentieth of this

Identity = dict[str, Any]  # JSON, as `identity` gives it


def identity(env: mjxsim.Env, task_is_object: bool = False) -> Identity:
    """The identity of an Env's scene and task.

    Args:
        env: The environment.
        task_is_object: Whether the task was given from Python. Its file may then be a script that trains, which users
            edit for other reasons, or there may be none. So only its own methods and attributes count.

    Returns:
        "scene", a digest of the model and of which scans it has; "task", a digest of the task's sizes and source; and
        "scans", a fingerprint of each array of each scan.
    """
    scene = _model_values(env.sim.scene.model)
    fingerprints: list[list[float]] = []
    for site, scan in sorted(env.sim.scene.splats.items()):
        scene += [site, scan.antialiased, str(scan.sh.shape)]
        arrays = (scan.means, scan.quats, scan.scales, scan.opacities, scan.sh)
        fingerprints += [_fingerprint(array) for array in arrays]
    code = _members(env.task) if task_is_object else _user_sources(env.task)
    task: list[ArrayLike | str] = [env.task.action_size, env.task.max_steps, env.dt, *code]
    return {"scene": _digest(scene), "task": _digest(task), "scans": fingerprints, "task_is_object": task_is_object}


def source_digest(file: Path) -> str:
    """A digest of a Python file, without its comments or layout."""
    return _digest([_source(file)])


def differences(stored: Identity, env: mjxsim.Env) -> list[str]:
    """Which of "scene" and "task" are not as they were when `identity` gave `stored`."""
    current = identity(env, stored.get("task_is_object", False))
    changed = []
    if stored["scene"] != current["scene"] or not _same_scans(stored, current):
        changed.append("scene")
    if stored["task"] != current["task"]:
        changed.append("task")
    return changed


def _model_values(model: mujoco.MjModel) -> list[ArrayLike | str]:
    fields = [getattr(model, name) for name in _MODEL_FIELDS.split()]
    options = [getattr(model.opt, name) for name in _OPTION_FIELDS.split()]
    return [*fields, *options, model.vis.headlight.ambient, model.vis.headlight.diffuse]


def _user_sources(task: mjxsim.Task) -> list[str]:
    """The files of the user's own classes, without comments or layout. A release may rewrite the built-in ones."""
    sources = []
    for task_class in type(task).__mro__:
        file = getattr(sys.modules.get(task_class.__module__), "__file__", None)
        if file and not task_class.__module__.startswith("mjxsim."):
            sources.append(_source(Path(file)))
    return sources


def _source(file: Path) -> str:
    return ast.unparse(ast.parse(file.read_bytes()))


def _members(task: mjxsim.Task) -> list[str]:
    """The methods of the user's own classes, and the numbers and strings among the task's public attributes."""
    members: dict[str, object] = {}
    for task_class in reversed(type(task).__mro__[:-1]):
        if not task_class.__module__.startswith("mjxsim."):
            members |= {f"{task_class.__name__}.{name}": value for name, value in vars(task_class).items()}
    members |= {name: value for name, value in vars(task).items() if not name.startswith("_")}
    found = []
    for name, value in sorted(members.items()):
        if isinstance(value, types.FunctionType):
            found += [name, *_instructions(value.__code__)]
        elif isinstance(value, int | float | str) and ".__" not in name:
            found += [name, repr(value)]
    return found


def _instructions(code: types.CodeType) -> list[str]:
    found = [code.co_code.hex(), *code.co_names]
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            found += _instructions(constant)
        elif not isinstance(constant, frozenset):  # whose order changes between processes
            found.append(repr(constant))
    return found


def _digest(values: Iterable[ArrayLike | str]) -> str:
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, str):
            digest.update(value.encode())
        else:
            rounded = np.asarray(value, np.float32).round(_DECIMALS)
            digest.update((rounded + 0).tobytes())  # adding zero turns -0.0, which rounding may leave, into 0.0
    return digest.hexdigest()


def _fingerprint(array: ArrayLike) -> list[float]:
    """An array's sum under random weights, and its norm. Unlike a digest, they survive another processor's rounding."""
    flat = np.asarray(array).ravel()
    weighted_sum = 0.0
    sum_of_squares = 0.0
    for start in range(0, len(flat), _BLOCK):
        values = flat[start : start + _BLOCK].astype(float)
        weighted_sum += _weights(start, len(values)) @ values
        sum_of_squares += values @ values
    return [float(weighted_sum), float(sum_of_squares**0.5)]


def _weights(start: int, count: int) -> np.ndarray:
    """Numbers in [-1, 1], hashed from their positions since NumPy's generators may change between versions."""
    hashed = np.arange(start + 1, start + 1 + count, dtype=np.uint64) * _HASH_MULTIPLIER
    hashed = (hashed ^ (hashed >> 32)) * _HASH_MULTIPLIER
    return hashed / 2.0**63 - 1


def _same_scans(stored: Identity, current: Identity) -> bool:
    if not current["scans"]:
        return True
    fingerprints = np.array(stored["scans"])
    norms = fingerprints[:, 1:]
    return bool((np.abs(fingerprints - current["scans"]) <= _ROUNDING * norms).all())
