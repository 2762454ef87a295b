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

from render.formats.common import MALFORMED, FormatError, check_count, check_unpacked, read_file, with_largest
from render.maths import harmonics
from render.splats import Splats

MAX_IMAGE_PIXELS = 1 << 27
_MAX_META_BYTES = 1 << 24


def decode(data: bytes) -> Splats:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as bundle:
            members = {Path(member.filename).name: member for member in bundle.infolist()}
            check_unpacked(sum(member.file_size for member in members.values()))

            def read(name: str) -> bytes:
                if name not in members:
                    raise FormatError(f"the bundle lacks {name!r}")
                return bundle.read(members[name])

            return _decode(read("meta.json"), read)
    except FormatError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError, OSError) as error:
        raise FormatError(f"cut off, or not a .sog bundle ({error})") from None


def decode_folder(meta: bytes, folder: Path) -> Splats:
    def read(name: str) -> bytes:
        if Path(name).name != name or not (folder / name).is_file():
            raise FormatError(f"it names the image {name!r}, which is not beside it")
        return read_file(folder / name)

    return _decode(meta, read)


def _decode(text: bytes, read: Callable[[str], bytes]) -> Splats:
    try:
        meta = json.loads(text[:_MAX_META_BYTES])
        if meta.get("version") != 2:
            raise FormatError(f"SOG version {meta.get('version', 1)!r} is not supported; convert it to version 2")
        return _to_splats(meta, read)
    except FormatError:
        raise
    except MALFORMED as error:
        raise FormatError(f"meta.json does not describe SOG splats ({type(error).__name__}: {error})") from None


def _image(name: str, data: bytes) -> np.ndarray:
    try:
        with WebPImagePlugin.WebPImageFile(io.BytesIO(data)) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise FormatError(f"{name} is {image.width}x{image.height}, over {MAX_IMAGE_PIXELS:,} pixels")
            return np.asarray(image.convert("RGBA")).reshape(-1, 4)
    except (OSError, SyntaxError, EOFError) as error:
        raise FormatError(f"{name} is cut off or not a WebP image ({error})") from None


def _to_splats(meta: dict[str, Any], read: Callable[[str], bytes]) -> Splats:
    check_count(count := meta["count"])

    def pixels(section: str, index: int = 0, needed: int = count) -> np.ndarray:
        name = meta[section]["files"][index]
        if len(image := _image(name, read(name))) < needed:
            raise FormatError(f"the header claims {needed:,} entries and {name} holds {len(image):,}")
        return image[:needed]

    def codebook(section: str) -> np.ndarray:
        return np.array(meta[section]["codebook"], np.float32)

    share = (pixels("means")[:, :3] + 256.0 * pixels("means", 1)[:, :3]) / 65535
    low, high = (np.array(meta["means"][end], float).reshape(1, 3) for end in ("mins", "maxs"))
    logs, turns, base = low + share * (high - low), pixels("quats"), pixels("sh0")
    sh = codebook("sh0")[base[:, None, :3]]
    if "shN" in meta:
        rest = harmonics.COUNTS[meta["shN"]["bands"]] - 1
        labels = pixels("shN", 1)[:, :2].astype(int) @ [1, 256]
        palette = pixels("shN", 0, (labels.max(initial=0) + 1) * rest)[:, :3]
        sh = np.concatenate([sh, codebook("shN")[palette].reshape(-1, rest, 3)[labels]], 1)
    return Splats(
        means=(np.sign(logs) * np.expm1(np.abs(logs))).astype(np.float32),
        quats=with_largest((turns[:, :3] / np.float32(255) - 0.5) * 2**0.5, turns[:, 3] & 3),
        scales=np.exp(codebook("scales"))[pixels("scales")[:, :3]],
        opacities=base[:, 3] / np.float32(255),
        sh=sh,
        antialiased=bool(meta.get("antialias", False)),
    )
