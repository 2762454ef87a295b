"""Structs, constants and tables that Python shares with the C++ and CUDA kernels, declared once.

Python packs its arrays by these declarations, and `python -m render.backends.headers` writes the kernels' headers from
them. Every scalar in a struct is one 32-bit word, so nothing is padded.
"""

import math
from typing import NamedTuple

from render.backends.protocol import MOST_COVERAGE_SAMPLES
from render.maths import constants
from render.scene import cloud
from render.scene.clusters import CLUSTER
from render.scene.textures import MIP_LEVELS
from render.view import types


class CType(NamedTuple):
    """C type, or an array of them."""

    name: str
    item_words: int = 1
    shape: tuple[int, ...] = ()

    @property
    def words(self) -> int:
        return self.item_words * math.prod(self.shape)

    def array(self, *shape: int) -> "CType":
        return self._replace(shape=shape)


FLOAT = CType("float")
INT = CType("int")
VEC = CType("Vec", 3)
MAT = CType("Mat", 9)


class Struct:
    """C struct.

    Args:
        name: Its name in C.
        fields: In order, the type of each field; or, for a field that C splits up, the types of its members by name.
    """

    def __init__(self, name: str, /, **fields: CType | dict[str, CType]) -> None:
        self.name = name
        self.fields = {field: {field: kind} if isinstance(kind, CType) else kind for field, kind in fields.items()}

    @property
    def members(self) -> dict[str, CType]:
        return {name: kind for members in self.fields.values() for name, kind in members.items()}

    @property
    def words(self) -> int:
        return sum(map(self.words_of, self.fields))

    def words_of(self, field: str) -> int:
        return sum(kind.words for kind in self.fields[field].values())


# Constants.

TILE = 16  # pixels a side of gpu's tiles
SPAN = 256  # clusters that one of gpu's tiles can pass over together

CONSTANTS: dict[str, int | float] = {
    "kCluster": CLUSTER,
    "kMipLevels": MIP_LEVELS,
    "kBoundFields": cloud.SLACK + 1,
    "kFinest": cloud.FINEST,
    "kMostSamples": MOST_COVERAGE_SAMPLES,
    "kPlanar": types.PLANAR,
    "kExplicit": types.EXPLICIT,
    "kCube": types.CUBE,
    "kOpaque": types.OPAQUE,
    "kMinAlpha": constants.MIN_ALPHA,
    "kMaxAlpha": constants.MAX_ALPHA,
    "kFrustumMargin": constants.FRUSTUM_MARGIN,
    "kReach": constants.REACH,
    "kMaxOpacity": constants.MAX_OPACITY,
    "kFaintCut": constants.FAINT_CUT,
    "kLogFaintCut": math.log2(constants.FAINT_CUT),
    "kLogMinAlpha": math.log2(constants.MIN_ALPHA),
    "kNear": constants.NEAR,
    "kSlopeDilation": constants.SLOPE_DILATION,
    "kSlopeRounding": constants.SLOPE_ROUNDING,
    "kFurthest": constants.FURTHEST,
    "kSurface": constants.SURFACE,
    "kDepthFrom": constants.DEPTH_FROM,
    "kDepthTo": constants.DEPTH_TO,
    "kCoincident": constants.COINCIDENT,
    "kSubpixels": constants.SUBPIXELS,
    "kNormalBias": constants.NORMAL_BIAS,
    "kMostGrowth": constants.MOST_GROWTH,
    "kShadowTapX": constants.SHADOW_TAP[0],
    "kShadowTapY": constants.SHADOW_TAP[1],
    "kShadowSharp": constants.SHADOW_SHARP,
    "kShadowSlant": constants.SHADOW_SLANT,
    "kDepthBias": constants.DEPTH_BIAS,
}
GPU_CONSTANTS: dict[str, int | float] = {"kTile": TILE, "kSpan": SPAN}

# One world's records. The fields are those of the NamedTuples in render/view/types.py, which explains them.

CAMERA = Struct(
    "CameraRecord",  # each backend's Camera adds methods to it
    rotation=MAT,
    position=VEC,
    focal={"fx": FLOAT, "fy": FLOAT},
    centre={"cx": FLOAT, "cy": FLOAT},
    near=FLOAT,
    far=FLOAT,
)
PART = Struct(
    "Part",
    rotation=MAT,
    position=VEC,
    scale=VEC,
    rgba={"rgb": VEC, "alpha": FLOAT},
    specular=FLOAT,
    shininess=FLOAT,
    emission=FLOAT,
    casts=FLOAT,
    coarsest=FLOAT,
    texture=FLOAT,
    mapping=FLOAT,
    texture_scale=VEC,
    texture_offset=FLOAT,
)
LIGHT = Struct(
    "Light",
    position=VEC,
    direction=VEC,
    ambient=VEC,
    diffuse=VEC,
    specular=VEC,
    attenuation=VEC,
    directional=FLOAT,
    cos_cutoff=FLOAT,
    exponent=FLOAT,
    share=VEC,
    shelter=FLOAT.array(types.SHELTER_PLANES, 4),
)
SITE = Struct("Site", rotation=MAT, position=VEC, visible=FLOAT, color=FLOAT.array(3, 4))
SKY = Struct(
    "Sky", texture=FLOAT, radius=FLOAT, up=VEC, elevation=FLOAT, haze_depth=FLOAT, haze_peak=FLOAT, haze_color=VEC
)

# The scene's records: the rows of the arrays in render/scene, which explains them.

MESHLET = Struct("Meshlet", corners=FLOAT.array(3, 3, CLUSTER))
SPHERE = Struct("Sphere", centre=VEC, radius=FLOAT)
RANGE = Struct("Range", first=INT, count=INT)  # the meshlets of one level of detail
LEVEL = Struct("Level", first_meshlet=INT, count=INT, first_slot=INT)  # gpu's: a Range and where its slots begin
SLOT = Struct("Slot", part=INT, level=INT, meshlet=INT)
MIP = Struct("Mip", first=INT, width=INT, height=INT, face_stride=INT)
MIPS = Struct("Mips", level=CType(MIP.name, MIP.words).array(MIP_LEVELS))
SPLAT_CLUSTER = Struct(
    "Cluster",
    mean=FLOAT.array(3, CLUSTER),
    covariance=FLOAT.array(6, CLUSTER),
    opacity=FLOAT.array(CLUSTER),
    parent=FLOAT.array(3, CLUSTER),
    growth=FLOAT.array(CLUSTER),
)
OWNER = Struct("Owner", site=INT, coefficients=INT, antialiased=INT)
# What cpu blends under `jax.grad`: the columns of Ellipse in xla/splats/project.py.
_ELLIPSE_COLUMNS = "x y a b c opacity w wx wy w_high red green blue site cut true_a true_b true_c thickness"
ELLIPSE_ROW = Struct("EllipseRow", **dict.fromkeys(_ELLIPSE_COLUMNS.split(), FLOAT))

SETTINGS = Struct(  # the size of a picture, and the fields of protocol.Quality
    "Settings",
    width=INT,
    height=INT,
    cell_bits=INT,  # gpu's: see TileBox
    shadow_size=INT,
    coverage_samples=INT,
    fill=INT,
    caps_near=INT,
    mesh_error=FLOAT,
    shadow_error=FLOAT,
    dilation=FLOAT,
    pixel_filter=FLOAT,
    min_alpha=FLOAT,
    stop=FLOAT,
    radius_clip=FLOAT,
    coverage_offsets=FLOAT.array(MOST_COVERAGE_SAMPLES, 2),
)

SHARED_STRUCTS = (
    *(CAMERA, PART, LIGHT, SITE, SKY),
    *(MESHLET, SPHERE, RANGE, LEVEL, SLOT, MIP, MIPS, SPLAT_CLUSTER, OWNER),
    *(ELLIPSE_ROW, SETTINGS),
)

# The tables of a call, in the order in which the kernels receive them.


class Table(NamedTuple):
    """One buffer of a call."""

    name: str  # in Python and in the kernels
    element: str  # its C type on gpu
    note: str = ""


SCENE_TABLES = (  # named like the fields of Meshes, Textures and Cloud
    Table("corners", MESHLET.name),
    Table("attributes", "float"),
    Table("spheres", SPHERE.name),
    Table("levels", LEVEL.name),
    Table("errors", "float"),
    Table("slots", SLOT.name),
    Table("texels", "int"),
    Table("mips", MIPS.name),
    Table("geometry", SPLAT_CLUSTER.name),
    Table("sh", "float"),
    Table("rank", "int", "the order of splats at one depth"),
    Table("bounds", "float"),
    Table("groups", "float"),
    Table("owners", OWNER.name),
)
WORLD_TABLES = (  # named like the fields of View
    Table("camera", "Camera"),
    Table("parts", PART.name),
    Table("lights", LIGHT.name),
    Table("shadows", "Camera"),
    Table("wide_shadows", "Camera"),
    Table("sites", SITE.name),
    Table("sky", SKY.name),
    Table("behind", "float", "no rows, or the inverse depths that triangles must lie behind"),
)
CPU_INPUTS = tuple(table for table in SCENE_TABLES + WORLD_TABLES if table.name != "slots")


class Image(NamedTuple):
    """One picture that a call returns."""

    name: str  # the field of Layer
    element: str  # its C type
    dtype: str
    channels: int


IMAGES = (
    Image("rgb", "unsigned char", "uint8", 3),
    Image("color", "float", "float32", 3),
    Image("depth", "float", "float32", 1),
    Image("owner", "int", "int32", 1),
    Image("surface", "float", "float32", 2),
)
GPU_COUNT = Table("wanted", "int", "how many clusters the view needs; more than `chosen.rows` is an overflow")
GPU_SCRATCH = (  # the kernels alone read these, so kernels/types.cuh defines their elements
    Table("hits", "Hit", "an image for each coverage sample"),
    Table("shaded", "Shaded"),
    Table("maps", "float", "inverse depths from each light"),
    Table("drawn", "int", "for the picture and each map: how many slots are in view, then those slots"),
    Table("chosen", "int", "clusters in view"),
    Table("cluster_marks", "ClusterMark"),
    Table("span_marks", "ClusterMark", "no rows, or the union of each kSpan cluster marks"),
    Table("marks", "Mark"),
    Table("ellipses", "Ellipse"),
    Table("caps", "Cap", "no rows, or one for each ellipse, of which only those of near splats are written"),
)
