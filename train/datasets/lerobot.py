"""LeRobot's dataset format, v3. It needs the `lerobot` extra, which is pyarrow.

Each episode has data and videos of its own, and meta/info.json is written after them. So the dataset is whole at every
moment. The table of episodes is one file, since LeRobot merges no other kind correctly.
"""

import dataclasses
import inspect
import io
import json
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import render
from render.common.errors import UserError
from render.common.files import drafted, read_versioned, reading, write_json
from render.common.names import plain_name
from render.frame import is_colour_picture
from render.video import write_video
from train.datasets.lerobot_statistics import PictureStatistics, Summary, VectorStatistics
from train.datasets.origin import Origin, origin_of
from train.datasets.real_units import RealUnits
from train.datasets.recorder import STATE_FIELDS, Session
from train.loop.episodes import MEMORY_PREFIX, Arrays, Episode
from train.replay.transitions import OBS_PREFIX
from train.world import found_in, stored_in

# Of meta/mjxsim.json and meta/mjxsim/. Format 2 has absolute paths and no memory, and 1 no parts or defaults either.
_FORMAT = 3
_ORIGIN = "meta/mjxsim.json"
_TASKS = "meta/tasks.parquet"
_FILES_IN_A_CHUNK = 1000
_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA = f"data/{_FILE}.parquet"
_VIDEO = f"videos/{{video_key}}/{_FILE}.mp4"
_EPISODES = "meta/episodes/chunk-000/file-000.parquet"
_CONDITIONS = f"meta/mjxsim/{_FILE}.npz"

# LeRobot feeds a policy all that begins with "observation", and trains it on all that begins with "action".
_COLUMNS = {
    "obs/proprio": "observation.state",
    "applied": "sim.action",
    "reward": "next.reward",
    "success": "next.success",
}
_COLUMNS |= {f"sim/{name}": f"sim.{name}" for name in STATE_FIELDS} | {"action": "action"}


def open_writer(folder: Path, session: Session) -> "LeRobotWriter":
    return LeRobotWriter(folder, origin_of(session), RealUnits(session.env, session.robot) if session.robot else None)


class LeRobotWriter:
    """New dataset, to which episodes are added.

    With `real`, it has only what a real arm's dataset has, since LeRobot merges none whose features differ.
    """

    needs_final_obs = False

    def __init__(self, folder: Path, origin: Origin, real: RealUnits | None = None) -> None:
        self.episodes = 0
        self._real = real
        self._successes = 0
        self._folder = folder
        self._origin = origin.in_world(stored_in(origin.world, folder))
        fps = 1 / origin.seconds_per_step
        self._fps = round(fps) if abs(fps - round(fps)) < 1e-4 else fps
        self._frames = 0
        self._vectors: dict[str, VectorStatistics] = {}
        self._pictures: dict[str, PictureStatistics] = {}
        self._episode_table: pa.Table | None = None

    def summary(self) -> dict[str, Any]:
        return {"episodes": self.episodes, "success_rate": self._successes / max(self.episodes, 1)}

    def add(self, episode: Episode) -> None:
        """Write a recorded episode."""
        try:
            self._add(episode)
        except BaseException:
            if self.episodes == 0:  # There is no dataset yet, and its beginnings would stop a second try.
                for part in ("data", "meta", "videos"):
                    shutil.rmtree(self._folder / part, ignore_errors=True)
            raise

    def _add(self, episode: Episode) -> None:
        columns = self._columns(episode)
        features = {name: _feature(column) for name, column in columns.items()}
        names = dict.fromkeys(("action", "obs/proprio"), self._real.names) if self._real else self._origin.names
        for name, entries in names.items():
            if _COLUMNS[name] in features:
                features[_COLUMNS[name]]["names"] = entries
        summaries = {name: VectorStatistics(rows.shape[1]).add(rows).summary() for name, rows in columns.items()}
        videos = _videos(episode, without_prefixes=self._real is not None)
        for key, pictures in videos.items():
            features[key], summaries[key] = self._write_video(key, pictures)

        _write_table(self._path(_DATA), pa.table({name: _column(rows) for name, rows in columns.items()}))
        memory = {name: array for name, array in episode.steps.items() if name.startswith(MEMORY_PREFIX)}
        if (episode.conditions or memory) and not self._real:
            with drafted(self._path(_CONDITIONS)) as draft, draft.open("wb") as file:
                np.savez_compressed(file, allow_pickle=False, **episode.conditions, **memory)
        table = pa.Table.from_pylist([self._episode_row(episode, list(videos), summaries)])
        if self._episode_table is not None:
            table = pa.concat_tables([self._episode_table, table], promote_options="permissive").combine_chunks()
        _write_table(self._path(_EPISODES), table)
        self._episode_table = table
        for name, rows in columns.items():
            self._vectors.setdefault(name, VectorStatistics(rows.shape[1])).add(rows)
        self._write_metadata(features, self.episodes + 1, self._frames + episode.length)
        self.episodes += 1
        self._successes += bool(episode.info["success"])
        self._frames += episode.length

    def _columns(self, episode: Episode) -> Arrays:
        """Build the columns, each (steps, size)."""
        steps = np.arange(episode.length)
        columns = {}
        for name, array in episode.steps.items():
            if name.startswith(MEMORY_PREFIX) or name == "obs/privileged" or is_colour_picture(array[0]):
                continue
            key = _COLUMNS.get(name) or "observation." + plain_name(name.removeprefix(OBS_PREFIX))
            if key in columns:
                raise UserError(f"two entries of the task's observation would be {key} in the dataset; rename one")
            if array.size:
                columns[key] = array.astype(bool if name == "success" else np.float32)
        columns = self._real.columns(episode.steps) if self._real else columns | {"next.done": steps == steps[-1]}
        columns |= {
            "timestamp": (steps / self._fps).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full_like(steps, self.episodes),
            "index": self._frames + steps,
            "task_index": np.zeros_like(steps),
        }
        return {name: column.reshape(len(steps), -1) for name, column in columns.items()}

    def _write_video(self, key: str, pictures: np.ndarray) -> tuple[dict[str, Any], Summary]:
        statistics = PictureStatistics()
        _, height, width, _ = pictures.shape
        pixel_format = "yuv444p" if width % 2 or height % 2 else "yuv420p"
        # Training reads single frames, which is quick only near a key frame.
        codec = ["-c:v", "libx264", "-pix_fmt", pixel_format, "-g", "2", "-crf", "16", "-preset", "veryfast"]
        write_video(self._path(_VIDEO, video_key=key), map(statistics.add, pictures), self._fps, codec)
        self._pictures.setdefault(key, PictureStatistics()).merge(statistics)

        info = {"height": height, "width": width, "codec": "h264", "pix_fmt": pixel_format, "is_depth_map": False}
        info = {f"video.{name}": value for name, value in (info | {"fps": self._fps, "channels": 3}).items()}
        feature = {"dtype": "video", "shape": [height, width, 3], "names": ["height", "width", "channels"]}
        return feature | {"info": info | {"has_audio": False}}, statistics.summary()

    def _episode_row(self, episode: Episode, videos: list[str], summaries: dict[str, Summary]) -> dict[str, object]:
        row: dict[str, object] = {
            "episode_index": self.episodes,
            "tasks": [self._origin.prompt],
            "length": episode.length,
            "dataset_from_index": self._frames,
            "dataset_to_index": self._frames + episode.length,
        }
        row |= {f"meta/episodes/{name}": index for name, index in _place(0).items()}
        for kind in ("data", *(f"videos/{key}" for key in videos)):
            row |= {f"{kind}/{name}": index for name, index in _place(self.episodes).items()}
        for key in videos:
            row |= {f"videos/{key}/from_timestamp": 0.0, f"videos/{key}/to_timestamp": episode.length / self._fps}
        for key, summary in summaries.items():
            row |= {f"stats/{key}/{name}": value for name, value in summary.items()}
        return row

    def _write_metadata(self, features: dict[str, dict[str, Any]], episodes: int, frames: int) -> None:
        meta = self._folder / "meta"
        if episodes == 1:
            origin = self._origin
            if not self._real:
                write_json(self._folder / _ORIGIN, {"format": _FORMAT, **vars(origin), "digest": origin.digest()})
            _write_table(self._folder / _TASKS, _tasks_table(origin.prompt))
        statistics = self._vectors | self._pictures
        write_json(meta / "stats.json", {name: feature.summary() for name, feature in statistics.items()})
        info = {
            "codebase_version": "v3.0",
            "robot_type": self._real.robot if self._real else "mjxsim",
            "total_episodes": episodes,
            "total_frames": frames,
            "total_tasks": 1,
            "chunks_size": _FILES_IN_A_CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "fps": self._fps,
            "splits": {"train": f"0:{episodes}"},
            "data_path": _DATA,
            "video_path": _VIDEO,
            "features": features,
        }
        write_json(meta / "info.json", info)

    def _path(self, pattern: str, **more: str) -> Path:
        path = self._folder / pattern.format(**_place(self.episodes), **more)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


class Reader:
    """Dataset that a `LeRobotWriter` wrote.

    Attributes:
        origin: What it was played in.
        episodes: How many it has.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        if not (folder / _ORIGIN).is_file() or not (folder / "meta/info.json").is_file():
            raise UserError(f"{folder} holds no episodes from `mjxsim train record --format lerobot`, without --robot")
        origin = dataclasses.replace(_read_origin(folder / _ORIGIN), prompt=_read_prompt(folder / _TASKS))
        self.origin = origin.in_world(found_in(origin.world, folder))
        with reading(folder / "meta/info.json", "dataset"):
            info = json.loads((folder / "meta/info.json").read_bytes())
            self.episodes = int(info["total_episodes"])
            self._needed = [key for key in _COLUMNS.values() if key in info["features"]]
        for _ in self:  # Damage is found now, and not after hours of drawing.
            pass

    def __iter__(self) -> Iterator[Episode]:
        for number in range(self.episodes):
            try:
                episode = self._read(number)
            except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
                raise UserError(f"{self._folder}: episode {number} is missing or damaged ({error})") from None
            yield episode

    def _read(self, number: int) -> Episode:
        table = _read_table(self._folder / _DATA.format(**_place(number)))
        columns = {name: np.array(column) for name, column in table.to_pydict().items()}
        if set(columns["episode_index"]) != {number} or any(key not in columns for key in self._needed):
            raise ValueError("another tool has rewritten its file")
        absent = np.zeros((len(table), 0))
        steps = {name: columns.pop(key, absent).reshape(len(table), -1) for name, key in _COLUMNS.items()}
        others = [key for key in columns if key.startswith("observation.")]
        steps |= {"obs/" + key.removeprefix("observation."): columns[key] for key in others}
        path = self._folder / _CONDITIONS.format(**_place(number))
        conditions = dict(np.load(io.BytesIO(path.read_bytes()))) if (self._folder / "meta/mjxsim").is_dir() else {}
        steps |= {name: conditions.pop(name) for name in list(conditions) if name.startswith(MEMORY_PREFIX)}
        return Episode(number, steps, conditions, {"success": float(steps["success"][-1, 0])})


def _videos(episode: Episode, without_prefixes: bool) -> Arrays:
    """Return the pictures (steps, height, width, 3) that the actor sees, by their keys in a dataset."""
    videos = {}
    for name, array in episode.steps.items():
        if name.startswith(OBS_PREFIX) and name != "obs/privileged" and is_colour_picture(array[0]):
            camera = name.rpartition("/")[2] if without_prefixes else name.removeprefix(OBS_PREFIX)
            key = "observation.images." + plain_name(camera)
            if key in videos:
                raise UserError(f"two of the task's pictures would be {key} in the dataset; rename one")
            videos[key] = array
    return videos


def _read_origin(path: Path) -> Origin:
    stored = read_versioned(path, "dataset", _FORMAT, dict)
    with reading(path, "dataset"):
        origin = msgspec.convert(stored, Origin)
        if stored.get("digest") not in (None, origin.digest()):
            raise ValueError("its description of the model has changed")
        for options in origin.cameras.values():
            inspect.signature(render.Lidar if "rings" in options else render.Renderer).bind_partial(**options)
    return origin


def _place(episode: int) -> dict[str, int]:
    chunk, file = divmod(episode, _FILES_IN_A_CHUNK)
    return {"chunk_index": chunk, "file_index": file}


def _feature(rows: np.ndarray) -> dict[str, Any]:
    return {"dtype": str(rows.dtype), "shape": [rows.shape[1]], "names": None}


def _column(rows: np.ndarray) -> pa.Array:
    """Convert rows to a column. LeRobot stores a vector of one entry as a plain number."""
    flat = pa.array(rows.ravel())
    return flat if rows.shape[1] == 1 else pa.FixedSizeListArray.from_arrays(flat, rows.shape[1])


def _tasks_table(prompt: str) -> pa.Table:
    """Build the table of tasks. LeRobot reads it with pandas, and wants the text as the index."""
    columns = [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
        for name, kind, dtype in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ]
    pandas = {"index_columns": ["task"], "column_indexes": [], "columns": columns}
    return pa.table({"task_index": [0], "task": [prompt]}, metadata={"pandas": json.dumps(pandas)})


def _read_prompt(path: Path) -> str:
    """Read the prompt where LeRobot does, since users edit it there."""
    try:
        prompts = _read_table(path).drop_columns("task_index").column(0).to_pylist()
    except (OSError, ValueError, LookupError) as error:
        raise UserError(f"{path}: missing or damaged ({error})") from None
    if len(prompts) != 1:
        raise UserError(f"{path} has {len(prompts)} tasks, and a copy can keep only one; redraw before adding others")
    return prompts[0]


def _read_table(path: Path) -> pa.Table:
    return pq.read_table(path, page_checksum_verification=True)


def _write_table(path: Path, table: pa.Table) -> None:
    with drafted(path) as draft, draft.open("wb") as file:
        pq.write_table(table, file, write_page_checksum=True)
