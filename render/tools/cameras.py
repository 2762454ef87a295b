"""User's own cameras, as poses in a scan's file: from an MJCF scene, or from a trainer's cameras.json."""

import json
from pathlib import Path
from typing import Annotated

import msgspec
import mujoco
import numpy as np

from render.common.errors import UserError, one_line
from render.common.files import reading
from render.common.mjcf import read_spec
from render.tools.survey import Pose

_OPENCV_TO_MUJOCO = np.diag([1.0, -1, -1])
_USUAL_ASPECT = 4 / 3  # for a camera that has no resolution

_Vector = tuple[float, float, float]


def read_cameras(path: Path, scan: Path) -> list[Pose]:
    """Read the poses in `path` from which `scan` is seen."""
    if not path.is_file():
        raise UserError(f"--cameras {path}: no such file")
    poses = _from_json(path) if path.suffix.lower() == ".json" else _from_mjcf(path, scan)
    if not poses:
        raise UserError(f"--cameras {path}: it holds no camera")
    return poses


class _TrainersCamera(msgspec.Struct):
    """Entry of the list that INRIA's trainer writes beside a scan."""

    position: _Vector
    rotation: tuple[_Vector, _Vector, _Vector]
    width: float
    height: float
    fx: Annotated[float, msgspec.Meta(gt=0)]
    fy: Annotated[float, msgspec.Meta(gt=0)]

    def pose(self) -> Pose:
        if not np.isfinite([*self.position, *np.ravel(self.rotation), self.width, self.height, self.fx, self.fy]).all():
            raise ValueError(f"the camera at {list(self.position)} holds a number that is not finite")
        fovy = _field_of_view(max(self.width / self.fx, self.height / self.fy) / 2)
        return Pose(np.array(self.position), np.array(self.rotation) @ _OPENCV_TO_MUJOCO, fovy)


def _from_json(path: Path) -> list[Pose]:
    with reading(f"--cameras {path}", "list of cameras with position, rotation, width, height, fx and fy"):
        return [camera.pose() for camera in msgspec.convert(json.loads(path.read_bytes()), list[_TrainersCamera])]


def _from_mjcf(path: Path, scan: Path) -> list[Pose]:
    """Read every camera, at each keyframe and at the model's default pose."""
    try:
        spec = read_spec(path)
        model = spec.compile()
    except ValueError as error:
        raise UserError(f"--cameras {path}: {one_line(error)}") from None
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
    """Find the site that carries this scan, or the scene's only scan. In a scene with none, it lies in the world."""
    files = {text.name.removesuffix(":splat"): text.data for text in spec.texts if text.name.endswith(":splat")}
    sites = [site for site, file in files.items() if (path.parent / file).resolve() == scan.resolve()] or list(files)
    if len(sites) > 1:
        raise UserError(f"--cameras {path}: it is unclear which of the sites {', '.join(sites)} carries {scan}")
    if sites and sites[0] != "world" and spec.site(sites[0]) is None:
        raise UserError(f"--cameras {path}: it puts a scan on the site {sites[0]!r}, which it lacks")
    return sites[0] if sites else "world"


def _field_of_view(half_tangent: float) -> float:
    return float(np.degrees(2 * np.arctan(half_tangent)))
