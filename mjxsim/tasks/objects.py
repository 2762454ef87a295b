"""Different objects in different worlds."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxsim.keyframes import home_keyframe, posed
from mjxsim.scans.geoms import collider_corners
from mjxsim.tasks.lookups import free_joint_address
from render.common.errors import UserError
from render.common.names import find_by_suffix

_GRASPED_DEPTH = 0.015  # metres down from its top, by which an object is held at the least


class OneOf:
    """Free bodies, of which each episode has one. They may be meshes, shapes or objects from `mjxsim cut`.

    The one that is drawn stands where the first does at the keyframe. The others hover overhead, further off than any
    camera sees, so that they neither show nor touch anything. They are still simulated, so each adds to a step's cost.

    Make one in `Task.prepare`. Its methods are for one world, and work under `jit`.

    Args:
        model: The scene's model.
        bodies: The names of the bodies, with or without a prefix such as "toys/".
        keyframe: The pose that says which way up they stand; by default "home", or the scene's first keyframe.

    Attributes:
        bodies: (N,) their ids.
    """

    bodies: np.ndarray

    def __init__(self, model: mujoco.MjModel, bodies: Sequence[str], keyframe: str | None = None) -> None:
        names = [bodies] if isinstance(bodies, str) else list(bodies)
        self.bodies = np.array([find_by_suffix(model, "body", name) for name in names], int)
        if not names or len(set(self.bodies)) < len(names):
            raise UserError(f"give one or more bodies, each once, not {names}")
        self._addresses = np.array([free_joint_address(model, body) for body in self.bodies])
        self._members = model.body_rootid[None] == self.bodies[:, None]

        home = posed(model, keyframe or home_keyframe(model))
        bottoms, tops = np.transpose([_heights(model, home, body) for body in self.bodies])
        centres = home.xipos[self.bodies]
        shifts = np.column_stack([centres[0, :2] - centres[:, :2], bottoms[0] - bottoms])
        self._centres = centres + shifts  # (N, 3): where each one's centre of mass starts when it is drawn
        self._tops = tops - centres[:, 2]  # (N,): the metres from there up to its highest point
        self._widths = np.array([_width(model, home, body) for body in self.bodies])
        self._starts = (home.xpos[self.bodies] + shifts).astype(np.float32)
        beyond_sight = 2 * model.vis.map.zfar * model.stat.extent
        spacing = 1 + 2 * model.geom_rbound[self._members.any(0)[model.geom_bodyid]].max()
        self._parked = self._starts.copy()
        self._parked[:, 2] += beyond_sight + spacing * np.arange(len(names))

    def draw(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> mjx.Data:
        """Return the data with one body in place and the others out of the way, for `Task.reset`.

        Args:
            key: One random key.
            model: The episode's model.
            data: One world's data.
        """
        is_parked = jnp.arange(len(self.bodies)) != jax.random.randint(key, (), 0, len(self.bodies))
        positions = jnp.where(is_parked[:, None], self._parked, self._starts)
        hovers = (is_parked[:, None] & self._members).any(0)
        lifted_mass = jnp.where(hovers, model.body_mass * (1 - model.body_gravcomp), 0)
        return data.replace(
            qpos=data.qpos.at[self._addresses[:, None] + np.arange(3)].set(positions),
            xfrc_applied=data.xfrc_applied.at[:, :3].add(-lifted_mass[:, None] * model.opt.gravity[None]),
        )

    def index(self, data: mjx.Data) -> jax.Array:
        """Find which of `bodies` this episode has.

        Args:
            data: One world's data, from `draw` or later.
        """
        return data.qpos[self._addresses + 2].argmin()

    def _shifted(self, data: mjx.Data, shift: jax.Array) -> mjx.Data:
        """Return the data with the bodies moved by (2,) in x and y."""
        return data.replace(qpos=data.qpos.at[self._addresses[:, None] + np.arange(2)].add(shift[None]))


def _width(model: mujoco.MjModel, data: mujoco.MjData, body: int) -> float:
    """Measure the upper part of a free body across, in the level direction in which that is least."""
    points = collider_corners(model, data, model.body_rootid[model.geom_bodyid] == body)
    if not len(points):
        return 0.0
    top = points[points[:, 2] >= points[:, 2].max() - _GRASPED_DEPTH]
    angles = np.radians(np.arange(0, 180, 5))
    return float(np.ptp(top[:, :2] @ [np.cos(angles), np.sin(angles)], axis=0).min())


def _heights(model: mujoco.MjModel, data: mujoco.MjData, body: int) -> tuple[float, float]:
    """Find a free body's lowest and highest points: those of its colliders, or if it has none, its centre of mass."""
    points = collider_corners(model, data, model.body_rootid[model.geom_bodyid] == body)
    heights = np.append(points[:, 2], data.xipos[body, 2])
    return heights.min(), heights.max()
