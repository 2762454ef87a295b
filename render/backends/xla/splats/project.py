"""Stage: project 3D Gaussians to coloured ellipses on the screen (EWA splatting, with gsplat's arithmetic)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from render.backends.protocol import Quality
from render.backends.xla.camera import clamp_tangent, relative_pose, to_pixels
from render.backends.xla.tiles import Cover, Grid, cover
from render.maths import constants, harmonics
from render.maths.rotations import apply, apply_inverse, dot, normalize
from render.scene.cloud import COARSEST, COVARIANCE, FINEST, GROWTH, MEAN, OPACITY, PARENT, Cloud
from render.scene.clusters import CLUSTER
from render.view.types import View


class Ellipse(NamedTuple):
    """Columns of one splat's row. Offsets (dx, dy) are from its centre, in pixels."""

    x: jax.Array
    y: jax.Array
    a: jax.Array  # alpha = opacity * exp(a dx^2 + b dx dy + c dy^2)
    b: jax.Array
    c: jax.Array
    opacity: jax.Array
    w: jax.Array  # inverse depth = w + wx dx + wy dy, held under w_high
    wx: jax.Array
    wy: jax.Array
    w_high: jax.Array
    red: jax.Array
    green: jax.Array
    blue: jax.Array
    site: jax.Array
    cut: jax.Array  # the alpha at which it ends
    # The exponent with the true Jacobian, and the depth's variance along a ray over its square. See `blend._cap`.
    true_a: jax.Array
    true_b: jax.Array
    true_c: jax.Array
    thickness: jax.Array


class Projected(NamedTuple):
    """N splats on the screen."""

    rows: jax.Array  # (N, 19): Ellipse
    covers: Cover
    depth: jax.Array  # of the centre; infinite for a splat that is culled
    rank: jax.Array  # the order at equal depth


class _Covariance(NamedTuple):
    """A 3D covariance in the camera's frame, in m^2."""

    xx: jax.Array
    xy: jax.Array
    xz: jax.Array
    yy: jax.Array
    yz: jax.Array
    zz: jax.Array


class _ScreenCovariance(NamedTuple):
    """Covariance of the pixel coordinates u and v, and theirs with the depth z."""

    uu: jax.Array
    uv: jax.Array
    vv: jax.Array
    uz: jax.Array
    vz: jax.Array

    @property
    def determinant(self) -> jax.Array:
        return self.uu * self.vv - self.uv * self.uv


@jax.named_scope("project")
def project(cloud: Cloud, clusters: jax.Array, valid: jax.Array, view: View, grid: Grid, quality: Quality) -> Projected:
    """Project the splats of the `valid` `clusters`. Arrays are (clusters, 32, ...) until they are flattened."""
    camera = view.camera
    geometry = cloud.geometry[clusters].swapaxes(1, 2)
    site, _, antialiased = (column[:, None] for column in cloud.owners[clusters // CLUSTER].T)
    rotations, positions = relative_pose(camera, view.sites.rotation, view.sites.position)
    rotation = rotations[site]
    position = positions[site]
    mean = apply(rotation, geometry[..., MEAN]) + position
    depth = mean[..., 2]

    # The level of detail: a splat is drawn where it is fine enough and its parent is not.
    parent_depth = dot(rotation[..., 2, :], geometry[..., PARENT]) + position[..., 2]
    bounds = cloud.bounds[clusters // CLUSTER, :, clusters % CLUSTER][:, None]
    focal = camera.focal.max()
    chosen = valid[:, None] & (depth >= camera.near) & (depth >= bounds[..., FINEST] * focal)
    chosen &= parent_depth < bounds[..., COARSEST] * focal

    covariance = _rotate_covariance(rotation, geometry[..., COVARIANCE])
    w = 1 / jnp.where(chosen, depth, 1)
    # The barrier keeps XLA from working these out again for each column below.
    tan_x, tan_y, w, covariance = jax.lax.optimization_barrier((mean[..., 0] * w, mean[..., 1] * w, w, covariance))
    pixels_per_metre = (w * camera.focal[0], w * camera.focal[1])
    clamped = (clamp_tangent(tan_x, 0, camera, grid), clamp_tangent(tan_y, 1, camera, grid))
    screen = _to_screen(covariance, clamped, pixels_per_metre, quality.dilation)
    determinant = screen.determinant
    chosen &= determinant > 0
    inverse = 1 / jnp.where(chosen, determinant, 1)

    # A filter dims a splat by as much as it has widened it. In Mip-Splatting's antialiasing, all the dilation is one.
    filter_variance = jnp.where(antialiased, quality.dilation, quality.pixel_filter)
    unfiltered = screen._replace(uu=screen.uu - filter_variance, vv=screen.vv - filter_variance)
    dimming = jnp.where(filter_variance > 0, jnp.sqrt(jnp.maximum(unfiltered.determinant * inverse, 1e-12)), 1)
    gain = geometry[..., OPACITY] * geometry[..., GROWTH] * (quality.dilation - filter_variance) * jnp.sqrt(inverse)
    room = constants.MOST_GROWTH * dimming
    grown = geometry[..., OPACITY] * dimming + gain * room / (gain + room + 1e-12)
    opacity, cut = _cut_off(jnp.minimum(grown, constants.MAX_OPACITY), quality)

    x = to_pixels(tan_x, 0, camera)
    y = to_pixels(tan_y, 1, camera)
    reach_squared = 2 * jnp.log(opacity / cut)  # in standard deviations
    radius_x = jnp.sqrt(jax.lax.stop_gradient(reach_squared * screen.uu))
    radius_y = jnp.sqrt(jax.lax.stop_gradient(reach_squared * screen.vv))
    chosen &= jnp.maximum(radius_x, radius_y) > quality.radius_clip
    covers = jax.tree.map(jnp.ravel, cover(grid, chosen, x - radius_x, x + radius_x, y - radius_y, y + radius_y))

    # The true tangents, not the clamped ones, keep a flat splat in its plane even off screen.
    sharp = _to_screen(covariance, (tan_x, tan_y), pixels_per_metre, constants.SLOPE_DILATION)
    wx, wy = _depth_slopes(sharp, w)
    thickness = jnp.maximum(covariance.zz * w * w + wx * sharp.uz + wy * sharp.vz, 0)
    true = _to_screen(covariance, (tan_x, tan_y), pixels_per_metre, quality.dilation)
    true_inverse = 1 / jnp.maximum(true.determinant, 1e-4)
    w_high = w * (1 + constants.REACH * w * jnp.sqrt(jnp.maximum(covariance.zz, 0)))
    red, green, blue = jnp.moveaxis(_color(cloud.sh[clusters].swapaxes(1, 2), geometry[..., MEAN], view, site), -1, 0)
    ellipse = Ellipse(
        x=x,
        y=y,
        a=-0.5 * screen.vv * inverse,
        b=screen.uv * inverse,
        c=-0.5 * screen.uu * inverse,
        opacity=opacity,
        w=jax.lax.stop_gradient(w),
        wx=jax.lax.stop_gradient(wx),
        wy=jax.lax.stop_gradient(wy),
        w_high=jax.lax.stop_gradient(w_high),
        red=red,
        green=green,
        blue=blue,
        site=site + jnp.zeros_like(x),
        cut=jax.lax.stop_gradient(cut),
        true_a=jax.lax.stop_gradient(-0.5 * true.vv * true_inverse),
        true_b=jax.lax.stop_gradient(true.uv * true_inverse),
        true_c=jax.lax.stop_gradient(-0.5 * true.uu * true_inverse),
        thickness=jax.lax.stop_gradient(thickness),
    )
    return Projected(
        rows=jnp.stack(ellipse, -1).reshape(depth.size, -1),
        covers=covers,
        depth=jnp.where(covers.length > 0, jax.lax.stop_gradient(depth).ravel(), jnp.inf),
        rank=cloud.rank[clusters].ravel(),
    )


def _cut_off(opacity: jax.Array, quality: Quality) -> tuple[jax.Array, jax.Array]:
    """Compute a splat's opacity and the alpha at which it ends.

    Its sum over the screen is proportional to its opacity less that alpha. So what it loses by ending before
    MIN_ALPHA is added to its opacity, and many faint splats still add up.
    """
    if_faint = (opacity - constants.MIN_ALPHA) / (1 - constants.FAINT_CUT)
    denser = jnp.clip(if_faint, opacity, opacity + (quality.min_alpha - constants.MIN_ALPHA))
    cut = jnp.clip(constants.FAINT_CUT * denser, constants.MIN_ALPHA, quality.min_alpha)
    return denser, jnp.maximum(cut, constants.MIN_ALPHA * denser)  # so that a merged stack ends at REACH


def _rotate_covariance(rotation: jax.Array, upper_triangle: jax.Array) -> _Covariance:
    matrix = upper_triangle[..., jnp.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])]
    axes = [rotation[..., i, :] for i in range(3)]
    return _Covariance._make(dot(axes[j], apply(matrix, axes[i])) for i in range(3) for j in range(i, 3))


def _to_screen(
    covariance: _Covariance,
    tangents: tuple[jax.Array, jax.Array],
    pixels_per_metre: tuple[jax.Array, jax.Array],
    dilation: float,
) -> _ScreenCovariance:
    """Compute J C J^T, with the Jacobian J of the projection at `tangents`, plus `dilation` px^2."""
    xx, xy, xz, yy, yz, zz = covariance
    tan_x, tan_y = tangents
    scale_u, scale_v = pixels_per_metre
    uz = xz - tan_x * zz
    vz = yz - tan_y * zz
    return _ScreenCovariance(
        uu=(xx - tan_x * (xz + uz)) * scale_u * scale_u + dilation,
        uv=(xy - tan_y * xz - tan_x * vz) * scale_u * scale_v,
        vv=(yy - tan_y * (yz + vz)) * scale_v * scale_v + dilation,
        uz=uz * scale_u,
        vz=vz * scale_v,
    )


def _depth_slopes(screen: _ScreenCovariance, w: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Compute the change for each pixel, in x and in y, of the inverse depth of the densest point along a ray."""
    uu, uv, vv, uz, vz = screen
    least = jnp.maximum(constants.SLOPE_ROUNDING * uu * vv, constants.SLOPE_DILATION**2)
    scale = -w * w / jnp.maximum(screen.determinant, least)
    return (vv * uz - uv * vz) * scale, (uu * vz - uv * uz) * scale


def _color(sh: jax.Array, mean: jax.Array, view: View, site: jax.Array) -> jax.Array:
    """Compute the spherical harmonics as the camera sees them, with the site's tint. `mean` is in the site's frame."""
    sites = view.sites
    eye = apply_inverse(sites.rotation, view.camera.position[None] - sites.position)[site]
    basis = jnp.stack(harmonics.basis(normalize(mean - eye), sh.shape[-1] // 3), -1)
    color = jnp.maximum((sh.reshape(*basis.shape, 3) * basis[..., None]).sum(-2) + 0.5, 0)
    tint = sites.color[site]
    return apply(tint[..., :3], color) + tint[..., 3]
