"""Markers: visible sites and spatial tendons. They are drawn as further geoms, a tendon as a capsule for each leg."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from render.scene.parts import LAST_DRAWN_GROUP

Object = mujoco.mjtObj
Wrap = mujoco.mjtWrap


class Markers(NamedTuple):
    """S sites, and the T straight legs of tendons."""

    sites: np.ndarray  # (S,) ids
    tendons: np.ndarray  # (T,) the id of each leg's tendon
    ends: np.ndarray  # (T, 2) the sites that it joins
    radii: np.ndarray  # (T,)
    materials: np.ndarray  # (T,)


def visible_sites(model: mujoco.MjModel, carriers: Sequence[int]) -> np.ndarray:
    """List the ids of the sites that MuJoCo draws, but for the `carriers` of splats."""
    return np.setdiff1d(np.flatnonzero(_is_visible(model, "site")), np.array(carriers, int))


def visible_tendons(model: mujoco.MjModel) -> np.ndarray:
    """List the ids of the tendons that MuJoCo draws."""
    is_spatial = model.wrap_type[model.tendon_adr] != Wrap.mjWRAP_JOINT
    return np.flatnonzero(is_spatial & _is_visible(model, "tendon"))


def wraps_geoms(model: mujoco.MjModel, tendon: int) -> bool:
    """Tell whether a tendon's path depends on more than its sites."""
    return not np.isin(model.wrap_type[_path(model, tendon)], [int(Wrap.mjWRAP_SITE), int(Wrap.mjWRAP_PULLEY)]).all()


def find_markers(model: mujoco.MjModel, carriers: Sequence[int], wanted: bool) -> Markers:
    """Find the model's markers, or none if they are not `wanted`."""
    legs = []
    for tendon in visible_tendons(model) if wanted else ():
        if wraps_geoms(model, tendon):
            continue
        for first, second in itertools.pairwise(_path(model, tendon)):
            if model.wrap_type[first] == model.wrap_type[second] == Wrap.mjWRAP_SITE:
                legs.append((tendon, model.wrap_objid[first], model.wrap_objid[second]))
    table = np.array(legs, np.int32).reshape(-1, 3)
    tendons = table[:, 0]
    return Markers(
        sites=np.array(visible_sites(model, carriers) if wanted else [], np.int32),
        tendons=tendons,
        ends=table[:, 1:],
        radii=model.tendon_width[tendons].astype(np.float32),
        materials=model.tendon_matid[tendons],
    )


def _path(model: mujoco.MjModel, tendon: int) -> np.ndarray:
    return model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon])


def _is_visible(model: mujoco.MjModel, kind: str) -> np.ndarray:
    return (getattr(model, f"{kind}_group") <= LAST_DRAWN_GROUP) & (getattr(model, f"{kind}_rgba")[:, 3] > 0)


class MarkedModel:
    """Model whose geoms are followed by its markers, in the fields that `build_parts` reads.

    Attributes:
        objects: (geoms and markers, 2) the id and the mjtObj of each.
    """

    def __init__(self, model: mujoco.MjModel, markers: Markers) -> None:
        self._model = model
        sites = markers.sites
        legs = len(markers.tendons)

        def joined(name: str, of_legs: np.ndarray) -> np.ndarray:
            return np.concatenate([getattr(model, f"geom_{name}"), getattr(model, f"site_{name}")[sites], of_legs])

        self.geom_type = joined("type", np.full(legs, int(mujoco.mjtGeom.mjGEOM_CAPSULE)))
        self.geom_dataid = joined("dataid", np.full(legs, -1))
        self.geom_group = joined("group", model.tendon_group[markers.tendons])
        self.geom_matid = joined("matid", markers.materials)
        self.geom_rgba = joined("rgba", model.tendon_rgba[markers.tendons])
        self.geom_castshadow = np.pad(model.geom_castshadow, (0, len(sites) + legs), constant_values=1)
        ids = {Object.mjOBJ_GEOM: range(model.ngeom), Object.mjOBJ_SITE: sites, Object.mjOBJ_TENDON: markers.tendons}
        self.objects = np.array([(i, int(kind)) for kind in ids for i in ids[kind]], np.int32).reshape(-1, 2)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)
