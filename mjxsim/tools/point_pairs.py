"""Reading pairs of points from a table, as people and spreadsheets save one."""

import csv
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mjxsim.tools.text import decode
from render.common.errors import UserError

_LIMIT_MIB = 4
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx, .ods and .xls files begin
_DELIMITERS = ";\t| ,"  # commas come last, because beside any other delimiter they are decimal marks
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_AXIS = re.compile(r"(?i:(?<![a-z])[xyz](?![a-z]))|[a-z][XYZ]")  # as in "scan x" or "scanX"
_METRES_PER_UNIT = {
    "m|met(er|re)s?": 1.0,
    "mm|millimet(er|re)s?": 1e-3,
    "cm|centimet(er|re)s?": 1e-2,
    "inch(es)?": 0.0254,
    "ft|feet|foot": 0.3048,
}
_SCAN_WORDS = {"scan", "splat", "source", "src", "from"}
_WORLD_WORDS = {"world", "scene", "target", "dst", "to", "robot", "real"}
_SUMMARIES = ("total", "totals", "sum", "mean", "average")
_LAYOUT = "scan_x, scan_y, scan_z, world_x, world_y, world_z"


class Pairs(NamedTuple):
    labels: list[str]
    scan: np.ndarray  # (N, 3), in the units of the scan's file
    world: np.ndarray  # (N, 3), in metres


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_pairs(path: Path) -> Pairs:
    try:
        if not path.is_file() or path.stat().st_size > _LIMIT_MIB << 20:
            raise UserError(f"no such file, or over {_LIMIT_MIB} MiB")
        return _parse(_text(path.read_bytes()))
    except (UserError, csv.Error) as error:
        raise UserError(f"{path}: {error}") from None


def _text(data: bytes) -> str:
    if data.startswith(_WORKBOOKS):
        raise UserError("a workbook, not text; save the sheet as CSV")
    return unicodedata.normalize("NFKC", decode(data)).replace("\N{MINUS SIGN}", "-").rstrip("\x1a")


def _parse(text: str) -> Pairs:
    rows = max((_split(text, delimiter) for delimiter in _DELIMITERS), key=_count_full_rows)
    if not _count_full_rows(rows):
        raise UserError(f"no row holds six numbers; each needs {_LAYOUT}")
    body_starts = next(index for index, row in enumerate(rows) if _count_numbers(row.cells) >= 3)
    headers = [row.cells for row in rows[:body_starts]]
    body = [row for row in rows[body_starts:] if row.cells not in headers]  # a header may repeat

    words = _header_words(headers, width=max(len(row.cells) for row in body))
    columns = _named_columns(words) or _columns_in_order(words, body)
    metres_per_unit = _world_unit([words[column] for column in columns[3:]])
    width = max([*map(len, headers), max(columns) + 1])
    table = np.array([_coordinates(row, columns, width) for row in body])
    if not np.isfinite(table).all():
        raise UserError("a number is too large")
    return Pairs([_label(row, columns) for row in body], table[:, :3], table[:, 3:] * metres_per_unit)


def _split(text: str, delimiter: str) -> list[Row]:
    """Return the rows that are neither empty nor comments."""
    reader = csv.reader(text.splitlines(keepends=True), delimiter=delimiter, skipinitialspace=True)
    rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [row for row in rows if any(row.cells) and not _is_comment(row.cells)]


def _is_comment(cells: list[str]) -> bool:
    """Tell a comment from a header, which NumPy starts with #, as does a sheet whose first column counts the rows."""
    is_header = len([cell for cell in cells if _AXIS.search(cell)]) >= 6
    return cells[0].startswith("#") and not is_header


def _count_numbers(cells: list[str]) -> int:
    return len([cell for cell in cells if _NUMBER.fullmatch(cell)])


def _count_full_rows(rows: list[Row]) -> int:
    return len([row for row in rows if _count_numbers(row.cells) >= 6])


def _label(row: Row, columns: list[int]) -> str:
    others = (cell for column, cell in enumerate(row.cells) if cell and column not in columns)
    return next(others, f"line {row.line}")


def _coordinates(row: Row, columns: list[int], width: int) -> list[float]:
    label = _label(row, columns)
    if label.lower().rstrip(":") in _SUMMARIES:
        raise UserError(f"line {row.line} is a {label!r} row, not a pair of points; remove it")
    cells = [row.cell(column) for column in columns]
    for cell in cells:
        if not _NUMBER.fullmatch(cell):
            raise UserError(f"line {row.line} has {cell!r} where a number belongs; mend it, or start the line with #")
    if _count_numbers(row.cells[width:]):
        raise UserError(f"line {row.line} has more numbers than the others; write decimals with a point")
    return [float(cell.replace(",", ".")) for cell in cells]


def _header_words(headers: list[list[str]], width: int) -> list[set[str]]:
    """Return the words over each column, in the last two lines before the numbers."""
    words: list[set[str]] = [set() for _ in range(width)]
    for cells in headers[-2:]:
        is_title = len([cell for cell in cells if cell]) < 2
        if is_title:
            continue
        has_merged_cells = cells is not headers[-1]  # each names the columns under it
        heading = ""
        for column in range(width):
            own = cells[column] if column < len(cells) else ""
            if own or not has_merged_cells:
                heading = own
            words[column] |= _words(heading)
    return words


def _words(heading: str) -> set[str]:
    heading = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)  # scanX
    heading = re.sub(r"(?i)^(scan|world)(?=[xyz]\b)", r"\1 ", heading)  # scanx
    heading = re.sub(r"(?i)(?<![a-z])in\W*$", "inch", heading)  # elsewhere "in" is a preposition
    return set(re.findall("[a-z]+", heading.lower()))


def _named_columns(words: list[set[str]]) -> list[int] | None:
    """Find the six columns, if the header names each of them once."""
    columns = []
    for side in (_SCAN_WORDS, _WORLD_WORDS):
        for axis in "xyz":
            matches = [column for column, own in enumerate(words) if own & side and axis in own]
            if len(matches) != 1:
                return None
            columns += matches
    return columns if len(set(columns)) == 6 else None


def _columns_in_order(words: list[set[str]], body: list[Row]) -> list[int]:
    """Find the six columns of numbers, unless the header hints that they are in another order than the usual one."""
    columns = _numeric_columns(body, len(words))
    for place, column in enumerate(columns):
        side, other_side = (_SCAN_WORDS, _WORLD_WORDS) if place < 3 else (_WORLD_WORDS, _SCAN_WORDS)
        axes = words[column] & set("xyz")
        wrong_side = words[column] & other_side and not words[column] & side
        wrong_axis = len(axes) == 1 and axes != {"xyz"[place % 3]}
        if wrong_side or wrong_axis:
            raise UserError(f"the header is not in the usual order; name the columns {_LAYOUT}")
    return columns


def _numeric_columns(body: list[Row], width: int) -> list[int]:
    cells = [[row.cell(column) for row in body] for column in range(width)]
    numeric = [column for column in range(width) if _count_numbers(cells[column]) > len(body) / 2]
    row_numbers = [[str(first + index) for index in range(len(body))] for first in (0, 1)]
    if len(numeric) == 7 and cells[numeric[0]] in row_numbers:
        return numeric[1:]
    if len(numeric) != 6:
        raise UserError(f"it has {len(numeric)} columns of numbers; keep six, or name them {_LAYOUT}")
    return numeric


def _world_unit(headings: list[set[str]]) -> float:
    """Return metres for each unit of the world columns."""
    words = set().union(*headings)
    units = {metres for name, metres in _METRES_PER_UNIT.items() for word in words if re.fullmatch(name, word)}
    if len(units) > 1:
        raise UserError("the world columns name different units; give all three in one")
    return units.pop() if units else 1.0
