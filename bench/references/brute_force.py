"""Splats one at a time in float64, by gsplat 1.5.3's arithmetic. It shares no code with the renderer."""

from collections.abc import Mapping
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import sph_harm_y

import render


class Blended(NamedTuple):
    color: np.ndarray  # (H, W, 3), without what lies behind
    passing: np.ndarray  # (H, W), the weight of what lies behind


def harmonics(directions: np.ndarray, count: int) -> np.ndarray:
    """(N, count) real spherical harmonics, from SciPy's complex ones."""
    polar, azimuth = np.arccos(np.clip(directions[:, 2], -1, 1)), np.arctan2(directions[:, 1], directions[:, 0])
    columns = []
    for degree in range(round(count**0.5)):
        for order in range(-degree, degree + 1):
            value = sph_harm_y(degree, abs(order), polar, azimuth) * (np.sqrt(2) if order else 1)
            columns.append(value.imag if order < 0 else value.real)
    return np.stack(columns, 1)


def pinhole(model: mujoco.MjModel, camera: int, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if (sensor := model.cam_sensorsize[camera]).all():
        return model.cam_intrinsic[camera, :2] / sensor * size, (0.5 - model.cam_intrinsic[camera, 2:] / sensor) * size
    return np.full(2, size[1] / 2 / np.tan(np.radians(model.cam_fovy[camera]) / 2)), size / 2


def _in_camera(data: mujoco.MjData, camera: int, site: str, splats: render.Splats) -> list[np.ndarray]:
    """Means, axes (columns as long as the standard deviations), opacities, colours and the antialiasing flag."""
    turn, origin = (np.eye(3), 0) if site == "world" else (data.site(site).xmat.reshape(3, 3), data.site(site).xpos)
    to_camera = np.diag([1, -1, -1]) @ data.cam_xmat[camera].reshape(3, 3).T
    offsets = np.asarray(splats.means, float) @ turn.T + origin - data.cam_xpos[camera]
    axes = (
        Rotation.from_quat(np.asarray(splats.quats), scalar_first=True).as_matrix() * np.asarray(splats.scales)[:, None]
    )
    basis = harmonics(offsets @ turn / np.linalg.norm(offsets, axis=1, keepdims=True), splats.sh.shape[1])
    color = np.maximum(np.einsum("nk,nkc->nc", basis, np.asarray(splats.sh, float)) + 0.5, 0)
    flags = np.full(len(splats), splats.antialiased)
    return [offsets @ to_camera.T, to_camera @ turn @ axes, np.asarray(splats.opacities, float), color, flags]


def draw_splats(
    model: mujoco.MjModel,
    data: mujoco.MjData,
    splats: Mapping[str, render.Splats],
    camera: str | int,
    width: int,
    height: int,
    mesh_depth: np.ndarray | None = None,
) -> Blended:
    """A splat counts at a pixel where its densest point along that pixel's ray is nearer than `mesh_depth`."""
    out, passing = np.zeros((height, width, 3)), np.ones((height, width))
    if not splats:
        return Blended(out, passing)
    index, size = model.camera(camera).id, np.array([width, height])
    focal, principal = pinhole(model, index, size)
    fields = [np.concatenate(f) for f in zip(*(_in_camera(data, index, *item) for item in splats.items()), strict=True)]
    order = np.argsort(fields[0][:, 2], kind="stable")
    order = order[fields[0][order, 2] >= model.vis.map.znear * model.stat.extent]
    mean, axes, opacity, color, antialiased = (field[order] for field in fields)

    tangent = mean[:, :2] / mean[:, 2:]
    held = np.clip(tangent, -(principal + 0.15 * size) / focal, (1.15 * size - principal) / focal)
    screen = (axes[:, :2] - held[..., None] * axes[:, 2:]) * (focal / mean[:, 2:])[..., None]
    sharp = screen @ screen.swapaxes(1, 2)
    covariance = sharp + 0.3 * np.eye(2)
    opacity = opacity * np.where(antialiased, np.sqrt(np.abs(np.linalg.det(sharp)) / np.linalg.det(covariance)), 1)
    conic, centre = np.linalg.inv(covariance), tangent * focal + principal
    reach = 3.4 * np.sqrt(covariance[:, [0, 1], [0, 1]])
    first, last = (np.clip(np.round(centre + side * reach), 0, size).astype(int) for side in (-1, 1))

    xs, ys = np.arange(width) + 0.5, np.arange(height) + 0.5
    rays = np.dstack([*np.meshgrid((xs - principal[0]) / focal[0], (ys - principal[1]) / focal[1]), passing])
    for i in np.flatnonzero((first < last).all(1) & (opacity >= 1 / 255)):
        window = np.s_[first[i, 1] : last[i, 1], first[i, 0] : last[i, 0]]
        if not (before := passing[window]).any():
            continue
        dx, dy = xs[window[1]] - centre[i, 0], ys[window[0], None] - centre[i, 1]
        alpha = opacity[i] * np.exp(-0.5 * (conic[i, 0, 0] * dx**2 + conic[i, 1, 1] * dy**2) - conic[i, 0, 1] * dx * dy)
        alpha = np.minimum(alpha, 0.999) * (alpha >= 1 / 255)
        if mesh_depth is not None and mesh_depth[window].min() < np.inf:
            whiten = axes[i] / np.maximum((axes[i] ** 2).sum(0), 1e-24)
            along = rays[window] @ whiten
            alpha *= along @ (mean[i] @ whiten) < mesh_depth[window] * (along**2).sum(2)
        goes_on = before * (1 - alpha) > 1e-4
        out[window] += (before * alpha * goes_on)[..., None] * color[i]
        passing[window] = before * (1 - alpha) * goes_on
    return Blended(out, passing)
