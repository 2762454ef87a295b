"""Reading a user's MJCF file, and finding the files that it is made of."""

import codecs
import contextlib
import ctypes
import functools
import itertools
import os
from pathlib import Path

import mujoco

_SUFFIXES = (".xml", ".mjcf", ".urdf")
_WORD = 8  # bytes
_MARK = 0x5EED5EED  # a number that no field of a new mjSpec holds


def read_spec(path: Path) -> mujoco.MjSpec:
    """Parse a model. Raises ValueError, as MuJoCo's parser does."""
    path = path.absolute()
    if path.suffix.lower() not in _SUFFIXES:
        return mujoco.MjSpec.from_file(str(path))
    content = path.read_bytes()
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ValueError("MuJoCo cannot read UTF-16; save the file as UTF-8")
    if path.suffix == ".xml":
        return mujoco.MjSpec.from_file(str(path))
    # MjSpec chooses its parser by the exact suffix, where MjModel.from_xml_path takes any.
    alias = f"{path}.xml"
    return mujoco.MjSpec.from_file(alias, include={alias: content})


def files_of(path: Path) -> set[Path]:
    """Return the file itself, and all that MuJoCo reads with it: includes, attached models, meshes and textures."""
    if not path.is_file():
        return set()
    files = {path}
    with contextlib.suppress(ValueError, mujoco.FatalError):  # Loading it then says what is wrong.
        spec = read_spec(path)
        # A file that was found beside an included one has its whole path here.
        files |= {
            Path(spec.modelfiledir, name) for texture in spec.textures for name in (texture.file, *texture.cubefiles)
        }
        files |= set(map(Path, mujoco.mju_getXMLDependencies(str(path.absolute()))))
    return files


def folder_of_text(spec: mujoco.MjSpec, name: str) -> Path:
    """Find the folder of the model that a `<text>` was written in, which may be one that was attached to `spec`."""
    library = _library()
    element = library.mjs_findElement(spec._address, int(mujoco.mjtObj.mjOBJ_TEXT), name.encode())
    origin = library.mjs_getOriginSpec(element)
    folder = ctypes.c_void_p.from_address(origin + _offset_of_folder())
    return Path(os.fsdecode(library.mjs_getString(folder)) or spec.modelfiledir)


@functools.cache
def _library() -> ctypes.CDLL:
    """Return MuJoCo's C library, since its Python bindings lack `mjs_getOriginSpec`."""
    library = ctypes.CDLL(str(next(Path(mujoco.__file__).parent.glob("libmujoco.*"))))
    library.mjs_findElement.argtypes = [ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p]
    library.mjs_findElement.restype = ctypes.c_void_p
    library.mjs_getOriginSpec.argtypes = [ctypes.c_void_p]
    library.mjs_getOriginSpec.restype = ctypes.c_void_p
    library.mjs_getString.argtypes = [ctypes.c_void_p]
    library.mjs_getString.restype = ctypes.c_char_p
    return library


@functools.cache
def _offset_of_folder() -> int:
    """Find `modelfiledir` in C's mjSpec, where it is the second word after `nstack`."""
    spec = mujoco.MjSpec()
    spec.nstack = _MARK
    offsets = itertools.count(0, _WORD)
    nstack = next(offset for offset in offsets if ctypes.c_int64.from_address(spec._address + offset).value == _MARK)
    return nstack + 2 * _WORD
