"""Digests of a run's scene and task, so that resuming notices when either has changed."""

import ast
import hashlib
import sys
from pathlib import Path
from typing import Any

import numpy as np

import mjxsim

# What users set. Fields that MuJoCo derives, or adds in a later version, would refuse runs that nobody changed.
_FIELDS = """qpos0 key_qpos key_qvel key_ctrl body_parentid body_pos body_quat body_mass body_inertia body_ipos
body_gravcomp jnt_type jnt_pos jnt_axis jnt_range jnt_stiffness dof_damping dof_armature dof_frictionloss geom_type
geom_bodyid geom_size geom_pos geom_quat geom_rgba geom_matid geom_group geom_friction geom_contype geom_conaffinity
geom_condim geom_solref geom_solimp geom_margin site_pos site_quat cam_pos cam_quat cam_fovy cam_intrinsic
cam_distortion light_pos light_dir light_diffuse light_ambient light_specular mat_rgba mat_texid tex_data mesh_vert
mesh_face hfield_data eq_data eq_solref exclude_signature pair_geom1 pair_geom2 tendon_stiffness wrap_prm
actuator_trnid actuator_gear actuator_gainprm actuator_biasprm actuator_dynprm actuator_ctrlrange actuator_forcerange
cam_projection cam_sensorsize jnt_actfrcrange jnt_limited geom_priority geom_gap pair_friction pair_solref eq_active0
mat_texrepeat mat_emission mat_specular light_type light_castshadow tendon_damping tendon_range qpos_spring"""
_OPTIONS = """timestep gravity wind density viscosity integrator cone impratio solver tolerance iterations ls_iterations
noslip_iterations disableflags enableflags"""
_MIXER, _BLOCK = np.uint64(0x9E3779B97F4A7C15), 1 << 20
_ROUNDING = 2e-6  # of an array's length; float32 gives a twentieth of this


def _digest(values: list[Any]) -> str:
    digest = hashlib.sha256()
    for value in values:
        # Adding zero turns -0.0, which rounding may leave, into 0.0.
        digest.update(value.encode() if isinstance(value, str) else (np.asarray(value, "f4").round(5) + 0).tobytes())
    return digest.hexdigest()


def _fingerprint(array: Any) -> list[float]:
    """Its sum under random weights, and its length. Unlike a digest, these survive another processor's rounding."""
    flat, sums = np.asarray(array).ravel(), np.zeros(2)
    for start in range(0, len(flat), _BLOCK):
        values = flat[start : start + _BLOCK].astype(float)
        hashed = np.arange(start + 1, start + 1 + len(values), dtype=np.uint64) * _MIXER
        weights = ((hashed ^ hashed >> 32) * _MIXER) / 2.0**63 - 1
        sums += weights @ values, values @ values
    return [float(sums[0]), float(sums[1] ** 0.5)]


def differences(stored: dict[str, Any], env: mjxsim.Env) -> list[str]:
    """Which of "scene" and "task" are not as they were when `identity` gave `stored`."""
    now = identity(env)
    same = {name: stored[name] == now[name] for name in ("scene", "task")}
    if same["scene"] and now["scans"]:
        then = np.array(stored["scans"])
        same["scene"] = (np.abs(then - now["scans"]) <= _ROUNDING * then[:, 1:]).all()
    return [name for name in same if not same[name]]


def identity(env: mjxsim.Env) -> dict[str, Any]:
    (model, scans), task = (env.sim.scene.model, env.sim.scene.splats), env.task
    scene = [getattr(model, name) for name in _FIELDS.split()] + [getattr(model.opt, name) for name in _OPTIONS.split()]
    scene += [model.vis.headlight.ambient, model.vis.headlight.diffuse]
    fingerprints: list[list[float]] = []
    for site, scan in sorted(scans.items()):
        scene += [site, scan.antialiased, str(scan.sh.shape)]
        fingerprints += map(_fingerprint, (scan.means, scan.quats, scan.scales, scan.opacities, scan.sh))
    rules: list[Any] = [task.action_size, task.max_steps, env.dt]
    # The user's own classes, without comments or layout. Built-in ones may be rewritten by a release.
    for kind in type(task).__mro__:
        if not kind.__module__.startswith("mjxsim.") and (
            file := getattr(sys.modules.get(kind.__module__), "__file__", None)
        ):
            rules.append(ast.unparse(ast.parse(Path(file).read_bytes())))
    return {"scene": _digest(scene), "task": _digest(rules), "scans": fingerprints}
