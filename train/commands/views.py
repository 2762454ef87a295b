"""The flags that choose cameras, which eval, record and redraw share."""

import dataclasses
from typing import Annotated

from tyro.conf import UseAppendAction, arg

from render.support.flags import Size


@dataclasses.dataclass(frozen=True)
class ViewFlags:
    """The pictures of a LeRobot dataset, or of a policy given by --policy."""

    camera: Annotated[UseAppendAction[tuple[str, ...]], arg(metavar="NAME")] = ()
    """Any of the scene's cameras, in place of the usual ones. Repeat it for more."""
    size: Size | None = None
    """Their size in pixels."""
