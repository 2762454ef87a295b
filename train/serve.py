"""Serve an exported policy by openpi's protocol, which is msgpack over a websocket.

This file stands alone. On a robot's computer it needs only a copy of itself, the export, and
`pip install onnxruntime msgpack websockets`; then run `python serve.py DIR`.

A client is first sent policy.json. Each message that it then sends is one observation, a dict by the names of the
policy's inputs, and is answered with {"actions": (1, action_size)}. A fault is answered in text, and ends the
connection.
"""

import argparse
import contextlib
import copy
import hashlib
import http
import json
import signal
import sys
import time
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import onnxruntime
from websockets import ConnectionClosed, Request, Response
from websockets.sync.server import ServerConnection, serve

RESET = "reset"  # a key of a message, which if true begins an episode

_NEWEST_FORMAT = 2
_INTERNAL_ERROR = 1011  # a websocket's close code


def pack(message: object) -> bytes:
    def as_map(array: object) -> dict[bytes, object]:
        if isinstance(array, np.generic):
            return {b"__npgeneric__": True, b"data": array.item(), b"dtype": array.dtype.str}
        if isinstance(array, np.ndarray):
            return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}
        raise TypeError(f"cannot send a {type(array).__name__}")

    return msgpack.packb(message, default=as_map)


def unpack(message: bytes | str) -> Any:
    """Decode a message. Raises ValueError for anything but msgpack with well-formed arrays."""

    def as_array(entries: dict[Any, Any]) -> object:
        if b"__npgeneric__" in entries:
            return np.asarray(entries[b"data"], entries[b"dtype"])[()]
        if b"__ndarray__" in entries:
            return np.frombuffer(entries[b"data"], entries[b"dtype"]).reshape(entries[b"shape"])
        return entries

    try:
        return msgpack.unpackb(message, object_hook=as_array)
    except (ValueError, TypeError, KeyError, OverflowError, SyntaxError) as error:
        raise ValueError(f"the message is not msgpack with openpi's arrays ({error!r})") from None


class Refused(ValueError):
    """Damage to an export, or an observation that it cannot take."""


class Export:
    """Exported policy for one robot. It keeps that robot's frame stacks and memory.

    Attributes:
        about: The contents of policy.json.
    """

    def __init__(self, folder: Path) -> None:
        try:
            self.about = json.loads((folder / "policy.json").read_bytes())
            version = int(self.about["format"])
            if version <= _NEWEST_FORMAT:
                self._load(folder / "policy.onnx")
        except Exception as error:  # onnxruntime's errors have no common class
            raise Refused(f"{folder} is not a whole export from `mjxsim train export` ({error})") from None
        if version > _NEWEST_FORMAT:
            raise Refused(f"{folder} has format {version}, and this reads up to {_NEWEST_FORMAT}; upgrade mjxsim")

    def _load(self, path: Path) -> None:
        """Load the network and run it once, so that a damaged export fails before any robot relies on it."""
        network = path.read_bytes()
        if "sha256" in self.about and hashlib.sha256(network).hexdigest() != self.about["sha256"]:
            raise Refused('policy.onnx has changed; if you changed it, take "sha256" out of policy.json')
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Its idle threads would hold cores.
        self._session = onnxruntime.InferenceSession(network, options)
        self._frames = self.about["frame_stack"]["frames"]
        self.reset()
        self._run({name: np.zeros(entry["shape"], entry["dtype"]) for name, entry in self.about["inputs"].items()})
        self.reset()

    def reset(self) -> None:
        """Begin an episode."""
        memory = self.about.get("memory")
        self._carry = {memory["input"]: np.zeros((1, memory["size"]), np.float32)} if memory else {}
        self._stacks: dict[str, np.ndarray] = {}

    def __call__(self, obs: dict[str, Any]) -> np.ndarray:
        """Choose the action for an observation. A camera's entry is its newest frame, or its whole stack."""
        action = self._run(obs)
        if not np.isfinite(action).all():
            raise Refused("the policy's action for this observation is NaN")
        return action

    def _run(self, obs: dict[str, Any]) -> np.ndarray:
        inputs = {name: self._input(name, obs)[None] for name in self.about["inputs"]}
        action, *carry = self._session.run(None, inputs | self._carry)
        self._carry = dict(zip(self._carry, carry, strict=True))
        return action[0]

    def _input(self, name: str, obs: dict[str, Any]) -> np.ndarray:
        if name not in obs:
            raise Refused(f"the policy needs {list(self.about['inputs'])}, and was given {list(obs)}")
        shape = tuple(self.about["inputs"][name]["shape"])
        dtype = np.dtype(self.about["inputs"][name]["dtype"])
        entry = np.asarray(obs[name])
        if entry.dtype.kind not in "biuf" or (dtype == np.uint8 and entry.dtype != np.uint8):
            raise Refused(f"{name!r} must hold numbers of type {dtype}, and is of type {entry.dtype}")
        if not (np.abs(entry) <= np.finfo(np.float32).max).all():
            raise Refused(f"{name!r} must hold finite numbers, within the range of float32")

        frame = np.atleast_3d(entry)
        is_stacked = name in self.about["cameras"] and self._frames > 1
        newest = (*shape[:2], shape[2] // self._frames) if is_stacked else shape
        if is_stacked and frame.shape == newest:
            older = self._stacks.get(name, np.tile(frame, self._frames))[..., frame.shape[2] :]
            entry = self._stacks[name] = np.concatenate([older, frame], 2)
        if entry.shape != shape:
            raise Refused(f"{name!r} must have the shape {newest}, not {entry.shape}")
        return entry.astype(dtype)


def answer(export: Export, connection: ServerConnection) -> None:
    """Serve one client, until it leaves or sends something wrong."""
    own = copy.copy(export)
    own.reset()
    with contextlib.suppress(ConnectionClosed):
        connection.send(pack({"mjxsim": own.about}))
        for message in connection:
            began = time.monotonic()
            try:
                actions = _infer(own, unpack(message))
            except ValueError as error:
                connection.send(str(error))
                connection.close(_INTERNAL_ERROR, "the last message has the reason")
                return
            connection.send(pack({"actions": actions, "server_timing": {"infer_ms": 1e3 * (time.monotonic() - began)}}))


def _infer(export: Export, obs: object) -> np.ndarray:
    if not isinstance(obs, dict):
        raise ValueError(f"a message must be a dict of observations, not a {type(obs).__name__}")
    if RESET not in export.about["inputs"] and obs.get(RESET):
        export.reset()
    return export(obs)[None]


def _health_check(connection: ServerConnection, request: Request) -> Response | None:
    return connection.respond(http.HTTPStatus.OK, "OK\n") if request.path == "/healthz" else None


def parser() -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser("mjxsim train serve", description="Serve an export by openpi's protocol.")
    flags.add_argument("export", type=Path, help="The folder that `mjxsim train export` wrote.")
    flags.add_argument("--host", default="127.0.0.1", help="The address to listen on. Anyone who reaches it is served.")
    flags.add_argument("--port", type=int, default=8000, help="The port to listen on; 0 for any that is free.")
    flags.add_argument("--max-mib", type=int, default=16, help="The size of the largest message that is taken.")
    return flags


def main(arguments: list[str]) -> int:
    flags = parser().parse_args(arguments)
    try:
        if flags.max_mib < 1 or not 0 <= flags.port < 2**16:
            raise ValueError("--max-mib must be at least 1, and --port from 0 to 65535")
        export = Export(flags.export)
        server = serve(
            lambda connection: answer(export, connection),
            flags.host,
            flags.port,
            origins=[None],  # Any web page could otherwise reach it through a browser on this computer.
            compression=None,
            max_size=flags.max_mib << 20,
            process_request=_health_check,
        )
    except (ValueError, OSError) as error:
        print(f"error: {' '.join(str(error).split())}", file=sys.stderr)
        return 2
    # After a KeyboardInterrupt, the threads of connected robots would go on answering.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    print(f"serving {flags.export} at ws://{flags.host}:{server.socket.getsockname()[1]}; Ctrl-C stops", flush=True)
    server.serve_forever()
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
