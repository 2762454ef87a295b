"""metrics.jsonl, and the same rows as TensorBoard events."""

import json
import math
import os
import sys
import time
from pathlib import Path
from typing import Any

# tensorboardX loads torch if it can, which takes seconds and serves nothing here.
_hidden = "torch" not in sys.modules and sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
from tensorboardX.proto.event_pb2 import Event  # noqa: E402
from tensorboardX.record_writer import RecordWriter  # noqa: E402

if _hidden:
    del sys.modules["torch"]

Row = dict[str, Any]
_EVENTS = "events.out.tfevents."


def read_rows(folder: Path) -> list[Row]:
    """Up to the first line that a kill or a full disk cut short."""
    rows, path = [], folder / "metrics.jsonl"
    for line in path.read_bytes().splitlines(keepends=True) if path.exists() else []:
        try:
            rows.append(json.loads(line[: line.index(b"\n")]))
        except ValueError:
            break
    return rows


class Log:
    """Carries on from `step`. Later rows belong to work that no checkpoint holds, and will be logged again."""

    def __init__(self, folder: Path, step: int) -> None:
        rows = [row for row in read_rows(folder) if row["step"] <= step]
        self.last: Row = rows[-1] if rows else {}
        self._rows = (folder / "metrics.jsonl").open("a+b", buffering=0)
        self._rows.truncate(sum(map(len, (folder / "metrics.jsonl").read_bytes().splitlines(True)[: len(rows)])))
        for old in folder.glob(_EVENTS + "*"):
            old.unlink()
        self._events = RecordWriter(str(folder.absolute() / f"{_EVENTS}{int(time.time())}.mjxsim"))
        self._events.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        for row in rows:
            self._add_event(row)

    def add(self, row: Row) -> None:
        self.last = {name: value if math.isfinite(value) else None for name, value in row.items()}
        line = (json.dumps(self.last) + "\n").encode()
        while line:  # a full disk first takes part of a line, and only then says so
            line = line[self._rows.write(line) :]
        self._add_event(self.last)
        self._events.flush()

    def sync(self) -> None:
        os.fsync(self._rows.fileno())

    def close(self) -> None:
        self._rows.close()
        self._events.close()

    def _add_event(self, row: Row) -> None:
        event = Event(wall_time=time.time(), step=row["step"])
        for name, value in row.items():
            if name != "step" and value is not None:
                event.summary.value.add(tag=name, simple_value=value)
        self._events.write(event.SerializeToString())
