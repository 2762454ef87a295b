"""Streamed SOG: a lod-meta.json, whose tree gives each region's splats at each level as a run in one of many SOGs."""

import collections
import json
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from render.common.devices import usable_cores
from render.formats import sog
from render.formats.common import MALFORMED_JSON, FormatError, check_count, read_file
from render.splats import Splats, concatenate

INDEX = "lod-meta.json"
_FINEST = 0
_FILES_AT_ONCE = 4

Json = dict[str, Any]


def is_streamed(path: Path) -> bool:
    """Tell whether a file is such an index, or a SOG that one names."""
    return (path.suffix.lower() == ".json" and b'"lodLevels"' in read_file(path)) or _index_naming(path) is not None


def read(path: Path, level: int | None, detail_box: np.ndarray | None) -> Splats:
    """Read one level, and the finest in its place inside a box (2, 3).

    Args:
        path: The index, or one of its SOGs, which stands for its whole level.
        level: If None, the finest; or the coarsest, if there is a box.
        detail_box: The lowest and highest corners.
    """
    index_path = _index_naming(path) or path
    try:
        scan = _Streamed(index_path)
        if index_path != path:
            level = scan.level_of(path, level)
        if level is None:
            level = _FINEST if detail_box is None else scan.levels - 1
        return scan.read(level, detail_box)
    except FormatError:
        raise
    except MALFORMED_JSON as error:
        raise FormatError(f"cut off, or not a streamed SOG's index ({type(error).__name__}: {error})") from None


def _index_naming(path: Path) -> Path | None:
    """Find the index that has a SOG's meta.json, or a bundle, among its parts."""
    path = path.absolute()
    for index in (folder / INDEX for folder in path.parents[:2]):
        if index.is_file() and json.dumps(path.relative_to(index.parent).as_posix()).encode() in read_file(index):
            return index
    return None


class _Streamed:
    """Parsed index."""

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        self._index = json.loads(read_file(path))
        if self._index.get("version", 1) != 1:
            raise FormatError(f"streamed SOG version {self._index['version']!r} is not supported; only 1 is")
        self.levels = int(self._index["lodLevels"])
        self._regions = list(_regions(self._index["tree"]))

    def level_of(self, part: Path, asked: int | None) -> int:
        name = part.absolute().relative_to(self._folder).as_posix()
        for level in range(self.levels):
            files = self._runs(self._regions, level).keys()
            if name not in files:
                continue
            if asked not in (None, level):
                raise FormatError(f"it is a part of level {level}, not of {asked}; give {self._folder / INDEX}")
            if len(files) > 1:
                warnings.warn(
                    f"{part} is one of the {len(files)} parts of level {level}; all of them are read", stacklevel=4
                )
            return level
        raise FormatError(f"it is in no level of its scan; give {self._folder / INDEX}")

    def read(self, level: int, detail_box: np.ndarray | None) -> Splats:
        if not 0 <= level < self.levels:
            raise FormatError(f"its levels are 0, the finest, to {self.levels - 1}, not {level}")
        if detail_box is None or level == _FINEST:
            parts = list(self._parts(self._regions, level))
        else:
            touched = [region for region in self._regions if _overlap(region, detail_box)]
            parts = [part[_is_inside(part, detail_box)] for part in self._parts(touched, _FINEST)]
            if not sum(map(len, parts)):
                raise FormatError("no splat lies in the detail box, which is in the coordinates of the scan's file")
            parts += [part[~_is_inside(part, detail_box)] for part in self._parts(self._regions, level)]
        if self._index.get("environment"):  # the far surroundings, which have no levels
            parts.append(self._read_file(self._index["environment"]))
        if not parts:
            raise FormatError(f"its level {level} holds no splats")
        return concatenate(parts)

    def _runs(self, regions: list[Json], level: int) -> dict[str, list[range]]:
        """Find the rows of each file that hold these regions at a level."""
        by_file = collections.defaultdict(list)
        runs = filter(None, (region["lods"].get(str(level)) for region in regions))
        for run in sorted(runs, key=lambda run: (run["file"], run["offset"])):
            by_file[self._index["filenames"][run["file"]]].append(range(run["offset"], run["offset"] + run["count"]))
        return by_file

    def _parts(self, regions: list[Json], level: int) -> Iterator[Splats]:
        by_file = self._runs(regions, level)
        check_count(sum(len(run) for runs in by_file.values() for run in runs))
        with ThreadPoolExecutor(min(usable_cores(), _FILES_AT_ONCE)) as threads:
            for (name, runs), splats in zip(by_file.items(), threads.map(self._read_file, by_file), strict=True):
                if any(run.start < 0 or run.stop > len(splats) for run in runs):
                    raise FormatError(f"it names splats that {name} lacks; that holds {len(splats):,}")
                yield from (splats[run.start : run.stop] for run in runs)

    def _read_file(self, name: str) -> Splats:
        path = self._folder / name
        if Path(name).is_absolute() or ".." in Path(name).parts or not path.is_file():
            raise FormatError(f"it names {name!r}, which is not in its folder; give a level's own folder instead")
        try:
            return sog.read_bundle(path) if path.suffix == ".sog" else sog.read_folder(path)
        except FormatError as error:
            raise FormatError(f"{name}: {error}") from None


def _regions(tree: Json) -> Iterator[Json]:
    nodes = [tree]
    while nodes:
        node = nodes.pop()
        nodes += node.get("children", [])
        if "lods" in node:
            yield node


def _overlap(region: Json, box: np.ndarray) -> bool:
    return bool((box[0] <= region["bound"]["max"]).all() and (box[1] >= region["bound"]["min"]).all())


def _is_inside(splats: Splats, box: np.ndarray) -> np.ndarray:
    return ((splats.means >= box[0]) & (splats.means <= box[1])).all(1)
