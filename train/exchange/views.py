"""What a dataset holds of a task, and so what a policy that learned from it must be given: cameras and a prompt."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import mjxsim
from render.options import chosen_cameras
from render.support.errors import UserError


class Views(NamedTuple):
    """The cameras that a user chose, and their size. See `chosen_cameras`."""

    cameras: Sequence[str] = ()
    size: Sequence[int] | None = None

    def options(self, env: mjxsim.Env) -> dict[str, dict[str, Any]]:
        return chosen_cameras(env.sim.scene.model, env.task.cameras, self.cameras, self.size)

    def of(self, env: mjxsim.Env) -> mjxsim.Env:
        """The environment whose observations have these pictures."""
        return env.seen_through(self.options(env)) if self.cameras or self.size else env


def prompt_for(env: mjxsim.Env, given: str | None) -> str:
    prompt = given or env.task.instruction or type(env.task).__name__
    try:
        prompt.encode()
    except UnicodeEncodeError:
        raise UserError(f"--prompt {prompt!r} is not UTF-8") from None
    return prompt
