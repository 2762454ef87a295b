"""Samplers: which positions of a replay buffer a batch holds.

They work on the host, and all that one remembers is in its `state`, which checkpoints store by name. To add a sampler,
subclass `Uniform`, and give it a name in `named` and in the choices of `--sampler` in train/config.py.
"""

import math

import numpy as np

from render.common.errors import UserError

# Prioritised replay.
ALPHA = 0.6  # a priority is the TD error to this power
BETA = 0.4  # an importance weight is the priority to minus this power
_MIN_ERROR = 1e-6  # added to every error, so that each row can be drawn again
_BLOCK = 32  # slots whose priorities are summed together

_TRIES_PER_SLICE = 64


class Uniform:
    """Uniform sampling with replacement, and the base of the other samplers."""

    uses_td_errors = False  # whether to call `update_priorities`, for which the host must wait for each update

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.state: dict[str, np.ndarray] = {"window": np.zeros(2, np.int64)}

    @property
    def window(self) -> tuple[int, int]:
        """First position that may be drawn, and the one after the last."""
        first, stop = self.state["window"].tolist()
        return first, stop

    def allow(self, first: int, stop: int) -> None:
        """Move the window. Neither end may move back."""
        self.state["window"][:] = first, stop

    def ready(self) -> bool:
        """Tell whether there is anything to draw."""
        first, stop = self.window
        return stop > first

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw positions, (count,)."""
        first, stop = self.window
        return first + (rng.random(count) * (stop - first)).astype(np.int64)

    def weights(self, positions: np.ndarray) -> np.ndarray:
        """Compute importance weights, which undo the bias of drawing unevenly."""
        return np.ones(len(positions), np.float32)

    def update_priorities(self, positions: np.ndarray, td_errors: np.ndarray) -> None:
        """Take note of the learner's absolute TD errors at these positions."""


class WithoutReplacement(Uniform):
    """Epochs: passes over the rows in a random order. New rows wait for the next pass."""

    def __init__(self, capacity: int) -> None:
        super().__init__(capacity)
        self.state["order"] = np.zeros(capacity, np.int64)  # this pass's positions, taken from the end
        self.state["left"] = np.zeros(1, np.int64)  # how many of them are still to come

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        first, stop = self.window
        order = self.state["order"]
        left = int(self.state["left"][0])
        drawn = np.zeros(0, np.int64)
        while len(drawn) < count:
            if left == 0:
                left = stop - first
                order[:left] = first + rng.permutation(left)
            taken = min(count - len(drawn), left)
            positions = order[left - taken : left]
            left -= taken
            still_stored = positions >= first
            drawn = np.concatenate([drawn, positions[still_stored]])
        self.state["left"][0] = left
        return drawn


class Prioritized(Uniform):
    """Prioritised experience replay: each row is drawn in proportion to a power of its last TD error.

    A draw picks a block of slots by its sum, then a slot within it. A block is summed afresh whenever it changes, so
    rounding errors do not build up.
    """

    uses_td_errors = True

    def __init__(self, capacity: int) -> None:
        super().__init__(capacity)
        blocks = math.ceil(capacity / _BLOCK)
        self.state["priority"] = np.zeros((blocks, _BLOCK))
        self.state["sums"] = np.zeros(blocks)
        self.state["most"] = np.ones(1)  # the highest priority so far, which new rows get

    def allow(self, first: int, stop: int) -> None:
        old_first, old_stop = self.window
        if first > old_first:
            leaving = np.arange(old_first, min(first, old_stop))
            self._set_priorities(leaving, 0)
        entering = np.arange(max(old_stop, first), stop)
        self._set_priorities(entering, self.state["most"][0])
        super().allow(first, stop)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        # 1 - random() is never 0, so a priority of 0 is never picked.
        cumulative = np.cumsum(self.state["sums"])
        blocks = np.searchsorted(cumulative, (1 - rng.random(count)) * cumulative[-1])
        within_block = np.cumsum(self.state["priority"][blocks], axis=1)
        thresholds = (1 - rng.random((count, 1))) * within_block[:, -1:]
        slots = blocks * _BLOCK + (within_block >= thresholds).argmax(1)
        first, _ = self.window
        return first + (slots - first) % self.capacity

    def weights(self, positions: np.ndarray) -> np.ndarray:
        weights = self.state["priority"].ravel()[positions % self.capacity] ** -BETA
        return (weights / weights.max()).astype(np.float32)

    def update_priorities(self, positions: np.ndarray, td_errors: np.ndarray) -> None:
        finite_errors = np.nan_to_num(np.asarray(td_errors, float), posinf=0)
        priorities = (finite_errors + _MIN_ERROR) ** ALPHA
        self._set_priorities(positions, priorities)
        self.state["most"][0] = max(self.state["most"][0], priorities.max())

    def _set_priorities(self, positions: np.ndarray, priorities: np.ndarray | float) -> None:
        blocks, offsets = np.divmod(positions % self.capacity, _BLOCK)
        self.state["priority"][blocks, offsets] = priorities
        changed = np.unique(blocks)
        self.state["sums"][changed] = self.state["priority"][changed].sum(1)


class Slices(Uniform):
    """Slices of consecutive steps, each within one episode.

    Args:
        capacity: The ring's.
        ages: For each slot, the steps that its episode had taken before it. The caller keeps it up to date.
        worlds: The number of positions from one step of a world to its next.
        length: The steps in a slice.
    """

    def __init__(self, capacity: int, ages: np.ndarray, worlds: int, length: int) -> None:
        super().__init__(capacity)
        self._ages = ages
        self._worlds = worlds
        self._length = length

    def ready(self) -> bool:
        return len(self._within_an_episode(self._possible_ends())) > 0

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        slices = math.ceil(count / self._length)
        possible = self._possible_ends()
        tries = _TRIES_PER_SLICE * slices
        ends = possible[:0]
        if len(possible) > tries:  # a few tries nearly always do, and spare a look at every row
            ends = self._within_an_episode(possible[rng.integers(len(possible), size=tries)])
        if len(ends) == 0:
            ends = self._within_an_episode(possible)
        if len(ends) == 0:
            raise UserError(f"--sampler slices: no stored episode is {self._length} steps long; lower --slice-length")
        chosen = ends[rng.integers(len(ends), size=slices)]
        steps_back = np.arange(self._length)[::-1]
        return (chosen[:, None] - self._worlds * steps_back).ravel()[:count]

    def _possible_ends(self) -> np.ndarray:
        """Find the positions at which a slice may end and lie wholly in the window."""
        first, stop = self.window
        return np.arange(first + self._worlds * (self._length - 1), stop)

    def _within_an_episode(self, ends: np.ndarray) -> np.ndarray:
        return ends[self._ages[ends % self.capacity] >= self._length - 1]


def named(name: str, ages: np.ndarray, worlds: int, slice_length: int) -> Uniform:
    """Make the sampler for a value of `--sampler`. `ages` has an entry for each slot of the ring; see `Slices`."""
    capacity = len(ages)
    if name == "slices":
        return Slices(capacity, ages, worlds, slice_length)
    classes = {"uniform": Uniform, "epochs": WithoutReplacement, "prioritized": Prioritized}
    return classes[name](capacity)
