"""Reading a real arm's commands and angles: a LeRobot dataset, a CSV file, or the SAGE project's pair of those."""

import csv
import json
import re
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from mjxsim.tools.text import decode
from render.common.errors import UserError, require_extra
from render.common.files import reading
from render.maths.joints import LeRobotUnits

Units = Literal["radians", "degrees", "lerobot"]

_SAGE_COMMANDS = "control.csv"
_SAGE_POSITIONS = "state_motor.csv"
_TIME_WORDS = {"t", "time", "timestamp", "stamp", "seconds"}
_COMMAND_WORDS = {"command", "commanded", "cmd", "target", "goal", "action", "ctrl", "control", "desired", "setpoint"}
_OTHER_WORDS = {"vel", "velocity", "qvel", "speed", "effort", "torque", "load", "current", "temperature", "voltage"}
_DEGREE_WORDS = {"deg", "degree", "degrees", "°"}
_RADIAN_WORDS = {"rad", "radian", "radians"}
_COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/A)")  # but not a spreadsheet's error, such as #DIV/0!
_LONGEST_PERIOD = 0.9  # seconds from one row to the next, by which their unit is told
_OUTSIDE = 0.5  # of a joint's range, by which a reading may lie beyond it
_LEAST_SECONDS = 1.0


class Servos(NamedTuple):
    """Scene's servos, as a recording is matched to them."""

    names: list[str]
    ranges: np.ndarray  # (servos, 2)
    grippers: list[tuple[float, float] | None]  # as for `LeRobotUnits`


class Recording(NamedTuple):
    """One motion. Each command holds until the next. A servo that was not recorded has NaN."""

    name: str
    command_times: np.ndarray  # (commands,) seconds
    commands: np.ndarray  # (commands, servos)
    times: np.ndarray  # (readings,)
    positions: np.ndarray  # (readings, servos)

    @property
    def start(self) -> float:
        return float(max(self.times[0], self.command_times[0]))

    @property
    def seconds(self) -> float:
        return float(self.times[-1]) - self.start


def read_recordings(path: Path, servos: Servos, units: Units | None) -> list[Recording]:
    """Read the motions in a file, or in a folder and those below it."""
    if (path / "meta" / "info.json").is_file():
        found = _read_lerobot(path, servos, units or "lerobot")
    elif path.is_dir() or path.is_file():
        files = [path] if path.is_file() else sorted(file for file in path.rglob("*") if file.suffix.lower() == ".csv")
        pairs = {file.parent for file in files if (file.parent / _SAGE_POSITIONS).is_file()}
        found = [_read_sage(folder, servos) for folder in sorted(pairs)]
        found += [_read_table(file, servos, units) for file in files if file.parent not in pairs]
    else:
        raise UserError(f"{path}: no such file or folder")
    found = [recording for recording in found if len(recording.times) > 1 and recording.seconds >= _LEAST_SECONDS]
    if not found:
        raise UserError(f"{path} holds no LeRobot episode or CSV file of {_LEAST_SECONDS:g} s or more")
    for recording in found:
        _check_ranges(recording, servos)
    return found


def _read_lerobot(folder: Path, servos: Servos, units: Units) -> list[Recording]:
    require_extra("lerobot", "reading a LeRobot dataset", "pyarrow")
    import pyarrow.parquet as pq

    with reading(folder, "LeRobot dataset"):
        features = json.loads((folder / "meta" / "info.json").read_bytes())["features"]
        keys = ["episode_index", "timestamp", "action", "observation.state"]
        table = pq.read_table(sorted((folder / "data").rglob("*.parquet")), columns=keys).to_pydict()
        episodes, times, *arrays = (np.array(table[key], float) for key in keys)
        # Older datasets group the names, as in {"motors": [...]}.
        groups = [features[key]["names"] for key in keys[2:]]
        labels = [next(iter(group.values())) if isinstance(group, dict) else list(group) for group in groups]
    commands, positions = (
        _in_radians(_by_servo(folder, [_words(label) for label in own], array, servos), servos, units)
        for own, array in zip(labels, arrays, strict=True)
    )
    each = {f"{folder}, episode {number:.0f}": episodes == number for number in np.unique(episodes)}
    return [Recording(name, times[rows], commands[rows], times[rows], positions[rows]) for name, rows in each.items()]


def _read_table(path: Path, servos: Servos, units: Units | None) -> Recording:
    """Read a file with a column of times, and for each joint one of commands and one of positions."""
    header, rows = _cells(path)
    words = [_words(cell) for cell in header]
    time = next((column for column, own in enumerate(words) if own and own[0] in _TIME_WORDS), None)
    if time is None:
        example = f"time, {servos.names[0]}.command, {servos.names[0]}.position"
        raise UserError(f"{path}: no column is named time; a header must name them, as in {example}, ...")
    is_used = [column == time or _servo_of(own, servos) is not None for column, own in enumerate(words)]
    table = np.array([[_number(path, line, cell) for cell in np.where(is_used, cells, "0")] for line, cells in rows])
    is_command = np.array([bool(_COMMAND_WORDS & set(own)) for own in words])
    if units is None:
        units = "degrees" if any(_DEGREE_WORDS & set(own) for own in words) else "radians"
    if units == "degrees":  # but for the columns that say otherwise
        is_in_radians = np.array([bool(_RADIAN_WORDS & set(own)) for own in words])
        table[:, is_in_radians] = np.degrees(table[:, is_in_radians])
    commands, positions = (
        _in_radians(
            _by_servo(path, [words[at] for at in np.flatnonzero(which)], table[:, which], servos), servos, units
        )
        for which in (is_command, ~is_command)
    )
    times = _in_seconds(path, table[:, time])
    return Recording(str(path), times, commands, times, positions)


def _read_sage(folder: Path, servos: Servos) -> Recording:
    """Read a pair of files whose "positions" are lists, in the servos' order: radians, and a gripper's 0 to 1."""
    columns = []
    for path in (folder / _SAGE_COMMANDS, folder / _SAGE_POSITIONS):
        header, rows = _cells(path)
        with reading(path, f"recording with a timestamp and a list of {len(servos.names)} positions in each row"):
            times = np.array([_number(path, line, cells[header.index("timestamp")]) for line, cells in rows])
            lists = [json.loads(cells[header.index("positions")]) for _, cells in rows]
            values = np.array(lists, float).reshape(len(rows), len(servos.names))
        is_gripper = np.array([ends is not None for ends in servos.grippers])
        readings = np.where(is_gripper, 100 * values, np.degrees(values))
        columns += [_in_seconds(path, times), _in_radians(readings, servos, "lerobot")]
    return Recording(str(folder), *columns)


def _cells(path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """Split a file into its header, and its rows with the numbers of their lines.

    Titles above the header are passed over, and a row of units beneath it is joined to it.
    """
    text = decode(path.read_bytes())
    lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip(",;\t ")]
    if not lines:
        raise UserError(f"{path} is empty")
    start = next((place for place, (_, line) in enumerate(lines) if _is_header(line)), 0)
    lines = [lines[start], *((number, line) for number, line in lines[start + 1 :] if not _COMMENT.match(line))]
    with reading(path, "CSV file"):
        try:
            delimiter = _delimiter(lines[0][1])
            header, *body = csv.reader((line for _, line in lines), delimiter=delimiter, skipinitialspace=True)
        except csv.Error as error:
            raise ValueError(error) from None
    body = [(cells + [""] * len(header))[: len(header)] for cells in body]
    rows = [(number, cells) for (number, _), cells in zip(lines[1:], body, strict=False) if any(map(str.strip, cells))]
    if rows and not re.search(r"\d", "".join(rows[0][1])):
        _, units = rows.pop(0)
        header = [f"{name} {unit}" for name, unit in zip(header, units, strict=True)]
    if len(rows) < 2:
        raise UserError(f"{path} has no rows under its header")
    return header, rows


def _delimiter(line: str) -> str:
    return max(",;\t", key=line.count)


def _is_header(line: str) -> bool:
    """Tell whether a line names a column of times, and at least two others."""
    cells = [words for words in map(_words, line.split(_delimiter(line))) if words]
    return len(cells) >= 3 and any(words[0] in _TIME_WORDS for words in cells)


def _number(path: Path, line: int, cell: str) -> float:
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = np.nan
    if not np.isfinite(value):
        raise UserError(f"{path}: line {line} has {str(cell)!r} where a number belongs")
    return value


def _words(label: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+|°", label.lower())


def _servo_of(words: list[str], servos: Servos) -> int | None:
    """Find the servo with the longest name that a column's holds, unless the column is of something but position."""
    if _OTHER_WORDS & set(words):
        return None
    named = [name for name in servos.names if f" {' '.join(_words(name))} " in f" {' '.join(words)} "]
    return servos.names.index(max(named, key=len)) if named else None


def _by_servo(source: Path, labels: list[list[str]], table: np.ndarray, servos: Servos) -> np.ndarray:
    """Put a table's columns in the order of the servos."""
    ordered = np.full((len(table), len(servos.names)), np.nan)
    for column, words in enumerate(labels):
        servo = _servo_of(words, servos)
        if servo is not None and not np.isnan(ordered[0, servo]):
            raise UserError(f"{source}: two columns are of {servos.names[servo]}; name one of them its command")
        if servo is not None:
            ordered[:, servo] = table[:, column]
    if np.isnan(ordered[0]).all():
        raise UserError(
            f"{source}: it needs both commands and positions, named for the joints {', '.join(servos.names)}"
        )
    return ordered


def _in_radians(values: np.ndarray, servos: Servos, units: Units) -> np.ndarray:
    if units == "lerobot":
        return LeRobotUnits(servos.grippers).from_lerobot(values)
    return np.radians(values) if units == "degrees" else values


def _in_seconds(path: Path, times: np.ndarray) -> np.ndarray:
    """Convert from seconds, or their thousandths, millionths or billionths."""
    periods = np.diff(times)
    if (periods < 0).any() or not np.median(periods) > 0:
        raise UserError(f"{path}: its times must rise; give each motion a file of its own")
    thousands = max(np.ceil(np.log10(np.median(periods) / _LONGEST_PERIOD) / 3), 0)
    return times / 1000**thousands


def _check_ranges(recording: Recording, servos: Servos) -> None:
    low, high = servos.ranges.T
    for values in (recording.commands, recording.positions):
        beyond = np.maximum(low - values, values - high).max(0) > _OUTSIDE * (high - low)
        for servo in np.flatnonzero(beyond):
            raise UserError(
                f"{recording.name}: {servos.names[servo]} goes far outside its range in the scene; "
                "give the right --units, and a scene of this arm"
            )
