"""Reading a user's MJCF file."""

import codecs
from pathlib import Path

import mujoco

_SUFFIXES = (".xml", ".mjcf", ".urdf")


def read_spec(path: Path) -> mujoco.MjSpec:
    """Raises ValueError, as MuJoCo's parser does."""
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
