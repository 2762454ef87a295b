"""Client of openpi's protocol. Theirs pins NumPy 1, and waits for ever."""

import contextlib
import os
import socket
import threading
from collections.abc import Iterator
from typing import Any

from websockets import WebSocketException
from websockets.sync.client import connect

from render.common.errors import UserError
from train.serve import RESET, pack, unpack

_API_KEY = "MJXSIM_API_KEY"
_LARGEST_ANSWER = 64 << 20  # bytes
_SHOWN_OF_A_FAULT = 300  # characters


class Client:
    """Policy on a server.

    Args:
        url: "ws://HOST:PORT" or "wss://...".
        timeout: The seconds that the server has for each answer.

    Attributes:
        about: The policy.json of an export that `mjxsim train serve` serves, and otherwise empty.
    """

    def __init__(self, url: str, timeout: float) -> None:
        self._url = url
        self._timeout = timeout
        self._begins_episode = True
        key = os.environ.get(_API_KEY)
        try:
            self._connection = connect(
                url,
                additional_headers={"Authorization": f"Api-Key {key}"} if key else None,
                compression=None,
                proxy=None,
                open_timeout=timeout,
                ping_interval=None,  # openpi's server answers no ping while its model compiles.
                close_timeout=1,
                max_size=_LARGEST_ANSWER,
            )
        except (OSError, ValueError, WebSocketException) as error:
            raise UserError(f"cannot connect to a policy server at {url} ({error})") from None
        try:
            with self._deadline():
                metadata = self._receive()
        except UserError:
            self.close()
            raise
        self.about = metadata.get("mjxsim", {}) if isinstance(metadata, dict) else {}

    def reset(self) -> None:
        self._begins_episode = True

    def __call__(self, obs: dict[str, Any]) -> object:
        # openpi's own servers know of no episodes.
        message = {RESET: True} | obs if self._begins_episode and self.about else obs
        self._begins_episode = False
        with self._deadline():
            self._connection.send(pack(message))
            return self._receive()

    def close(self) -> None:
        self._connection.close()

    def _receive(self) -> object:
        answer = self._connection.recv()
        if isinstance(answer, str):
            last_line = answer.strip().rpartition("\n")[2]  # of a traceback
            raise UserError(f"the server at {self._url} failed: {last_line[:_SHOWN_OF_A_FAULT]!r}")
        try:
            return unpack(answer)
        except ValueError as error:
            raise UserError(f"from the server at {self._url}, {error}") from None

    @contextlib.contextmanager
    def _deadline(self) -> Iterator[None]:
        """Yield the socket is shut when time is up, since sending has no timeout and a stuck server reads nothing."""
        is_late = threading.Event()

        def give_up() -> None:
            is_late.set()
            with contextlib.suppress(OSError):
                self._connection.socket.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(self._timeout, give_up)
        timer.start()
        try:
            yield
        except WebSocketException as error:
            if is_late.is_set():
                raise UserError(f"the server at {self._url} took over {self._timeout:g} s; raise --timeout") from None
            raise UserError(f"the server at {self._url} dropped the connection ({error})") from None
        finally:
            timer.cancel()
