"""The .ply layout of INRIA's 3D Gaussian Splatting."""

import dataclasses
import warnings
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from render.formats import compressed_ply
from render.formats.common import FormatError, check_count, read_file, sh_from_rgb
from render.formats.ply_tables import Ply, columns, sh_rest_names
from render.splats import Splats

_ANTIALIASED_LINE = "comment SplatRenderMode: mip"  # Brush's and splat-transform's
_POSTSHOT_ANTIALIASED_LINE = "comment antialiased 1"
_FLAT_THICKNESS = 1e-3  # of a 2D splat, as a fraction of its smaller scale
_MAX_LOGIT = 40  # written for opacities of 0 and 1, whose logits are infinite
_FULL_SCALE = {"H": 65535, "f": 1, "d": 1}  # of a colour by its type, where that is not 255
_FEWEST_TO_JUDGE = 100  # splats, from whose spacing their size can be guessed
_IMPLAUSIBLE = 10  # times that spacing


def read(path: Path) -> Splats:
    """Read the splats of a .ply, plain or compressed."""
    ply = Ply(read_file(path))
    vertex = ply.elements.get("vertex")
    if vertex is None:
        raise FormatError("it has no vertex element")
    check_count(vertex.count)
    if "packed_position" in vertex.properties:
        splats = compressed_ply.decode(ply)
    elif "scale_0" in vertex.properties:
        splats = _decode(ply.tables("vertex")["vertex"], path)
    elif "face" in ply.elements and ply.elements["face"].count:
        raise FormatError("a triangle mesh, not splats; add it to the MJCF as a <mesh>")
    else:
        raise FormatError("a plain point cloud, not splats (it has no scale_0); train splats from it first")
    lines = {line.strip().lower() for line in ply.header}
    antialiased = _ANTIALIASED_LINE.lower() in lines or _POSTSHOT_ANTIALIASED_LINE in lines
    return dataclasses.replace(splats, antialiased=antialiased)


def _decode(table: np.ndarray, path: Path) -> Splats:
    names = table.dtype.names or ()
    has_doubles = "x" in names and table.dtype["x"].itemsize == 8
    means = columns(table, "x", "y", "z", dtype=np.float64 if has_doubles else np.float32)
    scales = columns(table, *_numbered("scale", 3 if "scale_2" in names else 2))
    opacities = columns(table, "opacity")[:, 0]

    is_linear = _are_linear(scales, means)
    if is_linear:
        warnings.warn(f"{path}: its scales cannot be logarithms, so they are read as they stand", stacklevel=1)
    else:
        scales = np.exp(scales)
    # A tool that leaves the logarithm out of scales may leave the logit out of opacities too.
    if not (is_linear and ((opacities >= 0) & (opacities <= 1)).all()):
        opacities = expit(opacities)
    return Splats(
        means=means,
        quats=columns(table, *_numbered("rot", 4)),
        scales=_with_thickness(scales),
        opacities=opacities,
        sh=_sh(table),
    )


def _are_linear(stored_scales: np.ndarray, means: np.ndarray) -> bool:
    """Tell whether none is negative, and as logarithms they would make splats far wider than the gaps between them."""
    if len(means) < _FEWEST_TO_JUDGE or (stored_scales < 0).any():
        return False
    width = np.ptp(np.nanpercentile(means, [1, 99], axis=0), axis=0).max()
    spacing = width / np.sqrt(len(means))  # if they covered a surface
    usual = np.nanmedian(stored_scales.max(1))
    return bool(0 < usual < _IMPLAUSIBLE * spacing < np.exp(usual))


def _with_thickness(scales: np.ndarray) -> np.ndarray:
    """Return (N, 3) standard deviations. 2D Gaussian Splatting stores only two."""
    if scales.shape[1] == 3:
        return scales
    return np.concatenate([scales, _FLAT_THICKNESS * scales.min(1, keepdims=True)], 1)


def _sh(table: np.ndarray) -> np.ndarray:
    """Return (N, K, 3). In place of SH a file may have red, green and blue: integers, or floats from 0 to 1."""
    names = table.dtype.names or ()
    if "red" in names and "f_dc_0" not in names:
        full_scale = _FULL_SCALE.get(table.dtype["red"].char, 255)
        return sh_from_rgb(columns(table, "red", "green", "blue") / full_scale)
    sh_names = [*_numbered("f_dc", 3), *sh_rest_names(table)]
    return columns(table, *sh_names).reshape(len(table), len(sh_names) // 3, 3)


def encode(splats: Splats) -> bytes:
    """Encode a binary .ply."""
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
