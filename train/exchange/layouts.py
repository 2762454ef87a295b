"""Naming the entries of actions and states, by which an episode is carried into another scene."""

import collections
import warnings
from collections.abc import Mapping

import mujoco
import numpy as np

import mjxsim
from render.support.errors import UserError
from train.exchange.episodes import MODEL_PREFIX, Episode
from train.exchange.lerobot import Origin

_COLOURS = ("geom_rgba", "geom_matid", "mat_rgba", "mat_texid")
_SAME_PLACE = 1e-3  # metres
_MOVES_OR_SHAPES = ("geom_size", "geom_pos", "geom_quat", "body_pos", "body_quat", "jnt_pos", "jnt_axis", "qpos0")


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
    joints = _joint_names(model)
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
    return {name: data.xanchor[joint].tolist() for joint, name in enumerate(_joint_names(model)) if is_bolted[joint]}


def _joint_names(model: mujoco.MjModel) -> list[str]:
    """One without a name goes by its body's."""
    names = []
    uses: collections.Counter[str] = collections.Counter()
    for joint in range(model.njnt):
        name = model.joint(joint).name or model.body(model.jnt_bodyid[joint]).name or "joint"
        names.append(f"{name} {uses[name]}" if uses[name] else name)
        uses[name] += 1
    return names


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
        self._scene = scene
        self._label = label
        self._is_seen_alike = cameras_and_lights(scene.model) == origin.cameras_and_lights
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
        conditions = {name: value for name, value in episode.conditions.items() if self._holds(name, value)}
        return episode._replace(steps=steps, conditions=conditions)

    def _holds(self, name: str, value: np.ndarray) -> bool:
        """Whether one of an episode's random draws holds there too. A scene with other cameras or lights keeps them."""
        if not name.startswith(MODEL_PREFIX):
            return name.split("/", 2)[2] in self._scene.splats
        field = name.removeprefix(MODEL_PREFIX)
        if field.startswith(("cam_", "light_")):
            return self._is_seen_alike
        fits = np.size(getattr(self._scene.model, field, ())) == value.size
        if not fits and field in _MOVES_OR_SHAPES:
            raise UserError(f"the episodes drew their own {field}, which does not fit the parts of {self._label}")
        if not fits and field in _COLOURS:
            warnings.warn(f"the episodes' own {field} does not fit {self._label}, which keeps its own", stacklevel=1)
        return fits
