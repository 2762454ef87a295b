"""Run's identity: digests of its scene and task, so that resuming notices when either has changed."""

import ast
import contextlib
import dataclasses
import hashlib
import importlib.util
import inspect
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import mujoco
import numpy as np
from jax.typing import ArrayLike

import mjxsim
from train.runs import fingerprints

# All that stored identities without a "model" know of one.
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
_OUR_PACKAGES = ("mjxsim", "render", "train", "bench")
_TABLES = (list, tuple, dict, np.ndarray, jax.Array)

Identity = dict[str, Any]  # JSON, as `identity` gives it


def identity(env: mjxsim.Env, task_is_object: bool = False) -> Identity:
    """Return the identity of an Env's scene and task.

    Args:
        env: The environment.
        task_is_object: Whether the task was given from Python. Its file may then be a script that trains, which users
            edit for other reasons, or there may be none. So only its own methods and attributes count.

    Returns:
        "model", a fingerprint of each field of the compiled model; "sites", which scans it has; "scans", a fingerprint
        of each array of each; "task", a digest of the task's sizes and source; and "borrowed", a digest of the user's
        modules that it imports, or of an object's tables.
    """
    scene = env.sim.scene
    scans = [scan for _, scan in sorted(scene.splats.items())]
    arrays = [array for scan in scans for array in (scan.means, scan.quats, scan.scales, scan.opacities, scan.sh)]
    code = _members(env.task) if task_is_object else _user_sources(env.task)
    task: list[ArrayLike | str] = [env.task.action_size, env.task.max_steps, env.dt, *code]
    if isinstance(env.task.real, mjxsim.Real):
        task.append(str(dataclasses.astuple(env.task.real)))
    return {
        "model": fingerprints.of_model(scene.model),
        "sites": _digest(_sites(scene)),
        "scans": list(map(fingerprints.of_array, arrays)),
        "task": _digest(task),
        "borrowed": _digest(_tables(env.task) if task_is_object else _imported_sources(env.task)),
        "task_is_object": task_is_object,
    }


def source_digest(file: Path) -> str:
    """Hash a digest of a Python file, without its comments or layout."""
    return _digest([_source(file)])


def differences(stored: Identity, env: mjxsim.Env) -> list[str]:
    """Find which of "scene" and "task" are not as they were when `identity` gave `stored`."""
    current = identity(env, stored.get("task_is_object", False))
    if "model" in stored:
        is_same = fingerprints.same_models(stored["model"], current["model"]) and stored["sites"] == current["sites"]
    else:
        is_same = stored["scene"] == _digest([*_model_values(env.sim.scene.model), *_sites(env.sim.scene)])
    changed = []
    if not (is_same and fingerprints.same_arrays(stored["scans"], current["scans"])):
        changed.append("scene")
    if stored["task"] != current["task"] or stored.get("borrowed") not in (None, current["borrowed"]):
        changed.append("task")
    return changed


def _sites(scene: mjxsim.Scene) -> list[ArrayLike | str]:
    return [
        fact for site, scan in sorted(scene.splats.items()) for fact in (site, scan.antialiased, str(scan.sh.shape))
    ]


def _model_values(model: mujoco.MjModel) -> list[ArrayLike | str]:
    fields = [getattr(model, name) for name in _MODEL_FIELDS.split()]
    options = [getattr(model.opt, name) for name in _OPTION_FIELDS.split()]
    return [*fields, *options, model.vis.headlight.ambient, model.vis.headlight.diffuse]


def _user_sources(task: mjxsim.Task) -> list[str]:
    """Read the files of the user's own classes, without comments or layout. A release may rewrite built-in ones."""
    sources = []
    for task_class in type(task).__mro__:
        file = getattr(sys.modules.get(task_class.__module__), "__file__", None)
        if file and not task_class.__module__.startswith("mjxsim."):
            sources.append(_source(Path(file)))
    return sources


def _imported_sources(task: mjxsim.Task) -> list[str]:
    """Read likewise the user's modules that those files import, and all that they import in turn."""
    sources: dict[Path, str] = {}
    waiting = [sys.modules.get(task_class.__module__) for task_class in type(task).__mro__]
    while waiting:
        module = waiting.pop()
        file = _own_file(module)
        if module is None or file is None or file in sources:
            continue
        sources[file] = _source(file)
        waiting += [sys.modules.get(name) for name in _imported_names(sources[file], module.__package__ or "")]
    return sorted(sources.values())


def _own_file(module: types.ModuleType | None) -> Path | None:
    """Find a module's source, unless that is Python's, ours or an installed package's."""
    file = Path(getattr(module, "__file__", None) or "")
    if module is None or file.suffix != ".py" or module.__name__.partition(".")[0] in _OUR_PACKAGES:
        return None
    is_installed = "site-packages" in file.parts or file.is_relative_to(sysconfig.get_path("stdlib"))
    return None if is_installed else file


def _imported_names(source: str, package: str) -> Iterator[str]:
    """Name the modules that imports outside functions may mean. Those inside may not have run yet."""
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def _tables(task: mjxsim.Task) -> list[ArrayLike | str]:
    """Collect the numbers and strings in the lists, dicts and arrays among the task's public attributes."""
    found: list[ArrayLike | str] = []
    for name in dir(task):
        value = inspect.getattr_static(task, name)
        if name.startswith("_") or name == "training" or not isinstance(value, _TABLES):
            continue
        with contextlib.suppress(ValueError, TypeError):  # as for a dict with keys of several types
            for path, leaf in jax.tree.leaves_with_path(value):
                if isinstance(leaf, str) or np.asarray(leaf).dtype.kind in "biuf":
                    found += [name, jax.tree_util.keystr(path), leaf]
    return found


def _source(file: Path) -> str:
    return ast.unparse(ast.parse(file.read_bytes()))


def _members(task: mjxsim.Task) -> list[str]:
    """Collect the methods of the user's own classes, and the numbers and strings among the task's public attributes."""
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
