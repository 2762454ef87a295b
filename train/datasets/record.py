"""`train.record`: recording an expert's or a run's episodes, in any format."""

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import mjxsim
from render.common import memory
from render.common.commands import interruptible
from render.common.errors import UserError, require_extra
from render.common.files import require_free
from render.options import whole_number
from train.config import MOST_SEED, WorldConfig
from train.datasets.observer import Observer
from train.datasets.recorder import Recorder, Session, Writer, fill, writing
from train.defaults import configure_task
from train.policy import Policy
from train.run import PathLike, Run
from train.world import Cameras, make_env


class Format(NamedTuple):
    """Format of dataset.

    Attributes:
        module: Its `open_writer` makes the Writer. Only the chosen one is imported.
        is_for_imitation: Whether it takes a prompt, other cameras, or only the successes.
        packages: Those that it needs, from the extra that has the format's name.
    """

    module: str
    is_for_imitation: bool
    packages: tuple[str, ...] = ()


FORMATS = {
    "mjxsim": Format("train.datasets.npz", is_for_imitation=False),
    "lerobot": Format("train.datasets.lerobot", is_for_imitation=True, packages=("pyarrow",)),
}
_HELD_BYTES = 1 << 30  # by default, of the observations of all episodes that are being played


@interruptible()
def record(
    source: Run | str | mjxsim.Task,
    out: PathLike,
    episodes: int = 256,
    *,
    noise: float = 0.3,
    worlds: int | None = None,
    seed: int = 0,
    format: str = "mjxsim",
    cameras: Sequence[str] = (),
    size: Sequence[int] | None = None,
    prompt: str | None = None,
    successes_only: bool = False,
    robot: str | None = None,
    **flags: Any,
) -> dict[str, Any]:
    """Save episodes for offline learning, which `fit(data=out)` reads, or as a LeRobot dataset for imitation.

    Args:
        source: A run, whose policy acts; or a task, whose expert does.
        out: A new or empty folder.
        episodes: How many are recorded.
        noise: The standard deviation of the Gaussian noise that is added to actions. LeRobot's labels are without it.
        worlds: How many are stepped together; by default as in training, but no more than `episodes`, nor than hold
            a GiB of observations.
        seed: Seeds the worlds and the noise.
        format: "mjxsim", or "lerobot", which needs that extra. The next five are for "lerobot".
        cameras: Any of the scene's cameras, in place of the task's.
        size: Their width and height in pixels, in place of the task's.
        prompt: The task in words, in place of its `instruction`.
        successes_only: Leave out the episodes that fail.
        robot: Write joint targets and positions as LeRobot does for a real arm, whose "robot_type" this is.
        **flags: With a task, its `scene`, `physics` and `option`, as for `fit`. A run has them from `open_run`.

    Returns:
        "episodes" and "success_rate"; and for "mjxsim", the rest of what the recording's dataset.json holds.
    """
    episodes = whole_number("episodes", episodes)
    if not noise >= 0:
        raise UserError(f"--noise must be 0 or more, not {noise}")
    seed = whole_number("seed", seed, MOST_SEED, least=0)
    if format not in FORMATS:
        raise UserError(f"--format must be {' or '.join(FORMATS)}, not {format!r}")
    kind = FORMATS[format]
    if not kind.is_for_imitation and (cameras or size or prompt or successes_only or robot):
        others = " or ".join(name for name, other in FORMATS.items() if other.is_for_imitation)
        raise UserError(
            f"--camera, --size, --prompt, --robot and --successes-only have no effect without --format {others}"
        )
    require_extra(format, f"a dataset of the format {format}", *kind.packages)
    folder = Path(out)
    require_free(folder)

    world, env, policy = _who_acts(source, flags, worlds, episodes)
    chosen = Cameras(cameras, size)
    session = Session(
        world, env, source.folder.resolve().name if isinstance(source, Run) else "expert", noise, chosen, prompt, robot
    )
    writer: Writer = importlib.import_module(kind.module).open_writer(folder, session)
    # A policy must go on seeing its own cameras, so any others are drawn afterwards.
    played_in = _within_memory(chosen.of(env) if policy is None else env, may_shrink=worlds is None)
    redraw = Observer(env, chosen.options(env), seed) if policy is not None and (cameras or size) else None
    with writing(folder, writer):
        fill(writer, Recorder(played_in, policy, noise, writer.needs_final_obs), seed, episodes, successes_only, redraw)
    return writer.summary()


def _who_acts(
    source: Run | str | mjxsim.Task, flags: dict[str, Any], worlds: int | None, episodes: int
) -> tuple[WorldConfig, mjxsim.Env, Policy | None]:
    """Build the worlds to record in, and a run's policy."""
    unknown = flags.keys() - (set() if isinstance(source, Run) else {"scene", "physics", "option"})
    if unknown:
        raise UserError(f"record does not take {min(unknown)!r} with this source")
    if isinstance(source, Run):
        run = source._in_worlds(worlds or min(source._config.learner.worlds, episodes))
        return run._config.world, run._loop.env, run.policy()
    config, given = configure_task(source, flags)
    env = make_env(config.world, given, worlds or min(config.learner.worlds, episodes))
    if type(env.task).expert is mjxsim.Task.expert:
        raise UserError(f"{config.world.task} has no expert; train a policy, and give its run")
    return config.world, env.replace(lean=True), None


def _within_memory(env: mjxsim.Env, may_shrink: bool) -> mjxsim.Env:
    """Fit the worlds into memory, which holds an episode's observations until it ends."""
    episode_bytes = env.task.max_steps * sum(x.size * x.dtype.itemsize for x in env.observation_spec.values())
    if may_shrink:
        env = env.replace(worlds=min(env.sim.worlds, max(_HELD_BYTES // max(episode_bytes, 1), 1)))
    remedy = "use fewer --worlds, or smaller pictures"
    memory.require(env.sim.worlds * episode_bytes, "holding an episode of each world", remedy, memory.on_host())
    return env
