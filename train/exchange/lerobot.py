"""LeRobot's dataset format, v3. It needs the `lerobot` extra, which is pyarrow.

Each episode has data and videos of its own, and meta/info.json is written after them. So the dataset is whole at every
moment. The table of episodes is one file, since LeRobot merges no other kind correctly.
"""

import hashlib
import inspect
import io
import json
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, get_origin, get_type_hints

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import render
from render.frame import is_colour_picture
from render.support.errors import UserError
from render.support.files import read_versioned, write_atomically
from render.support.names import plain_name
from render.support.video import write_video
from train.exchange.episodes import MEMORY_PREFIX, STATE_FIELDS, Arrays, Episode
from train.exchange.statistics import PictureStatistics, Summary, VectorStatistics
from train.replay.transitions import OBS_PREFIX
from train.runs.folders import write_json
from train.worlds import World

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


class Origin(NamedTuple):
    """meta/mjxsim.json: what the episodes were played in, and so what it takes to draw them again."""

    task: str
    option: list[str]
    scene: str
    source: str  # "expert", "hand", or a run's name
    prompt: str
    cameras: dict[str, dict[str, Any]]  # each one's options
    seconds_per_step: float
    names: dict[str, list[str]]  # of the entries of some arrays of `Episode.steps`
    anchors: dict[str, list[float]]  # where each joint is at the model's default pose
    cameras_and_lights: list[float]
    parts: dict[str, list[str]]  # the names of the model's geoms, materials and so on
    defaults: dict[str, list[Any]]  # the scene's own values of those parts' fields that episodes draw

    @property
    def world(self) -> World:
        return World(self.task, self.option, self.scene, physics="mujoco")  # It takes any scene, and steps nothing.

    def in_world(self, world: World) -> "Origin":
        return self._replace(task=world.task, option=list(world.option), scene=world.scene)

    def digest(self) -> str:
        """Of the entries that describe the model. Users may edit the others."""
        described = (self.names, self.anchors, self.cameras_and_lights, self.parts, self.defaults)
        return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()


class Writer:
    """A new dataset, to which episodes are added.

    Attributes:
        episodes: How many it has.
        successes: How many of them succeeded.
    """

    def __init__(self, folder: Path, origin: Origin) -> None:
        self.episodes = 0
        self.successes = 0
        self._folder = folder
        self._origin = origin.in_world(origin.world.stored_in(folder))
        fps = 1 / origin.seconds_per_step
        self._fps = round(fps) if abs(fps - round(fps)) < 1e-4 else fps
        self._frames = 0
        self._vectors: dict[str, VectorStatistics] = {}
        self._pictures: dict[str, PictureStatistics] = {}
        self._episode_table: pa.Table | None = None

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
        for name, entries in self._origin.names.items():
            if _COLUMNS[name] in features:
                features[_COLUMNS[name]]["names"] = entries
        summaries = {name: VectorStatistics(rows.shape[1]).add(rows).summary() for name, rows in columns.items()}
        videos = _videos(episode)
        for key, pictures in videos.items():
            features[key], summaries[key] = self._write_video(key, pictures)

        _write_table(self._path(_DATA), pa.table({name: _column(rows) for name, rows in columns.items()}))
        memory = {name: array for name, array in episode.steps.items() if name.startswith(MEMORY_PREFIX)}
        if episode.conditions or memory:
            conditions = io.BytesIO()
            np.savez_compressed(conditions, allow_pickle=False, **episode.conditions, **memory)
            write_atomically(self._path(_CONDITIONS), conditions.getvalue())
        table = pa.Table.from_pylist([self._episode_row(episode, list(videos), summaries)])
        if self._episode_table is not None:
            table = pa.concat_tables([self._episode_table, table], promote_options="permissive").combine_chunks()
        _write_table(self._path(_EPISODES), table)
        self._episode_table = table
        for name, rows in columns.items():
            self._vectors.setdefault(name, VectorStatistics(rows.shape[1])).add(rows)
        self._write_metadata(features, self.episodes + 1, self._frames + episode.length)
        self.episodes += 1
        self.successes += bool(episode.info["success"])
        self._frames += episode.length

    def _columns(self, episode: Episode) -> Arrays:
        """Each is (steps, size)."""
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
        columns |= {
            "next.done": steps == steps[-1],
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
            write_json(self._folder / _ORIGIN, {"format": _FORMAT, **origin._asdict(), "digest": origin.digest()})
            _write_table(self._folder / _TASKS, _tasks_table(origin.prompt))
        statistics = self._vectors | self._pictures
        write_json(meta / "stats.json", {name: feature.summary() for name, feature in statistics.items()})
        info = {
            "codebase_version": "v3.0",
            "robot_type": "mjxsim",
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
    """A dataset that a `Writer` wrote.

    Attributes:
        origin: What it was played in.
        episodes: How many it has.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        if not (folder / _ORIGIN).is_file() or not (folder / "meta/info.json").is_file():
            raise UserError(f"{folder} holds no episodes from `mjxsim train record --format lerobot`")
        origin = read_versioned(folder / _ORIGIN, "dataset", _FORMAT, _checked_origin)
        self.origin = origin.in_world(origin.world.found_in(folder))._replace(prompt=_read_prompt(folder / _TASKS))
        try:
            info = json.loads((folder / "meta/info.json").read_bytes())
            self.episodes = int(info["total_episodes"])
            self._needed = [key for key in _COLUMNS.values() if key in info["features"]]
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{folder / 'meta/info.json'}: damaged ({error})") from None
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


def _videos(episode: Episode) -> Arrays:
    """The pictures (steps, height, width, 3) that the actor sees, by their keys in a dataset."""
    videos = {}
    for name, array in episode.steps.items():
        if name.startswith(OBS_PREFIX) and name != "obs/privileged" and is_colour_picture(array[0]):
            key = "observation.images." + plain_name(name.removeprefix(OBS_PREFIX))
            if key in videos:
                raise UserError(f"two of the task's pictures would be {key} in the dataset; rename one")
            videos[key] = array
    return videos


def _checked_origin(stored: dict[str, Any]) -> Origin:
    digest = stored.pop("digest", None)
    stored.setdefault("parts", {})
    stored.setdefault("defaults", {})
    origin = Origin(**stored)
    if digest not in (None, origin.digest()):
        raise ValueError("its description of the model has changed")
    for name, kind in get_type_hints(Origin).items():
        if not isinstance(getattr(origin, name), get_origin(kind) or kind):
            raise ValueError(f'"{name}" is of the wrong type')
    if not origin.seconds_per_step > 0:
        raise ValueError('"seconds_per_step" must be above 0')
    for options in origin.cameras.values():
        inspect.signature(render.Lidar if "rings" in options else render.Renderer).bind_partial(**options)
    return origin


def _place(episode: int) -> dict[str, int]:
    chunk, file = divmod(episode, _FILES_IN_A_CHUNK)
    return {"chunk_index": chunk, "file_index": file}


def _feature(rows: np.ndarray) -> dict[str, Any]:
    return {"dtype": str(rows.dtype), "shape": [rows.shape[1]], "names": None}


def _column(rows: np.ndarray) -> pa.Array:
    """LeRobot stores a vector of one entry as a plain number."""
    flat = pa.array(rows.ravel())
    return flat if rows.shape[1] == 1 else pa.FixedSizeListArray.from_arrays(flat, rows.shape[1])


def _tasks_table(prompt: str) -> pa.Table:
    """LeRobot reads it with pandas, and wants the text as the index."""
    columns = [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
        for name, kind, dtype in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ]
    pandas = {"index_columns": ["task"], "column_indexes": [], "columns": columns}
    return pa.table({"task_index": [0], "task": [prompt]}, metadata={"pandas": json.dumps(pandas)})


def _read_prompt(path: Path) -> str:
    """Users edit it here, where LeRobot reads it."""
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
    file = io.BytesIO()
    pq.write_table(table, file, write_page_checksum=True)
    write_atomically(path, file.getvalue())
