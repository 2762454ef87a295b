"""Stages: splats as coloured ellipses on the screen, and their order."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from render.backends.protocol import Quality
from render.backends.xla.clusters import hold_tangent
from render.backends.xla.meshlets import relative_pose
from render.backends.xla.tiles import Cover, Grid, cover
from render.maths import constants, harmonics
from render.maths.rotations import apply, apply_inverse, dot, normalize
from render.scene import cloud as rows
from render.scene.cloud import Cloud
from render.scene.clusters import CLUSTER
from render.view.types import View


class Ellipse(NamedTuple):
    """The columns of one splat's row. Offsets (dx, dy) are from its centre, in pixels."""

    x: Any
    y: Any
    a: Any  # alpha = opacity * exp(a dx^2 + b dx dy + c dy^2)
    b: Any
    c: Any
    opacity: Any
    w: Any  # inverse depth = w + wx dx + wy dy, held under w_high
    wx: Any
    wy: Any
    w_high: Any
    red: Any
    green: Any
    blue: Any
    site: Any


class Projected(NamedTuple):
    rows: jax.Array  # (N, 14): Ellipse
    covers: Cover
    depth: jax.Array
    rank: jax.Array


def project(cloud: Cloud, clusters: Any, real: Any, view: View, grid: Grid, quality: Quality) -> Projected:
    """The splats of `clusters`. Arrays are (clusters, 32, ...) until they are flattened at the end."""
    camera, geometry = view.camera, cloud.geometry[clusters].swapaxes(1, 2)
    site, _, antialiased = (column[:, None] for column in cloud.owners[clusters // CLUSTER].T)
    rotation, position = (pose[site] for pose in relative_pose(camera, view.sites.rotation, view.sites.position))
    mean, focal = geometry[..., rows.MEAN], camera.focal.max()
    p = apply(rotation, mean) + position
    parent_z = dot(rotation[..., 2, :], geometry[..., rows.PARENT]) + position[..., 2]
    bounds = cloud.bounds[clusters // CLUSTER, :, clusters % CLUSTER][:, None]
    chosen = real[:, None] & (p[..., 2] >= camera.near) & (p[..., 2] >= bounds[..., rows.FINEST] * focal)
    chosen &= parent_z < bounds[..., rows.COARSEST] * focal

    covariance = geometry[..., rows.COVARIANCE][..., jnp.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])]
    axes = [rotation[..., i, :] for i in range(3)]
    xx, xy, xz, yy, yz, zz = (dot(axes[j], apply(covariance, axes[i])) for i in range(3) for j in range(i, 3))
    w = 1 / jnp.where(chosen, p[..., 2], 1)
    # The barrier keeps XLA from working these out again for each column below.
    tx, ty, w, xx, xy, xz, yy, yz, zz = jax.lax.optimization_barrier(
        (p[..., 0] * w, p[..., 1] * w, w, xx, xy, xz, yy, yz, zz)
    )
    su, sv = w * camera.focal[0], w * camera.focal[1]

    def on_screen(ax: Any, ay: Any, dilation: float = constants.DILATION) -> tuple[Any, ...]:
        uz, vz = xz - ax * zz, yz - ay * zz
        uu, vv = (xx - ax * (xz + uz)) * su * su, (yy - ay * (yz + vz)) * sv * sv
        return uu + dilation, (xy - ay * xz - ax * vz) * su * sv, vv + dilation, uz * su, vz * sv

    uu, uv, vv, _, _ = on_screen(hold_tangent(tx, 0, camera, grid), hold_tangent(ty, 1, camera, grid))
    det = uu * vv - uv * uv
    chosen &= det > 0
    inverse = 1 / jnp.where(chosen, det, 1)
    sharp = (uu - constants.DILATION) * (vv - constants.DILATION) - uv * uv
    opacity = geometry[..., rows.OPACITY] * jnp.where(antialiased, jnp.sqrt(jnp.maximum(sharp * inverse, 1e-12)), 1)
    opacity = jnp.minimum(opacity, constants.MAX_OPACITY)
    x, y = tx * camera.focal[0] + camera.centre[0], ty * camera.focal[1] + camera.centre[1]
    rx, ry = (jnp.sqrt(jax.lax.stop_gradient(2 * jnp.log(opacity / quality.min_alpha) * s)) for s in (uu, vv))
    chosen &= jnp.maximum(rx, ry) > quality.radius_clip

    # The densest point along each ray. The true Jacobian keeps a flat splat in its plane even off screen.
    tu, tuv, tv, uz, vz = on_screen(tx, ty, constants.SLOPE_DILATION)
    slope = -w * w / jnp.maximum(tu * tv - tuv * tuv, 1e-4)
    w_high = w * (1 + constants.REACH * w * jnp.sqrt(jnp.maximum(zz, 0)))
    depths = jax.lax.stop_gradient((w, (tv * uz - tuv * vz) * slope, (tu * vz - tuv * uz) * slope, w_high))

    color = _color(cloud.sh[clusters].swapaxes(1, 2), mean, view, site)
    conic = (-0.5 * vv * inverse, uv * inverse, -0.5 * uu * inverse)
    ellipse = Ellipse(x, y, *conic, opacity, *depths, *jnp.moveaxis(color, -1, 0), site + jnp.zeros_like(x))  # type: ignore[call-arg]
    covers = jax.tree.map(jnp.ravel, cover(grid, chosen, x - rx, x + rx, y - ry, y + ry))
    depth = jnp.where(covers.length > 0, jax.lax.stop_gradient(p[..., 2]).ravel(), jnp.inf)
    return Projected(jnp.stack(ellipse, -1).reshape(len(depth), -1), covers, depth, cloud.rank[clusters].ravel())


def _color(sh: Any, mean: Any, view: View, site: Any) -> jax.Array:
    sites = view.sites
    eye = apply_inverse(sites.rotation, view.camera.position[None] - sites.position)[site]
    basis = jnp.stack(harmonics.basis(normalize(mean - eye), sh.shape[-1] // 3), -1)
    color = jnp.maximum((sh.reshape(*basis.shape, 3) * basis[..., None]).sum(-2) + 0.5, 0)
    return apply(sites.color[site][..., :3], color) + sites.color[site][..., 3]


def sort(splats: Projected) -> Projected:
    """Front to back; splats at one depth keep the order of their file."""
    # One 64-bit key, which a GPU sorts by radix. Depths are positive, so their bits order alike.
    halves = jnp.stack([splats.rank, jax.lax.bitcast_convert_type(splats.depth, jnp.int32)], -1)
    places = jnp.arange(len(halves), dtype=jnp.int32)
    with jax.enable_x64():
        order = jax.lax.sort((jax.lax.bitcast_convert_type(halves, jnp.uint64), places), is_stable=False)[1]
    return jax.tree.map(lambda field: field[order], splats)
