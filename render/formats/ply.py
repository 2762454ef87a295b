"""The .ply layout of INRIA's 3D Gaussian Splatting."""

from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from render.formats import compressed_ply
from render.formats.common import FormatError, check_count, read_file
from render.formats.ply_tables import Ply, columns, sh_rest_names
from render.splats import Splats

_ANTIALIASED_LINE = "comment SplatRenderMode: mip"
_FLAT_THICKNESS = 1e-3  # of a 2D splat, as a fraction of its smaller scale
_MAX_LOGIT = 40  # written for opacities of 0 and 1, whose logits are infinite


def read(path: Path) -> Splats:
    """The splats of a .ply, plain or compressed."""
    ply = Ply(read_file(path))
    vertex = ply.elements.get("vertex")
    if vertex is None:
        raise FormatError("it has no vertex element")
    check_count(vertex.count)
    if "packed_position" in vertex.properties:
        return compressed_ply.decode(ply)
    if "scale_0" not in vertex.properties:
        if "face" in ply.elements and ply.elements["face"].count:
            raise FormatError("a triangle mesh, not splats; add it to the MJCF as a <mesh>")
        raise FormatError("a plain point cloud, not splats (it has no scale_0); train splats from it first")

    table = ply.tables("vertex")["vertex"]
    sh_names = ["f_dc_0", "f_dc_1", "f_dc_2", *sh_rest_names(table)]
    scales = _scales(table)
    return Splats(
        means=columns(table, "x", "y", "z"),
        quats=columns(table, "rot_0", "rot_1", "rot_2", "rot_3"),
        scales=scales,
        opacities=expit(columns(table, "opacity")[:, 0]),
        sh=columns(table, *sh_names).reshape(len(table), len(sh_names) // 3, 3),
        antialiased=_ANTIALIASED_LINE in ply.header,
    )


def _scales(table: np.ndarray) -> np.ndarray:
    """(N, 3) standard deviations. 2D Gaussian Splatting stores only two."""
    if "scale_2" in (table.dtype.names or ()):
        return np.exp(columns(table, "scale_0", "scale_1", "scale_2"))
    in_plane = np.exp(columns(table, "scale_0", "scale_1"))
    thickness = _FLAT_THICKNESS * in_plane.min(1, keepdims=True)
    return np.concatenate([in_plane, thickness], 1)


def encode(splats: Splats) -> bytes:
    """A binary .ply."""
    count = len(splats)
    sh_rest = splats.sh[:, 1:].transpose(0, 2, 1).reshape(count, 3 * (splats.sh.shape[1] - 1))
    blocks = [
        (["x", "y", "z"], splats.means),
        (_numbered("f_dc", 3), splats.sh[:, 0]),
        (_numbered("f_rest", sh_rest.shape[1]), sh_rest),
        (["opacity"], np.clip(logit(splats.opacities), -_MAX_LOGIT, _MAX_LOGIT)[:, None]),
        (_numbered("scale", 3), np.log(np.maximum(splats.scales, 1e-30))),
        (_numbered("rot", 4), splats.quats),
    ]
    header = ["ply", "format binary_little_endian 1.0"]
    if splats.antialiased:
        header.append(_ANTIALIASED_LINE)
    header.append(f"element vertex {count}")
    header += [f"property float {name}" for names, _ in blocks for name in names]
    header.append("end_header\n")
    rows = np.concatenate([values for _, values in blocks], 1, dtype="<f4")
    return "\n".join(header).encode() + rows.tobytes()


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}_{i}" for i in range(count)]
