"""`train.redraw`: drawing a dataset again in other scenes, lights and cameras."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import mjxsim
from mjxsim.tasks import variation
from render.common.commands import interruptible
from render.common.errors import UserError, require_extra
from render.common.files import require_free
from render.common.progress import waiting
from render.options import chosen_cameras, whole_number
from train.config import MOST_SEED
from train.datasets.carrier import Carrier
from train.datasets.observer import Observer
from train.datasets.recorder import writing
from train.loop.episodes import COLOR_PREFIX, MODEL_PREFIX, Episode
from train.run import PathLike
from train.world import rebuild


@interruptible()
def redraw(
    dataset: PathLike,
    out: PathLike,
    *,
    scenes: Sequence[PathLike | mjxsim.Scene] = (),
    cameras: Sequence[str] = (),
    size: Sequence[int] | None = None,
    vary: int = 0,
    seed: int = 0,
    task: str | mjxsim.Task | None = None,
    option: Mapping[str, object] | Sequence[str] = (),
) -> int:
    """Draw a LeRobot dataset from `record` again, with the same motions and labels.

    Args:
        dataset: Its folder.
        out: A new or empty folder.
        scenes: Each episode is drawn in each of these; by default in its own. They need its moving parts, and its
            robot in the same place.
        cameras: Any of the scenes' cameras; by default the dataset's.
        size: Their width and height in pixels; by default the dataset's.
        vary: Draw each this many times, with random lights, colours, camera mountings and tints of the scans.
        seed: Seeds those, and any noise that the task adds to its pictures.
        task: The dataset's task, unless that is built in. A dataset never runs code that it names.
        option: Arguments of the task's constructor, over the dataset's.

    Returns:
        The number of episodes that were written.
    """
    require_extra("lerobot", "a LeRobot dataset", "pyarrow")
    from train.datasets.lerobot import LeRobotWriter, Reader

    folder = Path(out)
    require_free(folder)
    vary = whole_number("vary", vary, least=0)
    seed = whole_number("seed", seed, MOST_SEED, least=0)
    reader = Reader(Path(dataset))
    origin = reader.origin
    if isinstance(scenes, str | os.PathLike | mjxsim.Scene):
        scenes = [scenes]

    targets = []
    for number, scene in enumerate(scenes or [None], 1):
        world, env = rebuild(origin.world, str(dataset), task, {"scene": scene, "option": option})
        carrier = Carrier(origin, env.sim.scene, f"scene {number} ({world.scene})" if scenes else "the scene")
        chosen = chosen_cameras(env.sim.scene.model, origin.cameras, cameras, size)
        targets.append(_Target(env.sim.scene, chosen, carrier, Observer(env, chosen, seed)))
    shapes = [target.observer.shapes for target in targets]
    if any(other != shapes[0] for other in shapes):
        raise UserError(f"every scene must have the same cameras, and these have {shapes}")

    writer = LeRobotWriter(folder, dataclasses.replace(origin, cameras=targets[0].cameras))
    copies = [target for target in targets for _ in range(max(vary, 1))]
    with writing(folder, writer), waiting("drawing") as wait:
        for episode in reader:
            for target in copies:
                shown = target.carrier(episode)
                if vary:
                    shown = _varied(jax.random.fold_in(jax.random.key(seed), writer.episodes), target.scene, shown)
                writer.add(target.observer(episode, shown))
                wait.count(writer.episodes, reader.episodes * len(copies), "episodes")
    return writer.episodes


class _Target(NamedTuple):
    """Scene that episodes are drawn in."""

    scene: mjxsim.Scene
    cameras: dict[str, dict[str, Any]]
    carrier: Carrier
    observer: Observer


def _varied(key: jax.Array, scene: mjxsim.Scene, episode: Episode) -> Episode:
    model_key, look_key = jax.random.split(key)
    fields = {
        name: jnp.asarray(episode.conditions.get(MODEL_PREFIX + name, getattr(scene.model, name)))
        for name in variation.FIELDS
    }
    varied = variation.vary_fields(model_key, fields, np.arange(scene.model.ncam))
    drawn: dict[str, Any] = {MODEL_PREFIX + name: value for name, value in varied.items()}
    drawn |= {COLOR_PREFIX + site: tint for site, tint in variation.vary_look(look_key, scene.splats).color.items()}
    return episode._replace(conditions=episode.conditions | jax.device_get(drawn))
