"""Rate and delays that a policy met, beside those that it was trained for."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from train.robots.description import Description, Span

_LAGS = np.arange(0, 0.5, 0.01)  # seconds that are tried for a camera's delay
_FEWEST_STEPS = 20
_LEAST_MATCH = 0.7  # the correlation from which an estimate is given
_SLACK = 0.02  # seconds outside the trained range that pass without a mark


class Tick(NamedTuple):
    """One step of a policy."""

    time: float  # at which the arm was read
    seconds: float  # from then until it had its command
    measured: np.ndarray
    pictures: dict[str, np.ndarray]
    ages: dict[str, float]  # of each camera's frame, since it reached this computer
    action: np.ndarray


def report(episodes: list[list[Tick]], described: Description) -> Iterator[str]:
    """Give a line for the rate, and for each delay."""
    episodes = [ticks for ticks in episodes if len(ticks) > 1]
    if not episodes:
        return
    periods = np.concatenate([np.diff([tick.time for tick in ticks]) for ticks in episodes])
    yield f"rate: {1 / periods.mean():.1f} steps a second; trained for {1 / described.period:.1f}"
    every = [tick for ticks in episodes for tick in ticks]
    seconds = [tick.seconds for tick in every]
    met = f"{_ms(np.median(seconds))} ms from reading to command, and {_ms(max(seconds))} at the most"
    yield f"action delay: {met}; {_trained_for(described.delays.action, float(np.median(seconds)))}"
    for name in described.cameras:
        age = float(np.median([tick.ages[name] for tick in every]))
        lag = camera_delay(episodes, name)
        met = f"{_ms(age)} ms or more" if lag is None else f"about {_ms(lag)} ms, by matching pictures to motion"
        trained = _trained_for(described.delays.cameras.get(name, (0.0, 0.0)), age if lag is None else lag)
        yield f"delay of {name}: {met}; {trained}"


def camera_delay(episodes: list[list[Tick]], name: str) -> float | None:
    """Find how long after the joints move the pictures change. None if the motion does not show it."""
    changes = []
    for ticks in episodes:
        pictures = np.array([tick.pictures[name] for tick in ticks], float)
        changes.append(np.abs(np.diff(pictures, axis=0)).mean((1, 2, 3)))
    change = np.concatenate(changes)
    if len(change) < _FEWEST_STEPS or not change.std() > 0:
        return None

    def match(lag: float) -> float:
        travels = []
        for ticks in episodes:
            times = np.array([tick.time for tick in ticks])
            joints = np.array([tick.measured for tick in ticks]).T
            travels.append(np.abs(np.diff([np.interp(times - lag, times, joint) for joint in joints])).T)
        # A picture changes less and less as motion grows, and by its own amount for each joint.
        terms = np.column_stack([np.sqrt(np.concatenate(travels)), np.ones(len(change))])
        unexplained = change - terms @ np.linalg.lstsq(terms, change)[0]
        return float(np.sqrt(max(1 - unexplained.var() / change.var(), 0)))

    matches = [match(lag) for lag in _LAGS]
    return float(_LAGS[np.argmax(matches)]) if max(matches) >= _LEAST_MATCH else None


def _trained_for(span: Span, met: float) -> str:
    beyond = ", WHICH IS LESS" if met > span[1] + _SLACK else ""
    return f"trained for {_ms(span[0])} to {_ms(span[1])}{beyond}"


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:.0f}"
