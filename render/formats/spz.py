"""Niantic's .spz: quantised splats in the frame (x, -y, -z), gzipped (versions 2 and 3) or in zstd streams (4)."""

import gzip
import io
import struct
import zlib
from typing import Any

import numpy as np
import zstandard

from render.formats.common import HALF_TURN_X_SH, FormatError, check_count, check_unpacked, cut_off, with_largest
from render.maths import harmonics
from render.splats import Splats

_HEADER = struct.Struct("<4sIIBBBB")  # magic, version, count, SH degree, fraction bits, flags, streams
_MAGIC = b"NGSP"
_FLIP = np.array([1, -1, -1], np.float32)
_COLOUR_SCALE = 0.15


def decode(data: bytes) -> Splats:
    zipped = data.startswith(b"\x1f\x8b")
    if not zipped and not data.startswith(_MAGIC):
        raise FormatError("not an .spz file: it starts with neither gzip's mark nor NGSP")
    stream = gzip.GzipFile(fileobj=io.BytesIO(data)) if zipped else io.BytesIO(data)
    try:
        magic, version, count, degree, fraction, flags, streams = _HEADER.unpack(_take(stream, _HEADER.size))
        if magic != _MAGIC or version not in ((2, 3) if zipped else (4,)):
            raise FormatError(f"not .spz version 2, 3 or 4 (its header says {magic!r}, version {version})")
        if degree > 4 or fraction > 24:
            raise FormatError(
                f"SH degree {degree} with {fraction} fraction bits is not supported; 4 and 24 are the most"
            )
        check_count(count)
        widths = [9, 1, 3, 3, 3 if version == 2 else 4, 3 * degree * (degree + 2)]
        check_unpacked(count * sum(widths))
        if zipped:
            sections = [_take(stream, count * width) for width in widths]
            stream.read(1)  # reaching the end checks gzip's length and checksum
        else:
            sections = _zstd_sections(data, streams, [count * width for width in widths])
    except EOFError:
        raise FormatError("cut off: the compressed data ends early; copy it again") from None
    except (zlib.error, gzip.BadGzipFile, zstandard.ZstdError, struct.error) as error:
        raise FormatError(f"damaged or cut off ({error}); copy it again") from None
    tables = [np.frombuffer(s, np.uint8).reshape(count, width) for s, width in zip(sections, widths, strict=True)]
    return _to_splats(tables, fraction, antialiased=bool(flags & 1))


def _take(stream: Any, size: int) -> bytearray:
    """Read in pieces, so that memory follows what the file holds and not what its header claims."""
    out = bytearray()
    while len(out) < size:
        if not (piece := stream.read(min(size - len(out), 1 << 22))):
            raise cut_off(size, len(out))
        out += piece
    return out


def _zstd_sections(data: bytes, streams: int, sizes: list[int]) -> list[bytearray]:
    (contents,) = struct.unpack_from("<I", data, _HEADER.size)
    if streams < (needed := sum(size > 0 for size in sizes)):
        raise FormatError(f"it lists {streams} streams where its header needs {needed}")
    start, sections = contents + 16 * streams, []
    for i, size in enumerate(sizes):
        packed = struct.unpack_from("<Q", data, contents + 16 * i)[0] if size else 0
        if start + packed > len(data):
            raise cut_off(start + packed, len(data))
        sections.append(_take(zstandard.ZstdDecompressor().stream_reader(data[start : start + packed]), size))
        start += packed
    return sections


def _to_splats(tables: list[np.ndarray], fraction: int, antialiased: bool) -> Splats:
    positions, alphas, colours, scales, turns, rest = tables
    n, count = len(positions), rest.shape[1] // 3 + 1
    fixed = np.pad(positions.reshape(n, 3, 3), ((0, 0), (0, 0), (1, 0))).view("<i4")[..., 0] >> 8
    sh = np.empty((n, count, 3), np.float32)
    sh[:, 0] = (colours / np.float32(255) - 0.5) / _COLOUR_SCALE
    sh[:, 1:] = (rest.reshape(n, count - 1, 3) - np.float32(128)) * (np.resize(HALF_TURN_X_SH, count)[1:, None] / 128)
    xyzw = _first_three(turns) if turns.shape[1] == 3 else _smallest_three(turns)
    return Splats(
        means=fixed.astype(np.float32) * (_FLIP / (1 << fraction)),
        quats=np.concatenate([xyzw[:, 3:], xyzw[:, :3] * _FLIP], 1),
        scales=np.exp(scales / np.float32(16) - 10),
        opacities=alphas[:, 0] / np.float32(255),
        sh=sh,
        antialiased=antialiased,
    )


def _first_three(turns: np.ndarray) -> np.ndarray:
    xyz = turns / np.float32(127.5) - 1
    return np.concatenate([xyz, np.sqrt(np.maximum(1 - (xyz**2).sum(1, keepdims=True), 0))], 1)


def _smallest_three(turns: np.ndarray) -> np.ndarray:
    word = turns.view("<u4")
    fields = word >> np.array([20, 10, 0], np.uint32)
    small = ((fields & 511) * np.where(fields & 512, -1, 1) * (np.sqrt(0.5) / 511)).astype(np.float32)
    return with_largest(small, word[:, 0] >> 30)


def encode(splats: Splats) -> bytes:
    """Version 3, which most readers open."""
    n, count = len(splats), splats.sh.shape[1]
    reach = float(np.abs(splats.means).max(initial=1.0))
    fraction = min(int(np.floor(np.log2((2**23 - 1) / reach))), 20)
    if fraction < 0:
        raise FormatError(f"a splat lies {reach:.3g} from the origin, beyond what .spz holds; save a .ply")
    if n and 2.0**-fraction > np.median(splats.scales.max(1)) / 2:
        raise FormatError(
            f"a splat {reach:.3g} from the origin leaves .spz too coarse for the rest; prune it, or save a .ply"
        )
    fixed = np.round(splats.means * _FLIP * 2.0**fraction).astype("<i4", order="C")
    xyzw = np.concatenate([splats.quats[:, 1:] * _FLIP, splats.quats[:, :1]], 1)
    xyzw /= np.maximum(np.linalg.norm(xyzw, axis=1, keepdims=True), 1e-30)
    index = np.abs(xyzw).argmax(1)
    largest = np.arange(4) == index[:, None]
    small = (xyzw * np.sign(xyzw[largest])[:, None])[~largest].reshape(n, 3)
    fields = np.round(np.abs(small) * (511 / np.sqrt(0.5))).astype(np.int64) | (small < 0) << 9
    word = index << 30 | fields[:, 0] << 20 | fields[:, 1] << 10 | fields[:, 2]

    def quantise(values: np.ndarray) -> bytes:
        return np.clip(np.round(values), 0, 255).astype(np.uint8).tobytes()

    sections = [
        _HEADER.pack(_MAGIC, 3, n, harmonics.COUNTS.index(count), fraction, int(splats.antialiased), 0),
        fixed.view(np.uint8).reshape(n, 3, 4)[..., :3].tobytes(),
        quantise(splats.opacities * 255),
        quantise((splats.sh[:, 0] * _COLOUR_SCALE + 0.5) * 255),
        quantise((np.log(np.maximum(splats.scales, 1e-30)) + 10) * 16),
        word.astype("<u4").tobytes(),
        quantise(splats.sh[:, 1:] * HALF_TURN_X_SH[1:count, None] * 128 + 128),
    ]
    return gzip.compress(b"".join(sections), compresslevel=6, mtime=0)
