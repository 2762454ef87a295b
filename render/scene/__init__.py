"""Scene: everything that is built once, when a Renderer is made, and that all worlds share.

Geoms become triangles:

    markers.py    adds sites and tendons as further geoms
    parts.py      splits the drawn geoms into parts, each a shape with a pose and a scale
    shapes.py     tessellates each kind of shape
    simplify.py   makes a mesh's coarser levels of detail, and matching.py chooses the edges that it collapses
    meshes.py     packs all triangles into meshlets of 32
    textures.py   packs the textures and their mipmaps

Splats become a cloud:

    gaussians.py      turns rotations and scales into covariances
    cloud.py          packs them into clusters of 32, with the levels of detail that render/levels makes
    shared_clouds.py  gives every camera of a scene the same one

Both use clusters.py to order things in space, and cache.py to keep levels on disk.
"""

from typing import NamedTuple

from render.scene.cloud import Cloud
from render.scene.meshes import Meshes
from render.scene.textures import Textures


class Scene(NamedTuple):
    """Triangles, textures and splats of one model, each in its own frame."""

    meshes: Meshes
    textures: Textures
    cloud: Cloud
