"""Origin of a dataset: the world that it was played in, with names for the entries of its actions and states."""

import collections
import dataclasses
import hashlib
import json
from collections.abc import Mapping
from typing import Annotated, Any

import jax
import msgspec
import mujoco
import numpy as np

import mjxsim
from render.common.names import names
from train.config import WorldConfig
from train.datasets.recorder import Session
from train.loop.episodes import MODEL_PREFIX
from train.world import prompt_for

# By the prefix of their fields in a model.
_KINDS = {
    "body": "body",
    "jnt": "joint",
    "geom": "geom",
    "site": "site",
    "mat": "material",
    "tex": "texture",
}


@dataclasses.dataclass(frozen=True)
class Origin:
    """meta/mjxsim.json: what it takes to draw the episodes again."""

    task: str
    option: tuple[str, ...]
    scene: str
    source: str  # "expert", "hand", or a run's name
    prompt: str
    cameras: dict[str, dict[str, Any]]  # each one's options
    seconds_per_step: Annotated[float, msgspec.Meta(gt=0)]
    names: dict[str, list[str]]  # of the entries of some arrays of `Episode.steps`
    anchors: dict[str, list[float]]  # where each joint is at the model's default pose
    cameras_and_lights: list[float]
    parts: dict[str, list[str]] = dataclasses.field(default_factory=dict)  # the names of geoms, materials and so on
    defaults: dict[str, list[Any]] = dataclasses.field(default_factory=dict)  # the scene's values of what episodes draw

    @property
    def world(self) -> WorldConfig:
        return WorldConfig(self.task, self.scene, self.option, "mujoco")  # It takes any scene, and steps nothing.

    def in_world(self, world: WorldConfig) -> "Origin":
        return dataclasses.replace(self, task=world.task, option=world.option, scene=world.scene)

    def digest(self) -> str:
        """Hash the entries that describe the model. Users may edit the others."""
        described = (self.names, self.anchors, self.cameras_and_lights, self.parts, self.defaults)
        return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()


def origin_of(session: Session) -> Origin:
    env = session.env
    model = env.sim.scene.model
    return Origin(
        task=session.world.task,
        option=session.world.option,
        scene=session.world.scene,
        source=session.source,
        prompt=prompt_for(env, session.prompt),
        cameras=session.cameras.options(env),
        seconds_per_step=float(env.dt),
        names=entry_names(env),
        anchors=anchors(model),
        cameras_and_lights=cameras_and_lights(model),
        parts=part_names(model),
        defaults=defaults(env),
    )


def entry_names(env: mjxsim.Env) -> dict[str, list[str]]:
    """Name the entries of some arrays of `Episode.steps`. `Task.describe` names the action's and "proprio"'s."""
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
    """Find where the joints of what is bolted down lie, at the model's default pose."""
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
    """List the names of the rows of the model's fields, by the fields' prefix."""
    rows = {prefix: _distinct_names(model, kind) for prefix, kind in _KINDS.items()}
    return rows | {"qpos0": state_names(model)["sim/qpos"]}


def _distinct_names(model: mujoco.MjModel, kind: str) -> list[str]:
    """Name each part. One without a name goes by its body's, or else by its kind. A repeated name gains a number."""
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
    """Return the scene's own values of the fields that episodes draw, among those whose rows `part_names` names."""
    model = env.sim.scene.model
    arrays = jax.eval_shape(lambda key: env.reset(key)[0].to_arrays(), jax.random.key(0))
    drawn = [name.removeprefix(MODEL_PREFIX) for name in arrays if name.startswith(MODEL_PREFIX)]
    return {field: getattr(model, field).tolist() for field in drawn if prefix_of(field) in (*_KINDS, "qpos0")}


def prefix_of(field: str) -> str:
    return field.partition("_")[0]


def cameras_and_lights(model: mujoco.MjModel) -> list[float]:
    """Return numbers that tell whether two scenes have the same."""
    fields = (model.cam_pos, model.cam_quat, model.cam_fovy, model.light_pos, model.light_dir, model.light_diffuse)
    return np.concatenate([field.ravel() for field in fields]).round(4).tolist()
