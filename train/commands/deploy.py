"""`mjxsim deploy`."""

import contextlib
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from cyclopts import Parameter, validators

from render.common.errors import UserError, noting, require_extra
from render.common.flags import Positive, PositiveFloat, Whole
from render.common.user_code import names_code

if TYPE_CHECKING:
    from train.robots.description import Description
    from train.robots.driver import Driver
    from train.robots.stand_in import StandIn

_STOPPED = 1  # the exit status
_CAMERA_DELAY = 0.13
_HOLDING = "The arm holds its pose; support it before you cut its power"


def deploy(
    export: Path,
    /,
    *,
    robot: str = "so101_follower",
    port: str | None = None,
    camera: tuple[str, ...] = (),
    id: str | None = None,
    dry_run: bool = False,
    episodes: Positive = 1,
    seconds: PositiveFloat | None = None,
    stand_in: str | None = None,
    camera_delay: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=2))] = _CAMERA_DELAY,
    task: str | None = None,
    seed: Whole = 0,
) -> int | None:
    """Run an export on an arm, through LeRobot. It moves slowly to its home pose first, and holds still at any fault.

    Args:
        export: The folder that `mjxsim train export` wrote, of a policy that was trained with real=true.
        robot: LeRobot's type of robot.
        port: Its serial port, as lerobot-find-port gives it.
        camera: NAME=DEVICE for each of the policy's cameras, such as wrist=0 or wrist=/dev/video2.
        id: The name that lerobot-calibrate was given. If unset, the calibration is read from the servos.
        dry_run: Read the arm and run the policy, but move nothing.
        episodes: How many to play. On a real arm, each but the first waits for Enter.
        seconds: The length of each. If unset, as in training.
        stand_in: In place of --port and --camera: a scene in which to simulate an SO-101, to rehearse on.
        camera_delay: With --stand-in: the seconds by which its pictures are late.
        task: With --stand-in: file.py:Class, if the export's task is not built in.
        seed: With --stand-in: seeds where the objects are.
    """
    if stand_in and (port or camera or id):
        raise UserError("--stand-in takes the place of --port, --camera and --id")
    if not stand_in and (task or seed or camera_delay != _CAMERA_DELAY):
        raise UserError("--camera-delay, --task and --seed have no effect without --stand-in")
    if not stand_in and not port:
        raise UserError("give the arm's --port, or --stand-in SCENE to rehearse")
    require_extra("deploy", "deploy", "msgpack", "onnxruntime", "websockets")
    from train.robots import arm, driver, timing
    from train.robots.description import describe
    from train.serve import Export, Refused

    try:
        policy = Export(export)
    except Refused as error:
        raise UserError(str(error)) from None
    described = describe(policy.about, str(export))
    steps = described.max_steps if seconds is None else max(round(seconds / described.period), 1)
    require_extra("deploy", "deploy", "lerobot")

    with contextlib.ExitStack() as held:
        world = None
        if stand_in:
            world = _open_stand_in(policy.about, described, task, stand_in, camera_delay)
            held.enter_context(world.bus.serving())
            calibrations = Path(held.enter_context(tempfile.TemporaryDirectory()))
            machine = arm.make_robot(robot, world.bus.port, None, calibrations, {})
            machine.cameras.update(world.cameras)
        else:
            machine = arm.make_robot(robot, str(port), id, None, arm.camera_configs(described.cameras, camera))
        connected = arm.Arm(machine, described.joints)
        held.enter_context(connected.connected(may_move=not dry_run))
        is_held = not (dry_run or world)
        held.enter_context(noting(lambda: _HOLDING if is_held else ""))

        driving = None
        try:
            driving = driver.Driver(policy, described, connected, world or driver.WallClock(), may_move=not dry_run)
            _play(driving, world, episodes, steps, seed)
        except (driver.Stopped, arm.Lost) as reason:
            print(f"stopped: {reason}")
            return _STOPPED
        finally:
            for line in timing.report(driving.episodes if driving else [], described):
                print(line)
        if dry_run:
            _print_dry_run(driving, described)
        elif is_held:
            print(_HOLDING)
    return None


def _open_stand_in(
    about: dict[str, Any], described: "Description", task: str | None, scene: str, delay: float
) -> "StandIn":
    import mjxsim
    from render.common.cache import cache_compiled_programs
    from train.config import is_pickled
    from train.robots.stand_in import StandIn

    if task is None and (names_code(about["task"]) or is_pickled(about["task"])):
        raise UserError("an export is data, and runs no code; give its task with --task")
    cache_compiled_programs()
    return StandIn(mjxsim.tasks.make_task(task or about["task"], about["option"]), scene, described.cameras, delay)


def _play(driving: "Driver", world: "StandIn | None", episodes: int, steps: int, seed: int) -> None:
    successes = 0
    for episode in range(episodes):
        if episode and not world:
            with contextlib.suppress(EOFError):
                input("Enter opens the gripper, goes home and plays the next episode: ")
        driving.go_home()
        if world:
            world.place_objects(seed * episodes + episode)
        driving.play(steps)
        if world:
            successes += world.has_succeeded()
            print(f"episode {episode + 1}: {successes} succeeded so far", flush=True)
    if world:
        print(f"success {successes / episodes:.1%} over {episodes} episodes on the stand-in")


def _print_dry_run(driving: "Driver", described: "Description") -> None:
    joints = described.joints
    last = driving.episodes[-1][-1]
    columns = np.transpose([joints.units.to_lerobot(last.measured), joints.units.to_lerobot(joints.home), last.action])
    print(f"{'':16}{'is at':>8}{'home':>8}{'action':>8}")
    for name, (position, home, action) in zip(joints.names, columns, strict=True):
        print(f"{name:16}{position:8.1f}{home:8.1f}{action:8.2f}")
    print("nothing was moved")
