"""Fitting servos to a real arm's motions, by SciPy's least squares over rollouts of C MuJoCo."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import rollout
from scipy.optimize import least_squares

from mjxsim.real import servos
from mjxsim.robots.recordings import Recording
from render.common.devices import usable_cores
from render.maths.joints import after_backlash

TIMESTEP = 0.005  # seconds, while fitting
_SAMPLE_SECONDS = 0.02  # between the positions that are compared
_OUTLIER = np.radians(2.0)  # errors beyond this count less, since an arm may have touched something
_PRIOR_WEIGHT = 0.1  # of a unit of change, beside an error of a degree for a second
_DIFFERENCE = 0.03  # units, for derivatives
_SOFTENINGS = (1, 1 / 4, 1 / 16, 1 / 64)  # of the file's gains, from the best of which the fit starts
_USUAL_LAG = 0.06  # seconds: damping over stiffness
_USUAL_DELAY = 0.03
# The impedance of a joint's friction. With MuJoCo's own, a joint creeps by degrees where a real gearbox sticks.
_STICKING = 0.999


class Settings(NamedTuple):
    """Servos' settings, each (servos,). The units are those of a hinge."""

    stiffness: np.ndarray  # N m per radian
    servo_damping: np.ndarray  # N m s per radian, within the force limit
    damping: np.ndarray  # likewise, of the joint
    friction: np.ndarray  # N m
    armature: np.ndarray  # kg m^2
    force_limit: np.ndarray  # N m
    delay: np.ndarray  # seconds
    backlash: np.ndarray  # radians
    offset: np.ndarray  # radians by which the servo aims past its command


# The fit changes the first six settings by factors, and adds these units to the others.
_FACTORS = 6
_UNITS = np.array([[0.02], [0.01], [0.005]])
_WIDEST_CHANGE = 5.0  # units
_LONGEST_DELAY = 0.5


def fitted_servos(model: mujoco.MjModel) -> np.ndarray:
    """List the actuators that can be fitted: plain position servos, each on a joint."""
    is_plain = model.actuator_biasprm[:, 1] == -model.actuator_gainprm[:, 0]
    on_joint = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
    return np.flatnonzero(is_plain & on_joint & (model.actuator_gear[:, 0] == 1))


def settings_of(model: mujoco.MjModel, chosen: np.ndarray) -> Settings:
    dofs = model.jnt_dofadr[model.actuator_trnid[chosen, 0]]
    stiffness = model.actuator_gainprm[chosen, 0]
    return Settings(
        stiffness=stiffness,
        servo_damping=-model.actuator_biasprm[chosen, 2],
        damping=model.dof_damping[dofs],
        friction=model.dof_frictionloss[dofs],
        armature=model.dof_armature[dofs],
        force_limit=np.where(model.actuator_forcelimited[chosen], model.actuator_forcerange[chosen, 1], stiffness),
        delay=model.actuator_delay[chosen],
        backlash=servos.per_servo(model, servos.BACKLASH)[chosen].astype(float),
        offset=model.actuator_biasprm[chosen, 0] / stiffness,
    )


def write_settings(spec: mujoco.MjSpec, model: mujoco.MjModel, chosen: np.ndarray, settings: Settings) -> None:
    """Put all but the backlash, which MJCF has no place for, in the spec that `model` was compiled from."""
    for actuator, values in zip(chosen, np.transpose(settings), strict=True):
        own = Settings(*values)
        servo = spec.actuators[actuator]
        servo.gainprm[0] = own.stiffness
        servo.biasprm[:3] = own.stiffness * own.offset, -own.stiffness, -own.servo_damping
        servo.forcerange = -own.force_limit, own.force_limit
        servo.forcelimited = True
        servo.delay = own.delay
        servo.nsample = math.ceil(own.delay / model.opt.timestep) + 2 if own.delay else 0
        joint = spec.joint(servo.target)
        joint.damping[0] = own.damping
        joint.frictionloss = own.friction
        joint.solimp_friction[:2] = _STICKING
        joint.armature = own.armature


class Replay:
    """Stretches of recordings, all of one length, which a model plays from their first positions.

    Args:
        model: The arm, whose own delays are taken out.
        home: Gives the controls and the positions of whatever was not recorded.
        chosen: The ids of the recorded servos, of which `Settings` are.
        stretches: Each is a recording, and the time in it at which to begin.
        seconds: Their length.
        timestep: In seconds.

    Attributes:
        times: (samples,) seconds from the start of a stretch.
        commands: (stretches, samples, servos).
        measured: Likewise.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        home: mujoco.MjData,
        chosen: np.ndarray,
        stretches: Sequence[tuple[Recording, float]],
        seconds: float,
        timestep: float,
    ) -> None:
        self._model = model = copy.copy(model)
        model.opt.timestep = timestep
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        self._datas = [mujoco.MjData(model) for _ in range(usable_cores())]
        self._chosen = chosen
        self._stretches = stretches
        self._home_ctrl = home.ctrl.copy()
        joints = model.actuator_trnid[chosen, 0]
        self._addresses = model.jnt_qposadr[joints]
        self._dofs = model.jnt_dofadr[joints]
        model.dof_solimp[self._dofs, :2] = _STICKING
        self._edges = timestep * np.arange(int(seconds / timestep) + 1)
        self._samples = slice(0, None, max(round(_SAMPLE_SECONDS / timestep), 1))
        self.times = self._edges[1:][self._samples]
        self.measured = self._positions(self.times)
        self.commands = self._commands(np.zeros(len(chosen)))[:, self._samples]

        first, soon = self._positions(np.array([0, 2 * _SAMPLE_SECONDS])).swapaxes(0, 1)
        qpos = np.tile(home.qpos, (len(stretches), 1))
        qvel = np.zeros((len(stretches), model.nv))
        qpos[:, self._addresses] = first
        qvel[:, self._dofs] = (soon - first) / (2 * _SAMPLE_SECONDS)
        # A state begins with the time, qpos and qvel.
        self._starts = np.zeros((len(stretches), mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_FULLPHYSICS)))
        self._starts[:, 1 : 1 + model.nq + model.nv] = np.hstack([qpos, qvel])

    def _positions(self, times: np.ndarray) -> np.ndarray:
        return np.array(
            [
                [np.interp(start + times, recording.times, recording.positions[:, servo]) for servo in self._chosen]
                for recording, start in self._stretches
            ]
        ).swapaxes(1, 2)

    def _commands(self, delays: np.ndarray) -> np.ndarray:
        """Average the late commands over each timestep, so that the result is smooth in the delays."""
        means = np.empty((len(self._stretches), len(self._edges) - 1, len(self._chosen)))
        for stretch, (recording, start) in enumerate(self._stretches):
            given = recording.command_times - start
            knots = np.concatenate([[given[0] - 2 * _LONGEST_DELAY], given[1:], [given[-1] + self._edges[-1] + 1]])
            for column, servo in enumerate(self._chosen):
                integral = np.append(0, np.cumsum(recording.commands[:, servo] * np.diff(knots)))
                means[stretch, :, column] = np.diff(np.interp(self._edges - delays[column], knots, integral))
        return means / self._model.opt.timestep

    def play(self, settings: Settings) -> np.ndarray:
        """Simulate the positions (stretches, samples, servos)."""
        model = self._model
        chosen = self._chosen
        model.actuator_gainprm[chosen, 0] = settings.stiffness
        bias = [settings.stiffness * settings.offset, -settings.stiffness, -settings.servo_damping]
        model.actuator_biasprm[chosen, :3] = np.transpose(bias)
        model.actuator_forcerange[chosen] = np.outer(settings.force_limit, [-1, 1])
        model.actuator_forcelimited[chosen] = True
        model.dof_damping[self._dofs] = settings.damping
        model.dof_frictionloss[self._dofs] = settings.friction
        model.dof_armature[self._dofs] = settings.armature
        mujoco.mj_setConst(model, self._datas[0])

        commands = self._commands(settings.delay)
        for step in range(1, commands.shape[1]):
            commands[:, step] = after_backlash(commands[:, step - 1], commands[:, step], settings.backlash)
        ctrl = np.tile(self._home_ctrl, (*commands.shape[:2], 1))
        ctrl[..., chosen] = commands
        states, _ = rollout.rollout(model, self._datas, self._starts, ctrl)
        return states[:, self._samples, 1 + self._addresses]


def fit(replay: Replay, own: Settings, report: Callable[[float], None], rounds: int) -> Settings:
    """Fit the servos together, and then each by itself, since a joint that bears no weight shows only ratios.

    Args:
        replay: The motions.
        own: The file's settings.
        report: Is told the share of the work that is done.
        rounds: The most steps of each of the two fits.
    """
    guesses = [_guess(own, softening) for softening in _SOFTENINGS]
    start = min(guesses, key=lambda guess: np.abs(replay.play(guess) - replay.measured).mean())
    together = _least_squares(replay, start, 1, rounds, lambda share: report(share / 2))
    return _least_squares(replay, together, len(own.stiffness), rounds, lambda share: report((1 + share) / 2))


def _guess(own: Settings, softening: float) -> Settings:
    """Make settings of which none that is fitted by a factor is zero."""
    stiffness = softening * own.stiffness
    return own._replace(
        stiffness=stiffness,
        servo_damping=0.2 * _USUAL_LAG * stiffness,
        damping=0.8 * _USUAL_LAG * stiffness,
        friction=0.005 * stiffness,
        armature=np.maximum(own.armature, stiffness * (_USUAL_LAG / 3) ** 2),
        delay=np.full_like(stiffness, _USUAL_DELAY),
        backlash=np.full_like(stiffness, 0.005),
    )


def _least_squares(
    replay: Replay, start: Settings, columns: int, rounds: int, report: Callable[[float], None]
) -> Settings:
    """Fit changes (settings, columns), where one column is for all servos, and otherwise each has its own."""
    servo_count = len(start.stiffness)
    shape = (len(start), columns)
    per_radian = np.degrees(np.sqrt(_SAMPLE_SECONDS))
    jacobians = 0

    def changed(changes: np.ndarray) -> Settings:
        factors, steps = np.split(changes.reshape(shape), [_FACTORS])
        values = np.array(start)
        return Settings(*(values[:_FACTORS] * np.exp(factors)), *(values[_FACTORS:] + steps * _UNITS))

    def errors(changes: np.ndarray) -> np.ndarray:
        error = (replay.play(changed(changes)) - replay.measured).reshape(-1, servo_count)
        return per_radian * error / (1 + (error / _OUTLIER) ** 2) ** 0.25

    def residuals(changes: np.ndarray) -> np.ndarray:
        return np.append(errors(changes), _PRIOR_WEIGHT * np.sqrt(len(replay.measured)) * changes)

    def jacobian(changes: np.ndarray) -> np.ndarray:
        """Change one setting of all servos at once. A joint's error hardly depends on any other's servo."""
        nonlocal jacobians
        here = errors(changes)
        slopes = [(errors(changes + _DIFFERENCE * np.repeat(row, columns)) - here) for row in np.eye(len(start))]
        owner = np.eye(servo_count) if columns > 1 else np.ones((servo_count, 1))
        of_errors = np.einsum("pts,sc->tspc", np.array(slopes) / _DIFFERENCE, owner).reshape(here.size, -1)
        jacobians += 1
        report(jacobians / rounds)
        return np.vstack([of_errors, _PRIOR_WEIGHT * np.sqrt(len(replay.measured)) * np.eye(len(changes))])

    least = np.full(shape, -_WIDEST_CHANGE)
    most = np.full(shape, _WIDEST_CHANGE)
    least[_FACTORS : _FACTORS + 2] = -(np.array([start.delay, start.backlash]) / _UNITS[:2])[:, :columns] - 1e-9
    most[_FACTORS] = (_LONGEST_DELAY - start.delay.max()) / _UNITS[0]
    bounds = (least.ravel(), most.ravel())
    found = changed(least_squares(residuals, np.zeros(least.size), jacobian, bounds, ftol=2e-3, max_nfev=rounds).x)
    return found._replace(delay=np.maximum(found.delay, 0), backlash=np.maximum(found.backlash, 0))
