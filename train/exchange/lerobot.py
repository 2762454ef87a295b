"""LeRobot's dataset format, v3. It needs the `lerobot` extra, which is pyarrow.

Each episode has files of its own, and meta/info.json is written after them. So the dataset is whole at every moment.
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
from render.support.errors import UserError
from render.support.files import read_versioned, write_atomically
from render.support.names import plain_name
from render.support.video import write_video
from train.exchange.episodes import STATE_FIELDS, Arrays, Episode
from train.exchange.painter import Painter
from train.exchange.statistics import PictureStatistics, Summary, VectorStatistics
from train.runs.folders import write_json

_FORMAT = 2  # of meta/mjxsim.json and the episodes' conditions. Format 1 has no parts or defaults.
_ORIGIN = "meta/mjxsim.json"
_TASKS = "meta/tasks.parquet"
_FILES_IN_A_CHUNK = 1000
_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA = f"data/{_FILE}.parquet"
_VIDEO = f"videos/{{video_key}}/{_FILE}.mp4"
_EPISODES = f"meta/episodes/{_FILE}.parquet"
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

    def digest(self) -> str:
        """Of the entries that describe the model. Users may edit the others."""
        described = (self.names, self.anchors, self.cameras_and_lights, self.parts, self.defaults)
        return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()


class Writer:
    """A new dataset, to which episodes are added.

    Attributes:
        episodes: How many it has.
    """

    def __init__(self, folder: Path, origin: Origin) -> None:
        self.episodes = 0
        self._folder = folder
        self._origin = origin
        fps = 1 / origin.seconds_per_step
        self._fps = round(fps) if abs(fps - round(fps)) < 1e-4 else fps
        self._frames = 0
        self._vectors: dict[str, VectorStatistics] = {}
        self._pictures: dict[str, PictureStatistics] = {}

    def add(self, episode: Episode, painter: Painter, shown: Episode) -> None:
        """Write an episode, with pictures of `shown`, which is the same episode as the painter's scene has it."""
        try:
            self._add(episode, painter, shown)
        except BaseException:
            if self.episodes == 0:  # There is no dataset yet, and its beginnings would stop a second try.
                for part in ("data", "meta", "videos"):
                    shutil.rmtree(self._folder / part, ignore_errors=True)
            raise

    def what_is_left(self) -> str:
        """For a command that stops early."""
        if self.episodes == 0:
            return ""
        return f"The {self.episodes} finished episodes are a whole dataset, in {self._folder}"

    def _add(self, episode: Episode, painter: Painter, shown: Episode) -> None:
        columns = self._columns(episode)
        features = {name: _feature(column) for name, column in columns.items()}
        for name, entries in self._origin.names.items():
            if _COLUMNS[name] in features:
                features[_COLUMNS[name]]["names"] = entries
        summaries = {name: VectorStatistics(rows.shape[1]).add(rows).summary() for name, rows in columns.items()}
        painter.begin(shown.conditions)
        videos = {f"observation.images.{plain_name(camera)}": camera for camera in painter.renderers}
        if len(videos) < len(painter.renderers):
            raise UserError(f"of the cameras {', '.join(painter.renderers)}, two would have one name in the dataset")
        for key, camera in videos.items():
            features[key], summaries[key] = self._write_video(key, painter, shown, camera)

        _write_table(self._path(_DATA), pa.table({name: _column(rows) for name, rows in columns.items()}))
        if episode.conditions:
            conditions = io.BytesIO()
            np.savez(conditions, allow_pickle=False, **episode.conditions)
            write_atomically(self._path(_CONDITIONS), conditions.getvalue())
        _write_table(self._path(_EPISODES), pa.Table.from_pylist([self._episode_row(episode, list(videos), summaries)]))
        for name, rows in columns.items():
            self._vectors.setdefault(name, VectorStatistics(rows.shape[1])).add(rows)
        self._write_metadata(features, self.episodes + 1, self._frames + episode.length)
        self.episodes += 1
        self._frames += episode.length

    def _columns(self, episode: Episode) -> Arrays:
        """Each is (steps, size)."""
        steps = np.arange(episode.length)
        columns = {}
        for name, array in episode.steps.items():
            key = _COLUMNS.get(name) or "observation." + plain_name(name.removeprefix("obs/"))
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

    def _write_video(self, key: str, painter: Painter, episode: Episode, camera: str) -> tuple[dict[str, Any], Summary]:
        statistics = PictureStatistics()
        width = painter.renderers[camera].width
        height = painter.renderers[camera].height
        pixel_format = "yuv444p" if width % 2 or height % 2 else "yuv420p"
        # Training reads single frames, which is quick only near a key frame.
        codec = ["-c:v", "libx264", "-pix_fmt", pixel_format, "-g", "2", "-crf", "16", "-preset", "veryfast"]
        pictures = map(statistics.add, painter.pictures(episode.steps, camera))
        write_video(self._path(_VIDEO, video_key=key), pictures, self._fps, codec)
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
        for kind in ("data", "meta/episodes", *(f"videos/{key}" for key in videos)):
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
        self.origin = origin._replace(prompt=_read_prompt(folder / _TASKS))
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
        return Episode(number, steps, conditions, {"success": float(steps["success"][-1, 0])})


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
