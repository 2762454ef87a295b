"""What a backend is given for one world, and what it gives back.

All fields of a View are float32. render/backends/records.py lays them out for the C++ and CUDA kernels.
"""

from typing import NamedTuple

import jax

# How a part's texture coordinates are found.
PLANAR = 0
EXPLICIT = 1
CUBE = 2

OPAQUE = 0.995  # the alpha from which MuJoCo draws a geom as opaque
SHELTER_PLANES = 5


class Camera(NamedTuple):
    """Pinhole with OpenCV's axes: x right, y down, z forward. The first pixel's centre is at (0.5, 0.5)."""

    rotation: jax.Array  # (3, 3): world to camera
    position: jax.Array  # (3,)
    focal: jax.Array  # (2,) pixels
    centre: jax.Array  # (2,) pixels
    near: jax.Array
    far: jax.Array  # for triangles; splats have no far plane


class Parts(NamedTuple):
    """Poses and materials of the triangle meshes, with one row for each part."""

    rotation: jax.Array  # (3, 3): part to world
    position: jax.Array  # (3,)
    scale: jax.Array  # (3,)
    rgba: jax.Array  # (4,)
    specular: jax.Array
    shininess: jax.Array  # the exponent
    emission: jax.Array
    casts: jax.Array  # how many sides of its triangles cast shadows
    coarsest: jax.Array  # the last level of detail that keeps its lighting and its texture
    texture: jax.Array  # -1 for none
    mapping: jax.Array  # PLANAR, EXPLICIT or CUBE
    texture_scale: jax.Array  # (3,): coordinates are UVs, or else the place in the shape, times this plus the offset
    texture_offset: jax.Array


class Lights(NamedTuple):
    """Lights in the world's frame, with one row for each. The first ones have the shadow maps."""

    position: jax.Array  # (3,)
    direction: jax.Array  # (3,)
    ambient: jax.Array  # (3,)
    diffuse: jax.Array  # (3,)
    specular: jax.Array  # (3,)
    attenuation: jax.Array  # (3,): constant, linear, quadratic
    directional: jax.Array
    cos_cutoff: jax.Array
    exponent: jax.Array
    share: jax.Array  # (3,): how much of a splat's colour this light's shadow takes away
    shelter: jax.Array  # (SHELTER_PLANES, 4): splats take no shadow where all of `shelter @ (x, y, z, 1)` are above 0


class Sites(NamedTuple):
    """Poses and tints of the sites that carry splats, with one row for each."""

    rotation: jax.Array  # (3, 3): site to world
    position: jax.Array  # (3,)
    visible: jax.Array
    color: jax.Array  # (3, 4): an affine map of red, green and blue


class Sky(NamedTuple):
    """MuJoCo's skybox, and the band of haze where it meets an infinite plane."""

    texture: jax.Array  # -1 for none
    radius: jax.Array
    up: jax.Array  # (3,): the plane's normal
    elevation: jax.Array  # of the camera over the plane; 0 for no haze
    haze_depth: jax.Array  # the share of the radius at which the haze begins
    haze_peak: jax.Array  # the share of the elevation at which it is opaque
    haze_color: jax.Array  # (3,)


class View(NamedTuple):
    """Everything that may differ between worlds."""

    camera: Camera
    parts: Parts
    lights: Lights
    shadows: Camera  # one row a shadow map
    wide_shadows: Camera  # no rows, or one for each of those: the map for points outside it
    sites: Sites
    sky: Sky


class Layer(NamedTuple):
    """Nearest triangles with the splats in front of them. Fields that were not asked for are None."""

    rgb: jax.Array | None = None  # (H, W, 3) uint8
    color: jax.Array | None = None  # (H, W, 3)
    depth: jax.Array | None = None  # (H, W), 0 for nothing
    owner: jax.Array | None = None  # (H, W) int32: a part, or the number of parts plus a site; -1 for nothing
    surface: jax.Array | None = None  # (H, W, 2): the triangle's inverse depth and alpha; 0 and 1 for none
    overflow: jax.Array | None = None  # () bool: a fixed capacity dropped something
