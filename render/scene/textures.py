"""Textures and their mipmaps, packed into one flat array."""

from collections.abc import Iterator
from typing import Generic, NamedTuple

import mujoco
import numpy as np

from render.common.errors import UserError
from render.maths.arrays import ArrayT

MIP_LEVELS = 16


class Textures(NamedTuple, Generic[ArrayT]):
    """Texels of T textures, and where each of their mipmaps lies."""

    texels: ArrayT  # (N,) int32: the bytes of red, green, blue and alpha; a cube's six faces follow each other
    mips: ArrayT  # (T, 16, 4) int32: first texel, width, height, texels between faces. The last level repeats.


def build_textures(model: mujoco.MjModel, needed: bool) -> Textures[np.ndarray]:
    """Build all of the model's textures, or none if they are not `needed`."""
    mips = np.zeros((model.ntex if needed else 0, MIP_LEVELS, 4), np.int32)
    texels = [np.empty(0, np.int32)]
    first_texel = 0
    for index in range(len(mips)):
        for level, faces in enumerate(_mipmaps(_faces(model, index))):
            count, height, width, _ = faces.shape
            face_stride = width * height if count > 1 else 0
            mips[index, level:] = (first_texel, width, height, face_stride)
            texels.append(np.round(faces).astype(np.uint8, order="C").view("<i4").ravel())
            first_texel += len(texels[-1])
    return Textures(np.concatenate(texels), mips)


def _faces(model: mujoco.MjModel, index: int) -> np.ndarray:
    """Return (1 or 6, height, width, 4) in 0..255, as OpenGL hands them to the lighting."""
    if model.tex_adr[index] < 0:
        return _faces(_with_texture_embedded(model, index), 0)
    height = model.tex_height[index]
    width = model.tex_width[index]
    channels = model.tex_nchannel[index]
    start = model.tex_adr[index]
    image = model.tex_data[start : start + height * width * channels].reshape(height, width, channels)
    rgba = np.full((height, width, 4), 255, np.float32)
    rgba[..., : max(channels, 3)] = image if channels >= 3 else image[..., :1]
    if model.tex_type[index] != mujoco.mjtTexture.mjTEXTURE_2D:  # MuJoCo heeds the colour space of no other kind.
        return rgba.reshape(-1, width, width, 4)
    if model.tex_colorspace[index] == mujoco.mjtColorSpace.mjCOLORSPACE_SRGB:
        rgba[..., :3] = _srgb_to_linear(rgba[..., :3])
    return rgba[None]


def _with_texture_embedded(model: mujoco.MjModel, index: int) -> mujoco.MjModel:
    """Make a model of one texture, which `model` holds only by reference, so that MuJoCo reads its file."""

    def text(address: int) -> str:
        return model.paths[address:].partition(b"\0")[0].decode() if address >= 0 else ""

    spec = mujoco.MjSpec()
    spec.add_texture(
        name="texture",
        type=model.tex_type[index],
        colorspace=model.tex_colorspace[index],
        nchannel=model.tex_nchannel[index],
        file=text(model.tex_pathadr[index]),
        content_type=text(model.tex_contenttypeadr[index]),
    )
    try:
        return spec.compile()
    except ValueError as error:
        problem = str(error).splitlines()[0]
        raise UserError(f"texture {model.texture(index).name!r} is left by reference: {problem}") from None


def _srgb_to_linear(image: np.ndarray) -> np.ndarray:
    """Convert; both in 0..255."""
    return np.where(image <= 10.3, image / 12.92, 255 * ((image / 255 + 0.055) / 1.055) ** 2.4)


def _mipmaps(faces: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the faces, then the same at half the size again and again, down to one texel."""
    for _ in range(MIP_LEVELS):
        yield faces
        if faces.shape[1:3] == (1, 1):
            return
        faces = _halve(_halve(faces, axis=1), axis=2)


def _halve(faces: np.ndarray, axis: int) -> np.ndarray:
    """Resample one axis to half its length, by linear interpolation."""
    size = faces.shape[axis]
    half = max(size // 2, 1)
    position = (np.arange(half) + 0.5) * size / half - 0.5
    before = np.floor(position).astype(int)
    after = np.minimum(before + 1, size - 1)
    weight = (position - before).astype(np.float32).reshape([-1 if i == axis else 1 for i in range(4)])
    return faces.take(before, axis) * (1 - weight) + faces.take(after, axis) * weight
