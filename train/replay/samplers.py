"""Choosing positions. Samplers work on the host, and all that they remember is in `state`, which is saved."""

import numpy as np

from render.support.errors import UserError

_BLOCK = 32
ALPHA, BETA, FLOOR = 0.6, 0.4, 1e-6  # prioritised replay's exponents, and its least error


class Uniform:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.state: dict[str, np.ndarray] = {"window": np.zeros(2, np.int64)}

    def allow(self, first: int, stop: int) -> None:
        """Draw from these positions from now on. Neither end moves back."""
        self.state["window"][:] = first, stop

    def ready(self) -> bool:
        return bool(np.diff(self.state["window"])[0] > 0)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        first, stop = self.state["window"].tolist()
        return first + (rng.random(count) * (stop - first)).astype(np.int64)

    def weights(self, positions: np.ndarray) -> np.ndarray:
        """What undoes the bias of drawing unevenly."""
        return np.ones(len(positions), np.float32)

    def learned(self, positions: np.ndarray, errors: np.ndarray) -> None:
        """Take note of the learner's errors."""


class WithoutReplacement(Uniform):
    """Passes over the rows in a random order. New rows wait for the next pass."""

    def __init__(self, capacity: int) -> None:
        super().__init__(capacity)
        self.state |= {"order": np.zeros(capacity, np.int64), "left": np.zeros(1, np.int64)}

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        (first, stop), order, left = self.state["window"].tolist(), self.state["order"], self.state["left"]
        drawn = order[:0]
        while len(drawn) < count:
            if not left[0]:
                left[0], order[: stop - first] = stop - first, first + rng.permutation(stop - first)
            some = order[max(left[0] - count + len(drawn), 0) : left[0]]
            left[0], drawn = left[0] - len(some), np.concatenate([drawn, some[some >= first]])
        return drawn


class Prioritized(Uniform):
    """In proportion to a power of the last error. Sums are taken afresh for blocks of slots, so none drifts."""

    def __init__(self, capacity: int) -> None:
        super().__init__(capacity)
        blocks = -(-capacity // _BLOCK)
        self.state |= {"priority": np.zeros((blocks, _BLOCK)), "sums": np.zeros(blocks), "most": np.ones(1)}

    def _set(self, positions: np.ndarray, priorities: np.ndarray | float) -> None:
        blocks, places = np.divmod(positions % self.capacity, _BLOCK)
        self.state["priority"][blocks, places] = priorities
        blocks = np.unique(blocks)
        self.state["sums"][blocks] = self.state["priority"][blocks].sum(1)

    def allow(self, first: int, stop: int) -> None:
        was_first, was_stop = self.state["window"].tolist()
        if first > was_first:
            self._set(np.arange(was_first, min(first, was_stop)), 0)
        self._set(np.arange(max(was_stop, first), stop), self.state["most"][0])
        super().allow(first, stop)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        ends, first = np.cumsum(self.state["sums"]), int(self.state["window"][0])
        blocks = np.searchsorted(ends, (1 - rng.random(count)) * ends[-1])
        within = np.cumsum(self.state["priority"][blocks], 1)
        places = (within >= (1 - rng.random((count, 1))) * within[:, -1:]).argmax(1)
        return first + (blocks * _BLOCK + places - first) % self.capacity

    def weights(self, positions: np.ndarray) -> np.ndarray:
        weights = self.state["priority"].ravel()[positions % self.capacity] ** -BETA
        return (weights / weights.max()).astype(np.float32)

    def learned(self, positions: np.ndarray, errors: np.ndarray) -> None:
        self._set(positions, priorities := (np.nan_to_num(np.asarray(errors, float), posinf=0) + FLOOR) ** ALPHA)
        self.state["most"][0] = max(self.state["most"][0], priorities.max())


class Slices(Uniform):
    """Runs of consecutive steps within one episode. `ages` holds each slot's step in its episode."""

    def __init__(self, capacity: int, ages: np.ndarray, worlds: int, length: int) -> None:
        super().__init__(capacity)
        self._ages, self._worlds, self._length = ages, worlds, length

    def ready(self) -> bool:
        first, stop = self.state["window"].tolist()
        ends = np.arange(first + self._worlds * (self._length - 1), stop)
        return bool((self._ages[ends % self.capacity] >= self._length - 1).any())

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        (first, stop), back = self.state["window"].tolist(), self._worlds * np.arange(self._length)[::-1]
        wanted, ends = -(-count // self._length), np.arange(first + back[0], stop)
        # A few tries nearly always do, and spare a look at every row.
        tried = ends if len(ends) <= 64 * wanted else ends[rng.integers(len(ends), size=64 * wanted)]
        for candidates in (tried, ends):
            if len(whole := candidates[self._ages[candidates % self.capacity] >= self._length - 1]):
                return (whole[rng.integers(len(whole), size=wanted)][:, None] - back).ravel()[:count]
        raise UserError(f"--sampler slices: no stored episode is {self._length} steps long; lower --slice-length")
