"""Reference splat renderer: every splat at every pixel that it reaches, in float64, by gsplat 1.5.3's arithmetic.

It shares no code and no constant with the renderer that it checks. Camera coordinates are OpenCV's: x right, y down and
z forward.
"""

from collections.abc import Mapping
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import sph_harm_y

import render

MUJOCO_TO_OPENCV = np.diag([1, -1, -1])  # MuJoCo's cameras look along -z, with y up
_DILATION = 0.3  # square pixels, added to every projected covariance
_MARGIN = 0.15  # of the image's size; beyond it, the projection's Jacobian is held constant
_REACH = 3.4  # standard deviations, beyond which alpha is under _MIN_ALPHA
_MIN_ALPHA = 1 / 255
_MAX_ALPHA = 0.999
_MIN_TRANSMITTANCE = 1e-4  # a pixel is finished at the splat that would take it under this
_TILE = 16  # pixels a side that are drawn together
_RUN = 96  # splats that are blended into them together


class Blended(NamedTuple):
    """Image of splats."""

    color: np.ndarray  # (H, W, 3), without what lies behind
    transmittance: np.ndarray  # (H, W), the weight of what lies behind


class _Gaussians(NamedTuple):
    """Splats in the camera's frame."""

    mean: np.ndarray  # (N, 3)
    axes: np.ndarray  # (N, 3, 3), with columns as long as the standard deviations
    opacity: np.ndarray  # (N,)
    color: np.ndarray  # (N, 3), as seen from the camera
    antialiased: np.ndarray  # (N,)


class _Ellipses(NamedTuple):
    """Splats on the image, in pixels."""

    centre: np.ndarray  # (N, 2)
    conic: np.ndarray  # (N, 2, 2), the inverse of the covariance
    opacity: np.ndarray  # (N,)
    start: np.ndarray  # (N, 2), the first column and row that it reaches
    stop: np.ndarray  # (N, 2), one past the last


class _Pixels(NamedTuple):
    """One tile of the image."""

    x: np.ndarray  # (W,)
    y: np.ndarray  # (H,)
    rays: np.ndarray  # (H, W, 3)
    mesh_depth: np.ndarray  # (H, W)


def draw_splats(
    model: mujoco.MjModel,
    data: mujoco.MjData,
    splats: Mapping[str, render.Splats],
    camera: str | int,
    width: int,
    height: int,
    mesh_depth: np.ndarray | None = None,
) -> Blended:
    """Blend splats from front to back.

    Args:
        model: The model, for the camera's lens and near plane.
        data: The poses of the camera and the sites.
        splats: Splats by the name of the site that carries them, or "world".
        camera: The camera's name or id.
        width: Pixels.
        height: Pixels.
        mesh_depth: (height, width) metres, inf where there is no mesh. A splat counts at a pixel only if its densest
            point along that pixel's ray is nearer.
    """
    color = np.zeros((height, width, 3))
    transmittance = np.ones((height, width))
    if not splats:
        return Blended(color, transmittance)
    camera_id = model.camera(camera).id
    size = np.array([width, height])
    focal, principal = pinhole(model, camera_id, size)
    parts = [_in_camera(data, camera_id, site, own) for site, own in splats.items()]
    gaussians = _front_to_back(parts, near=model.vis.map.znear * model.stat.extent)
    ellipses = _project(gaussians, focal, principal, size)

    xs = np.arange(width) + 0.5
    ys = np.arange(height) + 0.5
    ray_x, ray_y = np.meshgrid((xs - principal[0]) / focal[0], (ys - principal[1]) / focal[1])
    rays = np.dstack([ray_x, ray_y, np.ones((height, width))])
    visible = (ellipses.start < ellipses.stop).all(axis=1) & (ellipses.opacity >= _MIN_ALPHA)
    if mesh_depth is None:
        mesh_depth = np.full((height, width), np.inf)

    def reaching(index: np.ndarray, axis: int, first: int) -> np.ndarray:
        return index[(ellipses.start[index, axis] < first + _TILE) & (ellipses.stop[index, axis] > first)]

    for top in range(0, height, _TILE):
        in_band = reaching(np.flatnonzero(visible), 1, top)
        for left in range(0, width, _TILE):
            tile = np.s_[top : top + _TILE, left : left + _TILE]
            pixels = _Pixels(xs[tile[1]], ys[tile[0]], rays[tile], mesh_depth[tile])
            color[tile], transmittance[tile] = _blend(gaussians, ellipses, reaching(in_band, 0, left), pixels)
    return Blended(color, transmittance)


def _blend(gaussians: _Gaussians, ellipses: _Ellipses, order: np.ndarray, pixels: _Pixels) -> Blended:
    """Blend the splats `order` into one tile."""
    color = np.zeros((*pixels.mesh_depth.shape, 3))
    transmittance = np.ones(pixels.mesh_depth.shape)
    for first in range(0, len(order), _RUN):
        run = order[first : first + _RUN]
        dx = pixels.x[None, None] - ellipses.centre[run, 0, None, None]
        dy = pixels.y[None, :, None] - ellipses.centre[run, 1, None, None]
        (a, b), (_, c) = ellipses.conic[run].transpose(1, 2, 0)[..., None, None]
        exponent = -0.5 * a * dx**2 - 0.5 * c * dy**2 - b * dx * dy
        alpha = ellipses.opacity[run, None, None] * np.exp(np.maximum(exponent, -20))
        shows = alpha >= _MIN_ALPHA
        if pixels.mesh_depth.min() < np.inf:
            shows &= _is_nearer(gaussians.mean[run], gaussians.axes[run], pixels.rays, pixels.mesh_depth)
        alpha = np.minimum(alpha, _MAX_ALPHA) * shows
        after = transmittance * np.cumprod(1 - alpha, axis=0)
        after *= after > _MIN_TRANSMITTANCE
        color += np.tensordot(after / (1 - alpha) * alpha, gaussians.color[run], (0, 0))
        transmittance = after[-1]
        if not transmittance.any():
            break
    return Blended(color, transmittance)


def harmonics(directions: np.ndarray, count: int) -> np.ndarray:
    """Compute (N, count) real spherical harmonics of unit vectors (N, 3), from SciPy's complex ones."""
    polar = np.arccos(np.clip(directions[:, 2], -1, 1))
    azimuth = np.arctan2(directions[:, 1], directions[:, 0])
    columns = []
    for degree in range(round(count**0.5)):
        for order in range(-degree, degree + 1):
            value = sph_harm_y(degree, abs(order), polar, azimuth)
            if order != 0:
                value = value * np.sqrt(2)
            columns.append(value.imag if order < 0 else value.real)
    return np.stack(columns, axis=1)


def pinhole(model: mujoco.MjModel, camera: int, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the focal lengths (2,) and principal point (2,) in pixels, for an image of `size` (width, height)."""
    sensor = model.cam_sensorsize[camera]
    if sensor.all():
        focal = model.cam_intrinsic[camera, :2] / sensor * size
        principal = (0.5 - model.cam_intrinsic[camera, 2:] / sensor) * size
        return focal, principal
    focal_y = size[1] / 2 / np.tan(np.radians(model.cam_fovy[camera]) / 2)
    return np.full(2, focal_y), size / 2


def _in_camera(data: mujoco.MjData, camera: int, site: str, splats: render.Splats) -> _Gaussians:
    site_rotation = np.eye(3) if site == "world" else data.site(site).xmat.reshape(3, 3)
    site_position = np.zeros(3) if site == "world" else data.site(site).xpos
    to_camera = MUJOCO_TO_OPENCV @ data.cam_xmat[camera].reshape(3, 3).T
    offsets = np.asarray(splats.means, float) @ site_rotation.T + site_position - data.cam_xpos[camera]
    rotations = Rotation.from_quat(np.asarray(splats.quats), scalar_first=True).as_matrix()
    axes = rotations * np.asarray(splats.scales)[:, None]
    directions = offsets @ site_rotation / np.linalg.norm(offsets, axis=1, keepdims=True)  # in the site's frame
    basis = harmonics(directions, splats.sh.shape[1])
    return _Gaussians(
        mean=offsets @ to_camera.T,
        axes=to_camera @ site_rotation @ axes,
        opacity=np.asarray(splats.opacities, float),
        color=np.maximum(np.einsum("nk,nkc->nc", basis, np.asarray(splats.sh, float)) + 0.5, 0),
        antialiased=np.full(len(splats), splats.antialiased),
    )


def _front_to_back(parts: list[_Gaussians], near: float) -> _Gaussians:
    """Return all the splats beyond the near plane, sorted by depth."""
    depth = np.concatenate([part.mean[:, 2] for part in parts])
    order = np.argsort(depth, kind="stable")
    order = order[depth[order] >= near]
    return _Gaussians._make(np.concatenate(field)[order] for field in zip(*parts, strict=True))


def _project(gaussians: _Gaussians, focal: np.ndarray, principal: np.ndarray, size: np.ndarray) -> _Ellipses:
    depth = gaussians.mean[:, 2:]
    tangent = gaussians.mean[:, :2] / depth
    clamped = np.clip(tangent, -(principal + _MARGIN * size) / focal, ((1 + _MARGIN) * size - principal) / focal)
    screen_axes = (gaussians.axes[:, :2] - clamped[..., None] * gaussians.axes[:, 2:]) * (focal / depth)[..., None]
    undilated = screen_axes @ screen_axes.swapaxes(1, 2)
    covariance = undilated + _DILATION * np.eye(2)
    # An antialiased splat fades by as much as the dilation spreads it.
    compensation = np.sqrt(np.abs(np.linalg.det(undilated)) / np.linalg.det(covariance))
    centre = tangent * focal + principal
    reach = _REACH * np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    return _Ellipses(
        centre=centre,
        conic=np.linalg.inv(covariance),
        opacity=gaussians.opacity * np.where(gaussians.antialiased, compensation, 1),
        start=np.clip(np.round(centre - reach), 0, size).astype(int),
        stop=np.clip(np.round(centre + reach), 0, size).astype(int),
    )


def _is_nearer(mean: np.ndarray, axes: np.ndarray, rays: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Return (N, H, W) whether each splat's densest point along each ray (H, W, 3) is nearer than `depth` (H, W)."""
    # Where the splat is a unit sphere, that point is the ray's closest to the mean, at depth (ray . mean) / |ray|^2.
    whiten = (axes / np.maximum((axes**2).sum(axis=1, keepdims=True), 1e-24)).swapaxes(1, 2)
    whitened_rays = whiten @ rays.reshape(-1, 3).T
    along = ((whiten @ mean[..., None]).swapaxes(1, 2) @ whitened_rays)[:, 0]
    squared = np.einsum("nip,nip->np", whitened_rays, whitened_rays)
    return (along < depth.ravel() * squared).reshape(-1, *depth.shape)
