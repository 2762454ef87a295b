"""Feetech's STS3215 servos on a simulated serial port, which LeRobot opens as it would a real one.

A packet is 0xFF 0xFF, an id, a length, an instruction or an error, parameters, and a checksum.
"""

import contextlib
import os
import select
import threading
import tty
from collections.abc import Callable, Iterator

import numpy as np

MIDDLE = 2047.5  # ticks
TICKS_PER_RADIAN = 4095 / (2 * np.pi)

_HEADER = b"\xff\xff"
_PING, _READ, _WRITE, _SYNC_READ, _SYNC_WRITE = 1, 2, 3, 0x82, 0x83
# The addresses of registers. All but the torque's have two bytes, the lower first.
_MODEL = 3
_LIMITS = (9, 11)
_TORQUE = 40
_GOAL = 42
_POSITION = 56
_MODEL_NUMBER = 777
_POLL_SECONDS = 0.05


class Bus:
    """Servos with the ids 1, 2 and so on.

    Args:
        limits: (servos, 2), the calibrated ends of each one's travel, in ticks.
        positions: Gives their present positions, in ticks.

    Attributes:
        port: The path that a driver opens, while `serving`.
        writes: How many packets have written to a register.
    """

    def __init__(self, limits: np.ndarray, positions: Callable[[], np.ndarray]) -> None:
        self._positions = positions
        self._registers = np.zeros((len(limits), 256), np.uint8)
        self._set(_MODEL, np.full(len(limits), _MODEL_NUMBER))
        for address, ticks in zip(_LIMITS, limits.T, strict=True):
            self._set(address, ticks)
        self._lock = threading.Lock()
        self._unread = b""
        self.writes = 0

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        self._own_end, drivers_end = os.openpty()
        tty.setraw(drivers_end)
        os.set_blocking(self._own_end, False)
        self.port = os.ttyname(drivers_end)
        ended = threading.Event()

        def serve() -> None:
            while not ended.is_set():
                select.select([self._own_end], [], [], _POLL_SECONDS)
                self._answer()

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            os.close(drivers_end)
            os.close(self._own_end)

    def commands(self) -> tuple[np.ndarray, np.ndarray]:
        """Give each servo's goal in ticks, and whether its torque is on, after all that has been sent."""
        self._answer()
        goals = self._get(_GOAL).clip(*map(self._get, _LIMITS))
        return goals, self._registers[:, _TORQUE] > 0

    def _answer(self) -> None:
        with self._lock:
            with contextlib.suppress(BlockingIOError):
                self._unread += os.read(self._own_end, 4096)
            while (start := self._unread.find(_HEADER)) >= 0 and len(packet := self._unread[start + 2 :]) > 1:
                end = packet[1] + 2
                if len(packet) < end:
                    break
                self._unread = packet[end:]
                if _checksum(packet[: end - 1]) == packet[end - 1]:
                    self._obey(packet[0], packet[2], packet[3 : end - 1])

    def _obey(self, servo: int, instruction: int, parameters: bytes) -> None:
        if instruction == _PING:
            self._reply(servo, 0, 0)
        elif instruction == _READ:
            self._reply(servo, *parameters)
        elif instruction == _SYNC_READ:
            for each in parameters[2:]:
                self._reply(each, *parameters[:2])
        elif instruction == _WRITE:
            self._write(servo, parameters[0], parameters[1:])
            self._reply(servo, 0, 0)
        elif instruction == _SYNC_WRITE:
            address, size = parameters[:2]
            for start in range(2, len(parameters), size + 1):
                self._write(parameters[start], address, parameters[start + 1 : start + 1 + size])

    def _write(self, servo: int, address: int, data: bytes) -> None:
        if 1 <= servo <= len(self._registers):
            self._registers[servo - 1, address : address + len(data)] = list(data)
            self.writes += 1

    def _reply(self, servo: int, address: int, size: int) -> None:
        if 1 <= servo <= len(self._registers):
            self._set(_POSITION, self._positions())
            body = bytes([servo, size + 2, 0, *self._registers[servo - 1, address : address + size]])
            os.write(self._own_end, _HEADER + body + bytes([_checksum(body)]))

    def _get(self, address: int) -> np.ndarray:
        return self._registers[:, address : address + 2] @ np.array([1, 256])

    def _set(self, address: int, values: np.ndarray) -> None:
        high, low = np.divmod(np.round(values).clip(0, 4095).astype(int), 256)
        self._registers[:, address : address + 2] = np.column_stack([low, high])


def _checksum(body: bytes) -> int:
    return ~sum(body) & 0xFF
