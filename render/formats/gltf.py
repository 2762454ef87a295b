"""glTF with KHR_gaussian_splatting, as .glb or .gltf. It holds a scan in the frame (-x, -y, z)."""

import base64
import dataclasses
import json
import struct
import urllib.parse
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from render.formats import frames
from render.formats.common import (
    MALFORMED_JSON,
    FormatError,
    check_count,
    check_unpacked_size,
    cut_off,
    drop_high_sh_bands,
    read_file,
)
from render.splats import Splats, concatenate

JsonObject = dict[str, Any]

_EXTENSION = "KHR_gaussian_splatting"
# How the extension's splats are drawn here. A file that asks for anything else is refused.
_DRAWN_AS = {"kernel": "ellipse", "colorSpace": "srgb_rec709_display", "projection": "perspective"}
# The starts of the names of extensions that leave splats alone, or that are followed here.
_HARMLESS = ("KHR_mesh_quantization", "KHR_materials_", "KHR_texture_", "EXT_texture_", "KHR_lights_")
_COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_GLB_JSON_START = 20  # after the file's header and the first chunk's
_CHUNK_HEADER_BYTES = 8
_HALF_TURN_ABOUT_Z = np.diag([-1.0, -1, 1, 1])
_XYZW_TO_WXYZ = [3, 0, 1, 2]


class _Instance(NamedTuple):
    """Primitive of splats, where one node puts it."""

    primitive: JsonObject
    pose: np.ndarray  # (4, 4)


class _Accessors:
    """Arrays of a document. Each buffer is loaded once, when it is first used."""

    def __init__(self, document: JsonObject, glb_buffer: memoryview, folder: Path) -> None:
        self._document = document
        self._glb_buffer = glb_buffer
        self._folder = folder
        self._buffers: dict[int, bytes | memoryview] = {}

    def view(self, index: int) -> np.ndarray:
        """Read an accessor's (count, width) values as they are stored, uncopied."""
        accessor = self._document["accessors"][index]
        if "sparse" in accessor or "bufferView" not in accessor:
            raise FormatError(
                "its splats are sparse or compressed, which is not supported; save it without compression"
            )
        count = accessor["count"]
        check_count(count)
        buffer_view = self._document["bufferViews"][accessor["bufferView"]]
        dtype = np.dtype(_COMPONENT_TYPES[accessor["componentType"]])
        width = _WIDTHS[accessor["type"]]
        buffer = self._buffer(buffer_view["buffer"])

        row_bytes = width * dtype.itemsize
        stride = max(buffer_view.get("byteStride", 0), row_bytes)
        start = buffer_view.get("byteOffset", 0) + accessor.get("byteOffset", 0)
        end = start + stride * (count - 1) + row_bytes
        if end > len(buffer):
            raise cut_off(end, len(buffer))
        return np.ndarray((count, width), dtype, buffer, start, (stride, dtype.itemsize))

    def floats(self, index: int) -> np.ndarray:
        """Read an accessor's values in float32, from -1 to 1 if they are normalised integers."""
        stored = self.view(index)
        values = stored.astype(np.float32)
        if self._document["accessors"][index].get("normalized", False):
            return np.maximum(values / np.iinfo(stored.dtype).max, -1)
        return values

    def _buffer(self, index: int) -> bytes | memoryview:
        if index not in self._buffers:
            uri = self._document["buffers"][index].get("uri")
            self._buffers[index] = self._glb_buffer if uri is None else _read_uri(uri, self._folder)
        return self._buffers[index]


def read(path: Path) -> Splats:
    """Read the splats of the default scene of a .glb or .gltf file."""
    text, glb_buffer = _split_chunks(read_file(path))
    try:
        document = json.loads(text)
        return _read_scene(document, _Accessors(document, glb_buffer, path.parent))
    except FormatError:
        raise
    except MALFORMED_JSON as error:
        raise FormatError(f"cut off, or not glTF that describes splats ({type(error).__name__}: {error})") from None


def _split_chunks(data: bytes) -> tuple[bytes, memoryview]:
    """Return a file's JSON and its binary chunk, which only a .glb has."""
    if not data.startswith(b"glTF"):
        return data, memoryview(b"")
    if len(data) < _GLB_JSON_START:
        raise cut_off(_GLB_JSON_START, len(data))
    version, file_bytes, json_bytes = struct.unpack_from("<3I", data, 4)
    if version != 2:
        raise FormatError(f"glTF version {version} is not supported; use version 2")
    json_end = _GLB_JSON_START + json_bytes
    needed = max(file_bytes, json_end)
    if needed > len(data):
        raise cut_off(needed, len(data))
    return data[_GLB_JSON_START:json_end], memoryview(data)[json_end + _CHUNK_HEADER_BYTES : file_bytes]


def _read_uri(uri: str, folder: Path) -> bytes:
    """Read a buffer that is embedded in its URI, or is a file under the document's folder."""
    if uri.startswith("data:"):
        return base64.b64decode(uri.partition(",")[2])
    name = Path(urllib.parse.unquote(uri))
    if name.is_absolute() or ".." in name.parts or not (folder / name).is_file():
        raise FormatError(f"it names the buffer {uri!r}, which is not in its folder")
    return read_file(folder / name)


def _read_scene(document: JsonObject, accessors: _Accessors) -> Splats:
    for name in document.get("extensionsRequired", []):
        if "compression" in name:
            raise FormatError(f"it is compressed with {name}, which is not supported; save it without compression")
        if name != _EXTENSION and not name.startswith(_HARMLESS):
            raise FormatError(f"it requires the extension {name!r}, which is unknown; save it without that")
    instances = _find_instances(document)
    if not instances:
        raise FormatError(
            f"meshes or points, not splats (no primitive has {_EXTENSION}); add a mesh to the MJCF instead"
        )
    # Primitives may share their data, so the total is checked before any of it is copied.
    attributes = [instance.primitive["attributes"] for instance in instances]
    drawn = [primitive.get("indices", primitive["attributes"]["POSITION"]) for primitive, _ in instances]
    check_count(sum(len(accessors.view(index)) for index in drawn))
    check_unpacked_size(sum(4 * accessors.view(index).size for named in attributes for index in named.values()))
    return concatenate([_apply_pose(_read_primitive(primitive, accessors), pose) for primitive, pose in instances])


def _find_instances(document: JsonObject) -> list[_Instance]:
    """Find the primitives of splats in the default scene, depth first. Without a scene, those of every mesh."""
    if document.get("scenes"):
        nodes = document["nodes"]
        roots = document["scenes"][document.get("scene", 0)].get("nodes", [])
    else:
        nodes = [{"mesh": i} for i in range(len(document.get("meshes", [])))]
        roots = range(len(nodes))

    instances = []
    skipped = 0
    visited = set()
    stack = [(index, _HALF_TURN_ABOUT_Z) for index in reversed(roots)]
    while stack:
        index, parent_pose = stack.pop()
        if index in visited:
            raise FormatError(f"damaged: node {index} has two parents")
        visited.add(index)
        node = nodes[index]
        pose = parent_pose @ _local_pose(node)
        stack += [(child, pose) for child in reversed(node.get("children", []))]
        if "mesh" not in node:
            continue
        for primitive in document["meshes"][node["mesh"]]["primitives"]:
            if _EXTENSION in primitive.get("extensions", {}):
                instances.append(_Instance(primitive, pose))
            else:
                skipped += 1
    if skipped and _EXTENSION in document.get("extensionsUsed", []):
        warnings.warn(f"left out {skipped} glTF primitives that are not splats", stacklevel=1)
    return instances


def _local_pose(node: JsonObject) -> np.ndarray:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    rotation = Rotation.from_quat(node.get("rotation", [0, 0, 0, 1])).as_matrix()
    pose = np.eye(4)
    pose[:3, :3] = rotation @ np.diag(node.get("scale", [1, 1, 1]))
    pose[:3, 3] = node.get("translation", [0, 0, 0])
    return pose


def _apply_pose(splats: Splats, pose: np.ndarray) -> Splats:
    if not np.isfinite(pose).all() or np.linalg.matrix_rank(pose[:3, :3]) < 3:
        raise FormatError("a node flattens its splats, or its transform is not finite")
    turned = frames.mapped(splats, pose[:3, :3])
    return dataclasses.replace(turned, means=turned.means + pose[:3, 3])  # in float64, for a node far out on a map


def _read_primitive(primitive: JsonObject, accessors: _Accessors) -> Splats:
    attributes = {name.removeprefix(_EXTENSION + ":"): index for name, index in primitive["attributes"].items()}
    count = len(accessors.view(attributes["POSITION"]))
    for name, drawn in _DRAWN_AS.items():
        asked = primitive["extensions"][_EXTENSION].get(name, drawn)
        if asked != drawn:
            raise FormatError(f"its splats have the {name} {asked!r}, and only {drawn!r} can be drawn")

    def attribute(name: str, width: int) -> np.ndarray:
        if name not in attributes:
            raise FormatError(f"its splats lack {_EXTENSION}:{name}; a draft of the extension may have written it")
        values = accessors.floats(attributes[name])
        if values.shape != (count, width):
            raise FormatError(f"{name} has shape {values.shape}, not {(count, width)}")
        return values

    degree = max((band for band in range(1, 5) if f"SH_DEGREE_{band}_COEF_0" in attributes), default=0)
    sh = [attribute(f"SH_DEGREE_{band}_COEF_{k}", 3) for band in range(degree + 1) for k in range(2 * band + 1)]
    scales = attribute("SCALE", 3)
    opacities = attribute("OPACITY", 1)[:, 0]
    if (scales < 0).any() or (opacities < 0).any() or (opacities > 1).any():
        raise FormatError(
            "it holds negative scales, or opacities outside 0..1; a draft of the extension may have written it"
        )
    splats = Splats(
        means=attribute("POSITION", 3),
        quats=attribute("ROTATION", 4)[:, _XYZW_TO_WXYZ],
        scales=scales,
        opacities=opacities,
        sh=np.stack(sh, 1),
    )
    if "indices" in primitive:
        indices = accessors.view(primitive["indices"])[:, 0]
        if indices.dtype.kind != "u" or indices.max(initial=0) >= count:
            raise FormatError(f"its indices do not all name one of its {count:,} splats")
        splats = splats[indices]
    return drop_high_sh_bands(splats)
