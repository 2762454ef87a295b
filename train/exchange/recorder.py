"""Recording: playing episodes, and handing those that are wanted to the writer of a format."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

import mjxsim
from render.support.errors import UserError, noting
from train.exchange.episodes import Actor, Episode, play
from train.loops.progress import counter
from train.runs.folders import locked

STREAM = 1 << 29  # added to the seed, so that no recorded episode is one that policies are scored on
_PATIENCE = 200  # episodes in a row that are not kept, after which recording gives up


class Writer(Protocol):
    """A new dataset, which is whole after each episode that is added."""

    successes: int

    @property
    def episodes(self) -> int: ...

    def add(self, episode: Episode) -> None: ...


@contextlib.contextmanager
def writing(folder: Path, writer: Writer) -> Iterator[None]:
    """Lock a writer's folder. Whatever stops the block says what the folder holds."""

    def what_is_left() -> str:
        return f"The {writer.episodes} finished episodes are a whole dataset, in {folder}" if writer.episodes else ""

    with locked(folder), noting(what_is_left):
        yield


def record(
    writer: Writer,
    env: mjxsim.Env,
    actor: Actor,
    seed: int,
    episodes: int,
    noise: float,
    successes_only: bool,
    redraw: Callable[[Episode], Episode] | None = None,
) -> None:
    """Play until the dataset has this many episodes. `redraw` gives them other pictures than the actor was shown."""
    played = 0
    diverged = 0
    unwanted = 0  # in a row
    advance = counter(episodes, "episodes")
    # In rounds of as many as are still owed, so that short episodes do not crowd out long ones.
    while owed := episodes - writer.episodes:
        count = max(owed, env.sim.worlds) if played else owed
        numbers = range(played, played + count)
        played = numbers.stop
        for episode in play(env, actor, STREAM + seed, numbers, noise, is_recorded=True):
            diverged += bool(episode.info["invalid"])
            is_wanted = not episode.info["invalid"] and (episode.info["success"] or not successes_only)
            unwanted = 0 if is_wanted else unwanted + 1
            if unwanted == _PATIENCE:
                remedy = "lower --noise, or leave out --successes-only" if successes_only else "they diverged"
                raise UserError(
                    f"{_PATIENCE} episodes in a row failed, so recording stops with {writer.episodes}; {remedy}"
                )
            if is_wanted:
                writer.add(redraw(episode) if redraw else episode)
                advance()
            if writer.episodes == episodes:
                break
    if diverged:
        warnings.warn(f"the physics diverged in {diverged} episodes, which were left out", stacklevel=1)
