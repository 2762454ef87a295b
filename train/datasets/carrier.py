"""Carrying an episode into another scene, by the names of its joints and parts."""

import warnings

import numpy as np

import mjxsim
from render.common.errors import UserError
from train.datasets.origin import Origin, anchors, cameras_and_lights, part_names, prefix_of, state_names
from train.loop.episodes import MODEL_PREFIX, Episode

_SAME_PLACE = 1e-3  # metres
_POINTS_TO = {"geom_matid": "mat", "mat_texid": "tex"}
_APPEARANCE = (*_POINTS_TO, "geom_rgba", "mat_rgba", "mat_emission", "mat_specular", "mat_shininess")
_MOVES_OR_SHAPES = ("geom_size", "geom_pos", "geom_quat", "body_pos", "body_quat", "jnt_pos", "jnt_axis", "qpos0")


class Carrier:
    """Carries episodes into a scene that has the same joints in the same places, though perhaps in another order.

    Args:
        origin: What they were played in.
        scene: The other scene.
        label: What a message calls it.
    """

    def __init__(self, origin: Origin, scene: mjxsim.Scene, label: str) -> None:
        self._origin = origin
        self._scene = scene
        self._label = label
        self._is_seen_alike = cameras_and_lights(scene.model) == origin.cameras_and_lights
        parts = part_names(scene.model)
        self._ids = {prefix: {name: index for index, name in enumerate(rows)} for prefix, rows in parts.items()}
        self._columns = {}
        for array, theirs in state_names(scene.model).items():
            ours = origin.names[array]
            odd = sorted({name.rpartition(".")[0] for name in set(theirs) ^ set(ours)})
            if odd:
                raise UserError(f"{label} must have the same moving parts as the dataset; only one has {odd[0]!r}")
            if theirs != ours:
                self._columns[array] = [ours.index(name) for name in theirs]
        for joint, place in anchors(scene.model).items():
            gap = np.linalg.norm(np.subtract(place, origin.anchors.get(joint, np.inf)))
            if gap > _SAME_PLACE:
                raise UserError(f"in {label}, joint {joint!r} is {gap:.3f} m from where it was; move the scan instead")

    def __call__(self, episode: Episode) -> Episode:
        """Return the episode as that scene's `Observer` takes it."""
        steps = episode.steps | {array: episode.steps[array][:, columns] for array, columns in self._columns.items()}
        carried = {name: self._carried(name, value) for name, value in episode.conditions.items()}
        conditions = {name: value for name, value in carried.items() if value is not None}
        return episode._replace(steps=steps, conditions=conditions)

    def _carried(self, name: str, value: np.ndarray) -> np.ndarray | None:
        """Return one of an episode's random draws as the other scene takes it, or None if that scene keeps its own."""
        if not name.startswith(MODEL_PREFIX):
            return value if name.split("/", 2)[2] in self._scene.splats else None
        field = name.removeprefix(MODEL_PREFIX)
        if field.startswith(("cam_", "light_")):
            return value if self._is_seen_alike else None
        if field in self._origin.defaults:
            return self._by_name(field, value)
        if np.size(getattr(self._scene.model, field, ())) == value.size:  # Format 1 has no names to go by.
            return value
        self._report_loss(field, f"{self._label} has other parts")
        return None

    def _by_name(self, field: str, value: np.ndarray) -> np.ndarray:
        """Return the other scene's field, with the rows that the episode changed."""
        default = np.array(self._origin.defaults[field], value.dtype)
        value = value.reshape(default.shape)
        carried = getattr(self._scene.model, field).copy()
        changed = (value != default).any(tuple(range(1, value.ndim)))
        for row in np.flatnonzero(changed).tolist():
            try:
                entry = value[row]
                if field in _POINTS_TO:
                    ids = [self._id_there(_POINTS_TO[field], index) for index in entry.ravel()]
                    entry = np.reshape(ids, entry.shape)
                carried[self._id_there(prefix_of(field), row)] = entry
            except KeyError as missing:
                self._report_loss(field, f"{self._label} has no {missing}")
        return carried

    def _id_there(self, prefix: str, index: int) -> int:
        """Return a part's id in the other scene, or a KeyError with its name. The id of no part, -1, stays as it is."""
        return -1 if index < 0 else self._ids[prefix][self._origin.parts[prefix][index]]

    def _report_loss(self, field: str, cause: str) -> None:
        """Report a draw that cannot be carried. Only those that pictures show matter."""
        if field in _MOVES_OR_SHAPES:
            raise UserError(f"the episodes drew their own {field}, and {cause}")
        if field in _APPEARANCE:
            warnings.warn(f"some of the episodes' own {field} is left out, since {cause}", stacklevel=1)
