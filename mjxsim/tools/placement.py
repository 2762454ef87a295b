"""Where a scan sits in the world, and saving that into a copy of its MJCF, comments and all."""

import os
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
from lxml import etree
from scipy.spatial.transform import Rotation

from mjxsim.keyframes import home_keyframe, posed
from mjxsim.tools.text import decode
from render.common.errors import UserError
from render.common.files import drafted
from render.common.mjcf import read_spec

_POSE_ATTRIBUTES = ("pos", "quat", "euler", "axisangle", "xyaxes", "zaxis", "fromto")


class Placement(NamedTuple):
    """Takes a point of the scan's file to position + scale * rotation(point)."""

    position: np.ndarray
    rotation: Rotation
    scale: float

    @classmethod
    def of(cls, data: mujoco.MjData, site: str, scale: float) -> "Placement":
        pose = data.site(site)
        return cls(pose.xpos.copy(), Rotation.from_matrix(pose.xmat.reshape(3, 3)), scale)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.position + self.scale * self.rotation.apply(points)


def placement(model: mujoco.MjModel, site: str) -> Placement:
    """Find where the scan on a site is, with the robot at its home keyframe."""
    numeric = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_NUMERIC, f"{site}:splat_scale")
    scale = float(model.numeric(numeric).data[0]) if numeric >= 0 else 1.0
    return Placement.of(posed(model, home_keyframe(model)), site, scale)


def save_placements(source: Path, out: Path, placements: dict[str, Placement]) -> None:
    """Write `source` with these sites moved to `out`, once MuJoCo has confirmed that it puts them there."""
    # MuJoCo takes some things that XML forbids, such as a row of dashes in a comment.
    parser = etree.XMLParser(encoding="utf-8", recover=True, resolve_entities=False)
    document = etree.fromstring(decode(source.read_bytes()).encode(), parser)
    _rebase_paths(document, source, out)

    def try_placement(site: str, local: Placement) -> Placement:
        """Write the draft with the site at `local` in its parent's frame. Returns where it then is in the world."""
        _set_site_pose(document, source, site, local)
        _set_scale(document, site, local.scale)
        draft.write_bytes(etree.tostring(document.getroottree(), encoding="utf-8") + b"\n")
        try:
            model = mujoco.MjModel.from_xml_path(str(draft.absolute()))
        except ValueError as error:
            raise UserError(f"{out} would not load ({error}); write it in the folder of {source}") from None
        return placement(model, site)

    with drafted(out) as draft:
        for site, wanted in placements.items():
            # With no pose of its own, the site shows the frame that it is written in.
            parent = try_placement(site, Placement(np.zeros(3), Rotation.identity(), 1))
            to_parent = parent.rotation.inv()
            position = to_parent.apply(wanted.position - parent.position)
            reached = try_placement(site, Placement(position, to_parent * wanted.rotation, wanted.scale))
            if not np.allclose(reached(np.eye(3)), wanted(np.eye(3)), atol=1e-6):
                raise UserError(f"{source}: a default class or an include overrides the pose or scale of site {site!r}")


def _set_site_pose(document: etree._Element, source: Path, site: str, local: Placement) -> None:
    elements = document.xpath("//site[@name=$name]", name=site)
    if not elements:
        raise UserError(f"site {site!r} is not written in {source} itself; move it there from the file that defines it")
    for element in elements:
        for attribute in _POSE_ATTRIBUTES:
            element.attrib.pop(attribute, None)
        element.set("pos", _numbers(local.position))
        element.set("quat", _numbers(local.rotation.as_quat(scalar_first=True)))


def _set_scale(document: etree._Element, site: str, scale: float) -> None:
    name = f"{site}:splat_scale"
    elements = document.xpath("//numeric[@name=$name]", name=name)
    if not elements and scale != 1:
        elements = [etree.SubElement(_append(document, "custom"), "numeric", name=name)]
    for element in elements:
        element.set("data", f"{scale:.9g}")


def _numbers(values: np.ndarray) -> str:
    # Adding zero turns -0.0 into 0.0.
    return " ".join(f"{value + 0:.9g}" for value in np.round(values, 12))


def _append(document: etree._Element, tag: str, **attributes: str) -> etree._Element:
    """Make a new last section, on a line of its own."""
    if len(document):
        document[-1].tail = "\n  "
    element = etree.SubElement(document, tag, attributes)
    element.tail = "\n"
    return element


def _rebase_paths(document: etree._Element, source: Path, out: Path) -> None:
    """Make the scene's relative paths hold from the folder of `out`."""
    source_folder = source.absolute().parent.resolve()
    out_folder = out.absolute().parent.resolve()
    if source_folder == out_folder:
        return

    def rebased(path: str) -> str:
        return path if os.path.isabs(path) else Path(os.path.relpath(source_folder, out_folder), path).as_posix()

    for element in document.iter("include", "model", "text"):
        names_a_scan = element.tag == "text" and element.get("name", "").endswith(":splat")
        attribute = "data" if names_a_scan else "file"
        if attribute in element.attrib:
            element.set(attribute, rebased(element.get(attribute)))
    spec = read_spec(source)
    _append(document, "compiler", meshdir=rebased(spec.meshdir), texturedir=rebased(spec.texturedir))
