"""The user's own cameras, as poses in a scan's file: from an MJCF scene, or from a trainer's cameras.json."""

import json
from pathlib import Path

import mujoco
import numpy as np

from render.formats.common import MALFORMED_JSON
from render.support.errors import UserError
from render.support.mjcf import read_spec
from render.tools.survey import Pose

_OPENCV_TO_MUJOCO = np.diag([1.0, -1, -1])
_USUAL_ASPECT = 4 / 3  # for a camera that has no resolution


def read_cameras(path: Path, scan: Path) -> list[Pose]:
    """The poses in `path` from which `scan` is seen."""
    if not path.is_file():
        raise UserError(f"--cameras {path}: no such file")
    poses = _from_json(path) if path.suffix.lower() == ".json" else _from_mjcf(path, scan)
    if not poses:
        raise UserError(f"--cameras {path}: it holds no camera")
    return poses


def _from_json(path: Path) -> list[Pose]:
    """The list that INRIA's trainer writes beside a scan."""
    try:
        return [
            Pose(
                position=np.array(camera["position"], float).reshape(3),
                axes=np.array(camera["rotation"], float).reshape(3, 3) @ _OPENCV_TO_MUJOCO,
                fovy=_field_of_view(max(camera["width"] / camera["fx"], camera["height"] / camera["fy"]) / 2),
            )
            for camera in json.loads(path.read_bytes())
        ]
    except (*MALFORMED_JSON, ZeroDivisionError) as error:
        expected = "a list of cameras with position, rotation, width, height, fx and fy"
        raise UserError(f"--cameras {path}: not {expected} ({type(error).__name__}: {error})") from None


def _from_mjcf(path: Path, scan: Path) -> list[Pose]:
    """Every camera, at each keyframe and at the model's default pose."""
    try:
        spec = read_spec(path)
        model = spec.compile()
    except ValueError as error:
        raise UserError(f"--cameras {path}: {' '.join(str(error).split())}") from None
    site = _carrier(spec, path, scan)
    scale = next((numeric.data[0] for numeric in spec.numerics if numeric.name == f"{site}:splat_scale"), 1.0)
    data = mujoco.MjData(model)
    poses = []
    for keyframe in range(-1, model.nkey):  # MuJoCo takes -1 for the default pose
        mujoco.mj_resetDataKeyframe(model, data, keyframe)
        mujoco.mj_forward(model, data)
        origin = np.zeros(3) if site == "world" else data.site(site).xpos
        turn = np.eye(3) if site == "world" else data.site(site).xmat.reshape(3, 3)
        for camera in range(model.ncam):
            across, down = model.cam_resolution[camera]
            aspect = across / down if across > 1 else _USUAL_ASPECT
            half_height = np.tan(np.radians(model.cam_fovy[camera]) / 2)
            position = (data.cam_xpos[camera] - origin) @ turn / scale
            axes = turn.T @ data.cam_xmat[camera].reshape(3, 3)
            poses.append(Pose(position, axes, _field_of_view(half_height * max(aspect, 1))))
    return poses


def _carrier(spec: mujoco.MjSpec, path: Path, scan: Path) -> str:
    """The site that carries this scan, or the scene's only scan. In a scene with none, it lies in the world."""
    files = {text.name.removesuffix(":splat"): text.data for text in spec.texts if text.name.endswith(":splat")}
    sites = [site for site, file in files.items() if (path.parent / file).resolve() == scan.resolve()] or list(files)
    if len(sites) > 1:
        raise UserError(f"--cameras {path}: it is unclear which of the sites {', '.join(sites)} carries {scan}")
    if sites and sites[0] != "world" and spec.site(sites[0]) is None:
        raise UserError(f"--cameras {path}: it puts a scan on the site {sites[0]!r}, which it lacks")
    return sites[0] if sites else "world"


def _field_of_view(half_tangent: float) -> float:
    return float(np.degrees(2 * np.arctan(half_tangent)))
