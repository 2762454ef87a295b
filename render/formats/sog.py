"""PlayCanvas's SOG, version 2: a meta.json and WebP images with one pixel a splat, zipped or in a folder."""

import io
import json
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import WebPImagePlugin

from render.formats.common import (
    MALFORMED_JSON,
    FormatError,
    check_count,
    check_unpacked_size,
    quats_from_smallest_three,
    read_file,
)
from render.maths import harmonics
from render.splats import Splats

MAX_IMAGE_PIXELS = 1 << 27
_MAX_META_BYTES = 1 << 24
_DAMAGED_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError, OSError)


def read_bundle(path: Path) -> Splats:
    """Read the splats of a .sog file, which is a zip archive."""
    data = read_file(path)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as bundle:
            members = {Path(member.filename).name: member for member in bundle.infolist()}
            check_unpacked_size(sum(member.file_size for member in members.values()))

            def read_member(name: str) -> bytes:
                if name not in members:
                    raise FormatError(f"the bundle lacks {name!r}")
                return bundle.read(members[name])

            return _decode(read_member("meta.json"), read_member)
    except FormatError:
        raise
    except _DAMAGED_ZIP as error:
        raise FormatError(f"cut off, or not a .sog bundle ({error})") from None


def read_folder(meta_path: Path) -> Splats:
    """Read the splats of a meta.json and the images beside it."""

    def read_member(name: str) -> bytes:
        path = meta_path.parent / name
        if Path(name).name != name or not path.is_file():
            raise FormatError(f"it names the image {name!r}, which is not beside it")
        return read_file(path)

    return _decode(read_file(meta_path), read_member)


def _decode(meta_json: bytes, read_member: Callable[[str], bytes]) -> Splats:
    try:
        meta = json.loads(meta_json[:_MAX_META_BYTES])
        if meta.get("version") != 2:
            raise FormatError(f"SOG version {meta.get('version', 1)!r} is not supported; export it again, or as .ply")
        return _Sog(meta, read_member).splats()
    except FormatError:
        raise
    except MALFORMED_JSON as error:
        raise FormatError(f"meta.json does not describe SOG splats ({type(error).__name__}: {error})") from None


class _Sog:
    """Parsed meta.json. Each of its sections names the images of one attribute."""

    def __init__(self, meta: dict[str, Any], read_member: Callable[[str], bytes]) -> None:
        check_count(meta["count"])
        self._meta = meta
        self._read_member = read_member

    def splats(self) -> Splats:
        means = self._means()
        rotations = self._pixels("quats")
        smallest_three = (rotations[:, :3] / np.float32(255) - 0.5) * 2**0.5
        base_colour = self._pixels("sh0")
        sh = self._codebook("sh0")[base_colour[:, None, :3]]
        if "shN" in self._meta:
            sh = np.concatenate([sh, self._higher_bands()], 1)
        return Splats(
            means=means,
            quats=quats_from_smallest_three(smallest_three, largest_index=rotations[:, 3] & 3),
            scales=np.exp(self._codebook("scales"))[self._pixels("scales")[:, :3]],
            opacities=base_colour[:, 3] / np.float32(255),
            sh=sh,
            antialiased=self._meta.get("model") == "antialiased" or bool(self._meta.get("antialias")),
        )

    def _means(self) -> np.ndarray:
        """Decode centres from 16-bit fractions of a range of signed logarithms."""
        low_bytes = self._pixels("means", image=0)[:, :3]
        high_bytes = self._pixels("means", image=1)[:, :3]
        fractions = (low_bytes + 256.0 * high_bytes) / 65535
        low = np.array(self._meta["means"]["mins"], float).reshape(1, 3)
        high = np.array(self._meta["means"]["maxs"], float).reshape(1, 3)
        logs = low + fractions * (high - low)
        return (np.sign(logs) * np.expm1(np.abs(logs))).astype(np.float32)

    def _higher_bands(self) -> np.ndarray:
        """Decode SH bands 1 and up, from a palette and each splat's 16-bit index into it."""
        coefficients = harmonics.COUNTS[self._meta["shN"]["bands"]] - 1
        labels = self._pixels("shN", image=1)[:, :2].astype(int) @ [1, 256]
        palette = self._pixels("shN", image=0, count=(labels.max(initial=0) + 1) * coefficients)[:, :3]
        return self._codebook("shN")[palette].reshape(-1, coefficients, 3)[labels]

    def _codebook(self, section: str) -> np.ndarray:
        return np.array(self._meta[section]["codebook"], np.float32)

    def _pixels(self, section: str, image: int = 0, count: int | None = None) -> np.ndarray:
        """Read (count, 4) bytes from the start of one of a section's images; by default a pixel for each splat."""
        if count is None:
            count = self._meta["count"]
        name = self._meta[section]["files"][image]
        pixels = _decode_webp(name, self._read_member(name))
        if len(pixels) < count:
            raise FormatError(f"the header claims {count:,} entries and {name} holds {len(pixels):,}")
        return pixels[:count]


def _decode_webp(name: str, data: bytes) -> np.ndarray:
    try:
        with WebPImagePlugin.WebPImageFile(io.BytesIO(data)) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise FormatError(f"{name} is {image.width}x{image.height}, over {MAX_IMAGE_PIXELS:,} pixels")
            return np.asarray(image.convert("RGBA")).reshape(-1, 4)
    except (OSError, SyntaxError, EOFError) as error:
        raise FormatError(f"{name} is cut off or not a WebP image ({error})") from None
