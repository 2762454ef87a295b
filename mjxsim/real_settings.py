"""Settings of `real=true`."""

import dataclasses
from collections.abc import Mapping

import msgspec

from render.common.errors import UserError

_LONGEST_DELAY = 1.0  # seconds
_USUAL_RATE = 10.0
_FASTEST_RATE = 1000.0
_FASTEST_JOINT = 20.0  # rad/s

# Bounds are checked by hand, since msgspec corrupts memory on a bounded number in a union with a tuple.
Delay = float | tuple[float, float]


def span(delay: Delay) -> tuple[float, float]:
    """Give the least and the most."""
    return (delay, delay) if isinstance(delay, int | float) else (delay[0], delay[1])


@dataclasses.dataclass(frozen=True)
class Real:
    """What a policy meets on a real robot. The defaults are those of `real=true`, and each field is an `--option`.

    Attributes:
        joint_targets: Whether an action moves the target of each servo, in place of the task's own action. None for
            "if every actuator is a position servo".
        measured_only: Whether "proprio" is only the servos' positions and last targets. None likewise.
        rate: Steps in a second. None for 10 with joint targets, and otherwise the task's own.
        joint_speed: How fast a full action moves a target, in rad/s.
        action_delay: Seconds by which commands are late, beyond the servos' own delay: a number, or (least, most) for
            each episode to draw from.
        camera_delay: Seconds by which pictures are late, likewise; or a dict of those by camera.
        camera_effects: Whether pictures have noise, blur, a white balance and an exposure that adapts slowly, and each
            camera is mounted slightly off.
        vary_servos: Whether each episode draws its own gains, damping, friction, backlash, delay and zero angles.
    """

    joint_targets: bool | None = None
    measured_only: bool | None = None
    rate: float | None = None
    joint_speed: float = 0.8
    action_delay: Delay = (0.0, 0.05)
    camera_delay: Delay | dict[str, Delay] = (0.03, 0.18)
    camera_effects: bool = True
    vary_servos: bool = True

    def __post_init__(self) -> None:
        cameras = self.camera_delay.values() if isinstance(self.camera_delay, dict) else [self.camera_delay]
        for least, most in map(span, (self.action_delay, *cameras)):
            if not 0 <= least <= most <= _LONGEST_DELAY:
                raise UserError(f"a delay is (least, most) seconds, from 0 to {_LONGEST_DELAY:g}, not {(least, most)}")
        if self.rate is not None and not 1 <= self.rate <= _FASTEST_RATE:
            raise UserError(f"rate must be from 1 to {_FASTEST_RATE:g} steps a second, not {self.rate:g}")
        if not 0 < self.joint_speed <= _FASTEST_JOINT:
            raise UserError(f"joint_speed must be above 0 and at most {_FASTEST_JOINT:g} rad/s")

    def _rate(self, has_joint_targets: bool) -> float | None:
        return self.rate or (_USUAL_RATE if has_joint_targets else None)


PARTS = tuple(field.name for field in dataclasses.fields(Real))
_NOTHING = Real(False, False, action_delay=0.0, camera_delay=0.0, camera_effects=False, vary_servos=False)


def settings_of(real: "Real | bool | None") -> Real | None:
    if isinstance(real, Real):
        return real
    if real not in (None, True, False):
        raise UserError(f"real must be true, false or a mjxsim.Real, not {real!r}")
    return Real() if real else None


def with_parts(real: "Real | bool | None", parts: Mapping[str, object]) -> Real:
    """Change some settings. Without `real`, all the others are off."""
    settings = settings_of(real) or _NOTHING
    for name, value in parts.items():
        try:
            settings = msgspec.convert(vars(settings) | {name: value}, Real, strict=False)
        except msgspec.ValidationError as error:
            unit = " Delays are in seconds." if name.endswith("delay") else ""
            raise UserError(f"--option {name}={value}: {str(error).partition(' - at')[0]}.{unit}") from None
    return settings
