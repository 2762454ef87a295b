"""Colliders of a scan, and their MJCF."""

from typing import NamedTuple

import mujoco
import numpy as np
from lxml import etree

from mjxsim.scans.colliders.boxes import Box
from mjxsim.scans.colliders.floor import Floor
from mjxsim.scans.geoms import HIDDEN_GROUP
from render.common.names import names

SLAB = 0.1  # metres, the thickness of a floor
_PIT = 1.0  # metres by which a height field falls where there is no floor


class Colliders(NamedTuple):
    """In the world's frame."""

    floor: Floor | None
    has_floor: np.ndarray  # on its grid
    slabs: list[Box]  # that make the floor, if it is flat
    prisms: list[np.ndarray]  # the corners (N, 3) of each top that is no rectangle
    boxes: list[Box]
    budget: int  # of prisms and boxes
    cell: float
    floaters: int  # that were left out
    eyes: np.ndarray  # (N, 3), places from which it can be seen

    def mjcf(self, name: str) -> str:
        """Write a file to include, in which all names begin with this one."""
        root = etree.Element("mujoco")
        root.append(etree.Comment(" Made by `mjxsim collide`, in the world's frame. Make it again if the scan moves. "))
        assets = etree.SubElement(root, "asset")
        world = etree.SubElement(root, "worldbody")

        def add(parent: etree._Element, tag: str, part: str, **attributes: object) -> None:
            if tag == "geom":
                attributes |= {"group": HIDDEN_GROUP, "contype": 1, "conaffinity": 1}
            etree.SubElement(parent, tag, name=f"{name}/{part}", **{key: _text(v) for key, v in attributes.items()})

        if self.floor and not self.floor.plane:
            field, pose = _height_field(self.floor, self.has_floor)
            add(assets, "hfield", "floor", **field)
            add(world, "geom", "floor", type="hfield", hfield=f"{name}/floor", **pose)
        for number, slab in enumerate(self.slabs):
            add(world, "geom", f"floor_{number}" if number else "floor", **_box(slab))
        for number, corners in enumerate(self.prisms):
            add(assets, "mesh", f"top_{number}", vertex=corners.round(4), scale=np.ones(3))
            add(world, "geom", f"top_{number}", type="mesh", mesh=f"{name}/top_{number}")
        for number, box in enumerate(self.boxes):
            add(world, "geom", f"box_{number}", **_box(box))
        if len(assets) == 0:
            root.remove(assets)
        return etree.tostring(root, encoding="unicode", pretty_print=True)

    def spec(self, name: str = "scan") -> mujoco.MjSpec:
        return mujoco.MjSpec.from_string(self.mjcf(name))

    def attach_to(self, spec: mujoco.MjSpec, prefix: str) -> None:
        """Add them to a model, under names that begin with a prefix and "scan/"."""
        own = self.spec()
        own.option = spec.option
        spec.attach(own, frame=spec.worldbody.add_frame(), prefix=prefix)


def has_made_floor(model: mujoco.MjModel) -> bool:
    """Tell, by their names, whether a model includes such colliders, with a floor and with things on it."""
    geoms = set(names(model, "geom"))
    return any(name.endswith("/floor") and name.removesuffix("floor") + "box_0" in geoms for name in geoms)


def _box(box: Box) -> dict[str, object]:
    # The top is rounded, and not the centre, so that boxes of one height stay so.
    size = ((box.high - box.low) / 2).round(4)
    centre = box.top.round(4) - box.rotation.apply([0, 0, size[2]])
    quat = box.rotation.as_quat(scalar_first=True).round(6)
    return {"type": "box", "size": size, "pos": centre.round(6), "quat": quat}


def _height_field(floor: Floor, has_floor: np.ndarray) -> tuple[dict[str, object], dict[str, object]]:
    """Give the attributes of an uneven floor's asset, and of its geom's pose."""
    grid = floor.grid
    bottom = round(float(floor.heights[has_floor].min()) - _PIT, 3)
    millimetres = np.round(1000 * (floor.heights - bottom) * has_floor)[..., 0]
    rows = millimetres.T[::-1]  # as in a picture
    spans = np.array(millimetres.shape) - 1
    size = np.array([*(grid.cell * spans / 2), millimetres.max() / 1000, SLAB])
    middle = grid.centres(np.append(spans / 2, 0))
    field = {"nrow": len(rows), "ncol": rows.shape[1], "size": size, "elevation": rows}
    return field, {"pos": np.append(middle[:2].round(4), bottom), "quat": grid.rotation.as_quat(scalar_first=True)}


def _text(value: object) -> str:
    if isinstance(value, np.ndarray):
        return " ".join(f"{number + 0:.9g}" for number in value.ravel())  # Adding zero turns -0.0 into 0.0.
    return str(value)
