"""Niantic's .spz: quantised splats in the frame (x, -y, -z), gzipped (versions 2 and 3) or in zstd streams (4).

A header is followed by one section for each attribute: positions, opacities, colours, scales, rotations and SH.
"""

import gzip
import io
import struct
import warnings
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import zstandard

from render.formats import frames
from render.formats.common import (
    FormatError,
    check_count,
    check_unpacked_size,
    cut_off,
    drop_high_sh_bands,
    quats_from_smallest_three,
    read_file,
)
from render.maths import harmonics
from render.splats import Splats

_MAGIC = b"NGSP"
_GZIP_MAGIC = b"\x1f\x8b"
_HEADER_LAYOUT = struct.Struct("<4sIIBBBB")
_ANTIALIASED_FLAG = 1
_EXTENSIONS_FLAG = 2
_EXTENSION_LAYOUT = struct.Struct("<II")  # its type, and the bytes that follow
_VERSION_4_HEADER_BYTES = 32
_CAMERA_LIMITS = 0xADBE0002  # a viewer's, which change no splat
_COORDINATE_SYSTEM = 0xADBE0003
# By their numbers, of which 0 leaves the format's own. They are as Niantic's library turns them, which for 9, 10, 15
# and 16 is not as it names them.
_COORDINATE_SYSTEMS = (
    *("RUB", "LDB", "RDB", "LUB", "RUB", "LDF", "RDF", "LUF", "RUF"),
    *("LBU", "RBU", "LFU", "RFU", "LBD", "RBD", "LFD", "RFD"),
)
_COLOUR_SCALE = 0.15
_MAX_POSITION = 2**23 - 1  # positions are signed 24-bit fixed point
_MAX_WRITTEN_FRACTION_BITS = 20
# A rotation's three smallest components each have a sign bit over nine bits of magnitude.
_MAGNITUDE_MASK = 511
_SIGN_BIT = 512
_READ_BYTES = 1 << 22
# Colour that is lost by clipping, as a root mean square over directions.
_MOST_LOST = 0.03  # over all splats
_NOTICED = 1 / 255  # in one splat
_SCALES = (np.exp(-10), np.exp(255 / 16 - 10))  # the least and the most

# How coordinates and SH coefficients change sign under the half turn about x, between a .ply's frame and this one.
_FLIP = np.array([1, -1, -1], np.float32)
_FLIP_SH = np.array([1, -1, -1, 1, -1, 1, 1, -1, 1, -1, 1, -1, -1, 1, -1, 1], np.float32)


class _Header(NamedTuple):
    magic: bytes
    version: int
    splats: int
    sh_degree: int
    fraction_bits: int  # of a position
    flags: int
    streams: int  # version 4 only


def read(path: Path) -> Splats:
    """Read the splats of an .spz file of version 2, 3 or 4."""
    data = read_file(path)
    try:
        header, sections, extensions = _decompress(data)
        axes = _stated_axes(extensions, path)
    except EOFError:
        raise FormatError("cut off: the compressed data ends early; copy it again") from None
    except (zlib.error, gzip.BadGzipFile, zstandard.ZstdError, struct.error) as error:
        raise FormatError(f"damaged or cut off ({error}); copy it again") from None

    positions, opacities, colours, scales, rotations, sh_rest = sections
    xyzw = _decode_xyz_rotations(rotations) if header.version == 2 else _decode_smallest_three(rotations)
    splats = Splats(
        means=_decode_positions(positions, header.fraction_bits),
        quats=np.concatenate([xyzw[:, 3:], xyzw[:, :3] * _FLIP], 1),
        scales=np.exp(scales / np.float32(16) - 10),
        opacities=opacities[:, 0] / np.float32(255),
        sh=_decode_sh(colours, sh_rest),
        antialiased=bool(header.flags & _ANTIALIASED_FLAG),
    )
    return frames.with_axes(drop_high_sh_bands(splats), assumed=frames.AXES["spz"], actual=axes)


def _stated_axes(extensions: bytes, path: Path) -> str:
    """Read the axes that an extension gives, or else the format's own. Unknown extensions are named."""
    axes = frames.AXES["spz"]
    start = 0
    while start < len(extensions):
        kind, size = _EXTENSION_LAYOUT.unpack_from(extensions, start)
        start += _EXTENSION_LAYOUT.size
        if kind == _COORDINATE_SYSTEM:
            (system,) = struct.unpack_from("<I", extensions, start)
            if system >= len(_COORDINATE_SYSTEMS):
                raise FormatError(f"it names coordinate system {system}, which is unknown")
            axes = _COORDINATE_SYSTEMS[system]
        elif kind != _CAMERA_LIMITS:
            warnings.warn(f"{path}: left out the unknown extension 0x{kind:08X}", stacklevel=1)
        start += size
    return axes


def _decompress(data: bytes) -> tuple[_Header, list[np.ndarray], bytes]:
    """Return the header, each section as (N, bytes a splat) uint8, and the extensions."""
    gzipped = data.startswith(_GZIP_MAGIC)
    if not gzipped and not data.startswith(_MAGIC):
        raise FormatError("not an .spz file: it starts with neither gzip's mark nor NGSP")
    stream = gzip.GzipFile(fileobj=io.BytesIO(data)) if gzipped else io.BytesIO(data)
    header = _Header._make(_HEADER_LAYOUT.unpack(_read_exactly(stream, _HEADER_LAYOUT.size)))
    _check_header(header, versions=(2, 3) if gzipped else (4,))

    rotation_bytes = 3 if header.version == 2 else 4
    sh_bytes = 3 * header.sh_degree * (header.sh_degree + 2)
    widths = [9, 1, 3, 3, rotation_bytes, sh_bytes]
    sizes = [header.splats * width for width in widths]
    check_unpacked_size(sum(sizes))
    if gzipped:
        sections = [_read_exactly(stream, size) for size in sizes]
        extensions = stream.read(_READ_BYTES)  # reaching the end also checks gzip's length and checksum
    else:
        (contents_start,) = struct.unpack_from("<I", data, _HEADER_LAYOUT.size)
        sections = _read_zstd_streams(data, contents_start, header.streams, sizes)
        extensions = data[_VERSION_4_HEADER_BYTES:contents_start]
    tables = [
        np.frombuffer(section, np.uint8).reshape(header.splats, width)
        for section, width in zip(sections, widths, strict=True)
    ]
    return header, tables, extensions if header.flags & _EXTENSIONS_FLAG else b""


def _check_header(header: _Header, versions: tuple[int, ...]) -> None:
    if header.magic != _MAGIC or header.version not in versions:
        raise FormatError(f"not .spz version 2, 3 or 4 (its header says {header.magic!r}, version {header.version})")
    if header.sh_degree > 4 or header.fraction_bits > 24:
        raise FormatError(
            f"SH degree {header.sh_degree} with {header.fraction_bits} fraction bits is not supported; "
            "4 and 24 are the most"
        )
    check_count(header.splats)


def _read_exactly(stream: io.BufferedIOBase | zstandard.ZstdDecompressionReader, size: int) -> bytearray:
    """Read in pieces, so that memory follows what the file holds and not what its header claims."""
    data = bytearray()
    while len(data) < size:
        piece = stream.read(min(size - len(data), _READ_BYTES))
        if not piece:
            raise cut_off(size, len(data))
        data += piece
    return data


def _read_zstd_streams(data: bytes, contents_start: int, streams: int, sizes: list[int]) -> list[bytearray]:
    """Read the sections of version 4. A table of contents gives 16 bytes to each stream, its compressed size first."""
    needed = np.count_nonzero(sizes)
    if streams < needed:
        raise FormatError(f"it lists {streams} streams where its header needs {needed}")
    start = contents_start + 16 * streams
    sections = []
    for i, size in enumerate(sizes):
        compressed_size = struct.unpack_from("<Q", data, contents_start + 16 * i)[0] if size else 0
        end = start + compressed_size
        if end > len(data):
            raise cut_off(end, len(data))
        sections.append(_read_exactly(zstandard.ZstdDecompressor().stream_reader(data[start:end]), size))
        start = end
    return sections


def _decode_positions(positions: np.ndarray, fraction_bits: int) -> np.ndarray:
    # Putting three bytes at the top of an int32 and shifting them down extends their sign.
    padded = np.pad(positions.reshape(len(positions), 3, 3), ((0, 0), (0, 0), (1, 0)))
    fixed_point = padded.view("<i4")[..., 0] >> 8
    return fixed_point.astype(np.float32) * (_FLIP / (1 << fraction_bits))


def _decode_sh(colours: np.ndarray, sh_rest: np.ndarray) -> np.ndarray:
    coefficients = sh_rest.shape[1] // 3 + 1
    # The signs that this repeats into degree 4 do not matter, since that band is dropped.
    signs = np.resize(_FLIP_SH, coefficients)[1:, None]
    sh = np.empty((len(colours), coefficients, 3), np.float32)
    sh[:, 0] = (colours / np.float32(255) - 0.5) / _COLOUR_SCALE
    sh[:, 1:] = (sh_rest.reshape(len(colours), coefficients - 1, 3) - np.float32(128)) * (signs / 128)
    return sh


def _decode_xyz_rotations(rotations: np.ndarray) -> np.ndarray:
    """Decode xyzw quaternions from a byte each for x, y and z."""
    xyz = rotations / np.float32(127.5) - 1
    w = np.sqrt(np.maximum(1 - (xyz**2).sum(1, keepdims=True), 0))
    return np.concatenate([xyz, w], 1)


def _decode_smallest_three(rotations: np.ndarray) -> np.ndarray:
    """Decode xyzw quaternions from 32-bit words: two bits for the largest component's place, and ten for each other."""
    words = rotations.view("<u4")
    fields = words >> np.array([20, 10, 0], np.uint32)
    signs = np.where(fields & _SIGN_BIT, -1, 1)
    smallest = (fields & _MAGNITUDE_MASK) * signs * (np.sqrt(0.5) / _MAGNITUDE_MASK)
    return quats_from_smallest_three(smallest.astype(np.float32), largest_index=words[:, 0] >> 30)


def encode(splats: Splats) -> bytes:
    """Encode an .spz file of version 3, which most readers open."""
    coefficients = splats.sh.shape[1]
    header = _Header(
        magic=_MAGIC,
        version=3,
        splats=len(splats),
        sh_degree=harmonics.COUNTS.index(coefficients),
        fraction_bits=_choose_fraction_bits(splats),
        flags=_ANTIALIASED_FLAG if splats.antialiased else 0,
        streams=0,
    )
    _check_range(splats)
    sections = [
        _HEADER_LAYOUT.pack(*header),
        _encode_positions(splats.means, header.fraction_bits),
        _round_to_bytes(splats.opacities * 255),
        _round_to_bytes((splats.sh[:, 0] * _COLOUR_SCALE + 0.5) * 255),
        _round_to_bytes((np.log(np.maximum(splats.scales, 1e-30)) + 10) * 16),
        _encode_smallest_three(splats.quats),
        _round_to_bytes(splats.sh[:, 1:] * _FLIP_SH[1:coefficients, None] * 128 + 128),
    ]
    return gzip.compress(b"".join(sections), compresslevel=6, mtime=0)


def _check_range(splats: Splats) -> None:
    """Refuse splats that clipping would change to the eye. A real scan has a few past the range, which are counted."""
    most = np.ones(splats.sh.shape[1:], np.float32)
    most[0] = 0.5 / _COLOUR_SCALE
    excess = np.maximum(np.abs(splats.sh) - most, 0)
    squared_error = (excess**2).sum(1).mean(1) / (4 * np.pi)  # The basis is orthonormal over the sphere.
    weights = splats.opacities.astype(float)
    if weights @ squared_error > weights.sum() * _MOST_LOST**2:
        raise FormatError("its colours or highlights are too strong for .spz, which would clip them; save a .ply")
    sizes = splats.scales.max(1)
    if (sizes > _SCALES[1]).any() or (len(sizes) and np.median(sizes) < 10 * _SCALES[0]):
        raise FormatError("its splats are too large or too small for .spz; scale the scan to metres, or save a .ply")
    clipped = int((squared_error > _NOTICED**2).sum())
    if clipped:
        warnings.warn(f"the colours of {clipped:,} of {len(splats):,} splats were clipped to fit .spz", stacklevel=1)


def _choose_fraction_bits(splats: Splats) -> int:
    """Choose the finest fixed point that reaches the furthest splat."""
    reach = float(np.abs(splats.means).max(initial=1.0))
    bits = min(int(np.floor(np.log2(_MAX_POSITION / reach))), _MAX_WRITTEN_FRACTION_BITS)
    if bits < 0:
        raise FormatError(f"a splat lies {reach:.3g} from the origin, beyond what .spz holds; save a .ply")
    if len(splats) and 2.0**-bits > np.median(splats.scales.max(1)) / 2:
        raise FormatError(
            f"a splat {reach:.3g} from the origin leaves .spz too coarse for the rest; prune it, or save a .ply"
        )
    return bits


def _encode_positions(means: np.ndarray, fraction_bits: int) -> bytes:
    fixed_point = np.round(means * _FLIP * 2.0**fraction_bits).astype("<i4", order="C")
    return fixed_point.view(np.uint8).reshape(len(means), 3, 4)[..., :3].tobytes()


def _encode_smallest_three(wxyz: np.ndarray) -> bytes:
    xyzw = np.concatenate([wxyz[:, 1:] * _FLIP, wxyz[:, :1]], 1)
    xyzw /= np.maximum(np.linalg.norm(xyzw, axis=1, keepdims=True), 1e-30)
    largest_index = np.abs(xyzw).argmax(1)
    is_largest = np.arange(4) == largest_index[:, None]
    xyzw *= np.sign(xyzw[is_largest])[:, None]  # readers take the largest component to be positive
    smallest = xyzw[~is_largest].reshape(len(xyzw), 3)
    magnitudes = np.round(np.abs(smallest) * (_MAGNITUDE_MASK / np.sqrt(0.5))).astype(np.int64)
    fields = magnitudes | np.where(smallest < 0, _SIGN_BIT, 0)
    words = (largest_index << 30) | (fields[:, 0] << 20) | (fields[:, 1] << 10) | fields[:, 2]
    return words.astype("<u4").tobytes()


def _round_to_bytes(values: np.ndarray) -> bytes:
    return np.clip(np.round(values), 0, 255).astype(np.uint8).tobytes()
