"""`mjxsim identify`: fit a scene's servos to a real arm's recordings."""

import io
from pathlib import Path

import mujoco
import numpy as np
from matplotlib.figure import Figure

from mjxsim.keyframes import home_keyframe, posed
from mjxsim.real import servos
from mjxsim.robots import fitting
from mjxsim.robots.assembly import hold_against_gravity, set_numbers
from mjxsim.robots.fitting import Replay, Settings
from mjxsim.robots.parts import FINGER_WORDS
from mjxsim.robots.recordings import Recording, Servos, Units, read_recordings
from mjxsim.scene import Scene, load_scene
from mjxsim.tasks.controllers.sizes import GRIP
from mjxsim.tools import scene_files
from render.common.errors import UserError
from render.common.files import require_free, write_atomically
from render.common.flags import PositiveFloat
from render.common.names import numbers
from render.common.progress import waiting

_PICTURE = "identify.png"
_TESTED_SHARE = 5  # one recording in this many, or as much of each, is kept out of the fit
_FITTED_STRETCH = 4.0  # seconds
_TESTED_STRETCH = 30.0
_MOST_TESTED = 600.0
_PLOTTED = 10.0
_ROUNDS = 12
_STILL = 0.02  # of its range, within which a joint has not moved enough to be fitted

Stretches = list[tuple[Recording, float]]


def identify(
    scene_file: str, /, *recordings: Path, out: Path, units: Units | None = None, seconds: PositiveFloat = 600.0
) -> None:
    """Fit each servo's gains, friction, backlash and delay to what a real arm did. A fifth of that tests the fit.

    Args:
        scene_file: An MJCF file of the arm, as `mjxsim robot` writes.
        recordings: LeRobot datasets, CSV files, or folders of those, in which the arm moves freely.
        out: A new folder, for the scene with copies of its files, and a plot.
        units: Of the recordings. lerobot is degrees, but 0 to 100 for a gripper. If unset, that for a dataset, and
            radians for a CSV file whose columns do not say deg.
        seconds: The most motion to fit to, which is taken evenly from all. More takes longer.
    """
    if not recordings:
        raise UserError("give one or more recordings after the scene")
    require_free(out)
    scene = load_scene(scene_file)
    model = scene.model
    described = _describe_servos(model)
    motions = [motion for path in recordings for motion in read_recordings(path, described, units)]
    chosen = _moved(model, described, motions)
    names = [described.names[servo] for servo in chosen]

    arm = scene._edited(_bare_arm).model
    home = posed(arm, home_keyframe(arm))
    to_fit, to_test = _split(motions)
    fitted = Replay(arm, home, chosen, *_stretches(to_fit, _FITTED_STRETCH, seconds), fitting.TIMESTEP)
    tested = Replay(arm, home, chosen, *_stretches(to_test, _TESTED_STRETCH, _MOST_TESTED), model.opt.timestep)
    own = fitting.settings_of(model, chosen)
    with waiting("fitting the servos") as wait:
        found = fitting.fit(fitted, own, wait.report, _ROUNDS)
    is_gripper = np.array([described.grippers[servo] is not None for servo in chosen])
    # Free motion does not show how hard a gripper can pinch.
    found = found._replace(force_limit=np.where(is_gripper, own.force_limit, found.force_limit))

    before = tested.play(own)
    after = tested.play(found)
    _print_table(names, is_gripper, found, before - tested.measured, after - tested.measured)
    with scene_files.new_folder(out) as folder:
        scene_files.write_scene(_with_settings(scene, chosen, found, is_gripper), folder)
        _plot(folder / _PICTURE, names, tested, before, after)
    print(f"wrote {out / scene_files.SCENE_FILE} and {out / _PICTURE}")


def _describe_servos(model: mujoco.MjModel) -> Servos:
    if servos.readings(model) is None:
        raise UserError("every actuator of the scene must be a position servo; `mjxsim robot` adds those")
    names = servos.servo_names(model)
    ranges = np.array([servos.travel(model, servo) for servo in range(model.nu)])
    opened, closed = numbers(model, GRIP, [1.0, 0.0])
    grippers = [
        ((low, high) if closed < opened else (high, low)) if FINGER_WORDS.search(name) else None
        for name, (low, high) in zip(names, ranges.tolist(), strict=True)
    ]
    return Servos(names, ranges, grippers)


def _moved(model: mujoco.MjModel, described: Servos, motions: list[Recording]) -> np.ndarray:
    """List the servos that every recording has, and that can be fitted."""
    commands, positions = (
        np.concatenate([getattr(each, name) for each in motions]) for name in ("commands", "positions")
    )
    recorded = np.flatnonzero(np.isfinite(commands).all(0) & np.isfinite(positions).all(0))
    chosen = np.intersect1d(recorded, fitting.fitted_servos(model))
    if not (np.ptp(positions, axis=0) > _STILL * np.ptp(described.ranges, axis=1))[chosen].any():
        raise UserError("no joint has both commands and positions in every recording, and moves in any")
    for servo in np.setdiff1d(np.arange(model.nu), chosen):
        print(f"{described.names[servo]} is left as it is: it is not in every recording, or is no servo on one joint")
    return chosen


def _bare_arm(spec: mujoco.MjSpec) -> None:
    """Take out the loose objects, which only cost time, and the delays, which a `Replay` applies itself."""
    for body in list(spec.worldbody.bodies):
        if any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in body.joints):
            spec.delete(body)
    servos.take_out_delays(spec)


def _split(motions: list[Recording]) -> tuple[list[Recording], list[Recording]]:
    """Choose the motions to fit to, and those to test on."""
    if len(motions) >= _TESTED_SHARE:
        is_tested = [number % _TESTED_SHARE == _TESTED_SHARE - 1 for number in range(len(motions))]
        pairs = list(zip(motions, is_tested, strict=True))
        return [each for each, tests in pairs if not tests], [each for each, tests in pairs if tests]
    halves: tuple[list[Recording], list[Recording]] = ([], [])
    for motion in motions:
        is_late = motion.times > motion.times[-1] - motion.seconds / _TESTED_SHARE
        for half, rows in zip(halves, (~is_late, is_late), strict=True):
            half.append(motion._replace(times=motion.times[rows], positions=motion.positions[rows]))
    return halves


def _stretches(motions: list[Recording], longest: float, total: float) -> tuple[Stretches, float]:
    """Cut motions into stretches, of which at most `total` seconds are kept. Also returns their length."""
    length = min(longest, float(np.quantile([motion.seconds for motion in motions], 0.25, method="lower")))
    every = [(each, each.start + length * number) for each in motions for number in range(int(each.seconds / length))]
    kept = np.linspace(0, len(every) - 1, min(len(every), max(int(total / length), 1))).round().astype(int)
    return [every[index] for index in kept], length


def _with_settings(scene: Scene, chosen: np.ndarray, found: Settings, is_gripper: np.ndarray) -> Scene:
    backlash = servos.per_servo(scene.model, servos.BACKLASH)
    backlash[chosen] = found.backlash

    def write(spec: mujoco.MjSpec) -> None:
        fitting.write_settings(spec, scene.model, chosen, found)
        set_numbers(spec, servos.BACKLASH, backlash.tolist())
        model = spec.compile()
        if keyframe := home_keyframe(model):  # Softer servos need other targets to hold the same pose.
            data = posed(model, keyframe)
            hold_against_gravity(model, data, [spec.actuators[servo].target for servo in chosen[~is_gripper]])
            spec.key(keyframe).ctrl = data.ctrl

    return scene._edited(write)


def _print_table(
    names: list[str], is_gripper: np.ndarray, found: Settings, before: np.ndarray, after: np.ndarray
) -> None:
    def rms(errors: np.ndarray) -> float:
        return float(np.degrees(np.sqrt((errors**2).mean())))

    width = max(map(len, names))
    print(f"{'':{width}}  stiffness  damping  friction  backlash, deg  delay, ms  error before, deg  after")
    for servo, name in enumerate(names):
        own = Settings(*np.transpose(found)[servo])
        print(
            f"{name:{width}}  {own.stiffness:9.1f}  {own.damping + own.servo_damping:7.2f}  {own.friction:8.3f}"
            f"  {np.degrees(own.backlash):13.2f}  {1000 * own.delay:9.0f}"
            f"  {rms(before[..., servo]):17.2f}  {rms(after[..., servo]):5.2f}"
        )
    arm = ~is_gripper if not is_gripper.all() else is_gripper
    print(
        f"on motion that was not fitted, the arm is {rms(after[..., arm]):.2f} degrees RMS from the real one, "
        f"and was {rms(before[..., arm]):.2f}"
    )


def _plot(path: Path, names: list[str], tested: Replay, before: np.ndarray, after: np.ndarray) -> None:
    """Plot the liveliest stretch that was not fitted, and its errors."""
    shown = tested.times <= _PLOTTED
    stretch = np.sqrt(np.abs(np.diff(tested.measured[:, shown], axis=1)).sum(1)).sum(1).argmax()
    lines = {"command": tested.commands, "real": tested.measured, "before": before, "after": after}
    colours = {"command": "0.7", "real": "black", "before": "tab:red", "after": "tab:blue"}
    figure = Figure((13, 1.9 * len(names)), layout="constrained")
    axes = figure.subplots(len(names), 2, sharex=True, squeeze=False)
    for servo, (angles, errors) in enumerate(axes):
        for label, values in lines.items():
            degrees = np.degrees(values[stretch, shown, servo])
            angles.plot(tested.times[shown], degrees, color=colours[label], label=label, linewidth=1)
            if label in ("before", "after"):
                error = degrees - np.degrees(tested.measured[stretch, shown, servo])
                errors.plot(tested.times[shown], error, color=colours[label], linewidth=1)
        angles.set_ylabel(names[servo], parse_math=False)
    axes[0, 0].legend(ncols=4)
    axes[0, 0].set_title("degrees, in a motion that was not fitted")
    axes[0, 1].set_title("degrees from the real arm")
    for bottom in axes[-1]:
        bottom.set_xlabel("seconds")
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=90)
    write_atomically(path, picture.getvalue())
