"""Naming the entries of actions and states, by which an episode is carried into another scene."""

import collections
import warnings
from collections.abc import Mapping
from typing import Any

import jax
import mujoco
import numpy as np

import mjxsim
from render.support.errors import UserError
from render.support.names import names
from train.config import Config
from train.exchange.episodes import MODEL_PREFIX, Episode
from train.exchange.lerobot import Origin
from train.exchange.views import Views, prompt_for

_SAME_PLACE = 1e-3  # metres
# By the prefix of their fields in a model.
_KINDS = {
    "body": "body",
    "jnt": "joint",
    "geom": "geom",
    "site": "site",
    "mat": "material",
    "tex": "texture",
}
_POINTS_TO = {"geom_matid": "mat", "mat_texid": "tex"}
_APPEARANCE = (*_POINTS_TO, "geom_rgba", "mat_rgba", "mat_emission", "mat_specular", "mat_shininess")
_MOVES_OR_SHAPES = ("geom_size", "geom_pos", "geom_quat", "body_pos", "body_quat", "jnt_pos", "jnt_axis", "qpos0")


def origin_of(config: Config, env: mjxsim.Env, source: str, views: Views, prompt: str | None) -> Origin:
    """Of a dataset that `source` records in this environment."""
    model = env.sim.scene.model
    return Origin(
        task=config.task,
        option=list(config.option),
        scene=config.scene,
        source=source,
        prompt=prompt_for(env, prompt),
        cameras=views.options(env),
        seconds_per_step=float(env.dt),
        names=entry_names(env),
        anchors=anchors(model),
        cameras_and_lights=cameras_and_lights(model),
        parts=part_names(model),
        defaults=defaults(env),
    )


def entry_names(env: mjxsim.Env) -> dict[str, list[str]]:
    """For the arrays of `Episode.steps` that have them. Those of the action and "proprio" come from `Task.describe`."""
    described = env.task.describe()
    names = {"action": _described("action", described.get("action"), env.action_size)}
    if "proprio" in env.observation_spec:
        names["obs/proprio"] = _described("state", described.get("proprio"), env.observation_spec["proprio"].size)
    return names | state_names(env.sim.scene.model)


def _described(default: str, groups: object, size: int) -> list[str]:
    names: dict[int, str] = {}
    for group, about in groups.items() if isinstance(groups, Mapping) else ():
        indices = about.get("index", ()) if isinstance(about, Mapping) else ()
        names |= {index: group if len(indices) == 1 else f"{group}.{place}" for place, index in enumerate(indices)}
    return [names.get(index, f"{default}.{index}") for index in range(size)]


def state_names(model: mujoco.MjModel) -> dict[str, list[str]]:
    joints = _distinct_names(model, "joint")
    mocaps = [model.body(body).name for body in np.flatnonzero(model.body_mocapid >= 0)]

    def spread(owners: list[str], sizes: np.ndarray) -> list[str]:
        return [f"{owner}.{place}" for owner, size in zip(owners, sizes, strict=True) for place in range(size)]

    return {
        "sim/qpos": spread(joints, np.diff(model.jnt_qposadr, append=model.nq)),
        "sim/qvel": spread(joints, np.diff(model.jnt_dofadr, append=model.nv)),
        "sim/mocap_pos": spread(mocaps, np.full(len(mocaps), 3)),
        "sim/mocap_quat": spread(mocaps, np.full(len(mocaps), 4)),
    }


def anchors(model: mujoco.MjModel) -> dict[str, list[float]]:
    """Where the joints of what is bolted down lie, at the model's default pose."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    free_roots = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
    is_bolted = ~np.isin(model.body_rootid[model.jnt_bodyid], free_roots)
    return {
        name: data.xanchor[joint].tolist()
        for joint, name in enumerate(_distinct_names(model, "joint"))
        if is_bolted[joint]
    }


def part_names(model: mujoco.MjModel) -> dict[str, list[str]]:
    """The names of the rows of the model's fields, by the fields' prefix."""
    rows = {prefix: _distinct_names(model, kind) for prefix, kind in _KINDS.items()}
    return rows | {"qpos0": state_names(model)["sim/qpos"]}


def _distinct_names(model: mujoco.MjModel, kind: str) -> list[str]:
    """A part without a name goes by its body's, or else by its kind. A repeated name gains a number."""
    bodies = {"joint": model.jnt_bodyid, "geom": model.geom_bodyid, "site": model.site_bodyid}.get(kind)
    distinct = []
    uses: collections.Counter[str] = collections.Counter()
    for index, own in enumerate(names(model, kind)):
        body = "" if bodies is None else model.body(bodies[index]).name
        name = own or body or kind
        distinct.append(f"{name} {uses[name]}" if uses[name] else name)
        uses[name] += 1
    return distinct


def defaults(env: mjxsim.Env) -> dict[str, list[Any]]:
    """The scene's own values of the fields that episodes draw, among those whose rows `part_names` names."""
    model = env.sim.scene.model
    arrays = jax.eval_shape(lambda key: env.reset(key)[0].to_arrays(), jax.random.key(0))
    drawn = [name.removeprefix(MODEL_PREFIX) for name in arrays if name.startswith(MODEL_PREFIX)]
    return {field: getattr(model, field).tolist() for field in drawn if _prefix(field) in (*_KINDS, "qpos0")}


def _prefix(field: str) -> str:
    return field.partition("_")[0]


def cameras_and_lights(model: mujoco.MjModel) -> list[float]:
    """Numbers that tell whether two scenes have the same."""
    fields = (model.cam_pos, model.cam_quat, model.cam_fovy, model.light_pos, model.light_dir, model.light_diffuse)
    return np.concatenate([field.ravel() for field in fields]).round(4).tolist()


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
        """The episode as that scene's `Painter` takes it."""
        steps = episode.steps | {array: episode.steps[array][:, columns] for array, columns in self._columns.items()}
        carried = {name: self._carried(name, value) for name, value in episode.conditions.items()}
        conditions = {name: value for name, value in carried.items() if value is not None}
        return episode._replace(steps=steps, conditions=conditions)

    def _carried(self, name: str, value: np.ndarray) -> np.ndarray | None:
        """One of an episode's random draws as the other scene takes it, or None if that scene keeps its own."""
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
        """The other scene's field, with the rows that the episode changed."""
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
                carried[self._id_there(_prefix(field), row)] = entry
            except KeyError as missing:
                self._report_loss(field, f"{self._label} has no {missing}")
        return carried

    def _id_there(self, prefix: str, index: int) -> int:
        """A part's id in the other scene, or a KeyError with its name. The id of no part, -1, stays as it is."""
        return -1 if index < 0 else self._ids[prefix][self._origin.parts[prefix][index]]

    def _report_loss(self, field: str, cause: str) -> None:
        """Of a draw that cannot be carried. Only those that pictures show matter."""
        if field in _MOVES_OR_SHAPES:
            raise UserError(f"the episodes drew their own {field}, and {cause}")
        if field in _APPEARANCE:
            warnings.warn(f"some of the episodes' own {field} is left out, since {cause}", stacklevel=1)
