"""Table of `--compare`: how each row has changed since an earlier run."""

import collections
import json
from typing import NamedTuple

import numpy as np

from bench import report
from bench.measure import Row, is_timing
from bench.report import tables

THRESHOLD = 0.05  # a speed has changed when it moves by more than this share plus the spread of both runs
_HEADINGS = ["row", "ops/s before", "ops/s now", "change", "spread", "verdict"]


class _Line(NamedTuple):
    """Cells of one line, in the order of the headings."""

    name: str
    before: str = ""
    now: str = ""
    change: str = ""
    spread: str = ""
    verdict: str = ""


def table(old: report.Results, new: report.Results) -> tables.Table:
    """Return a line for each timing of each new row. Rows are matched by their section and config."""
    old_rows = _by_section_and_config(old)
    new_rows = _by_section_and_config(new)
    lines = []
    for (section, config), row in new_rows.items():
        name = f"{section}: {tables.settings(row['config'])}"
        lines += _compare_rows(name, old_rows.get((section, config)), row)

    verdicts = collections.Counter(line.verdict for line in lines)
    title = (
        f"Against {old.get('commit') or 'the earlier run'}: "
        f"{verdicts['faster']} faster and {verdicts['slower']} slower by over {THRESHOLD:.0%}, "
        f"{verdicts['changed']} changed status, {len(old_rows.keys() - new_rows.keys())} not run this time"
    )
    for fact in ("hardware", "scene"):
        if old.get(fact) != new.get(fact):
            title += f"; the {fact} differs"
    return tables.Table("compare", title, _HEADINGS, [list(line) for line in lines])


def _by_section_and_config(results: report.Results) -> dict[tuple[str, str], Row]:
    return {(section, json.dumps(row["config"], sort_keys=True)): row for section, row in report.rows(results)}


def _compare_rows(name: str, old: Row | None, new: Row) -> list[_Line]:
    if old is None:
        return [_Line(name, verdict="new")]
    timed_in_both = [key for key in new if is_timing(new[key]) and is_timing(old.get(key))]
    lines = []
    if old["status"] != new["status"]:
        lines.append(_Line(name, before=old["status"], now=new["status"], verdict="changed"))
    elif not timed_in_both:
        lines.append(_Line(name, before=old["status"], now=new["status"]))
    for key in timed_in_both:
        lines.append(_compare_speeds(f"{name}: {key}", old[key]["samples_ms"], new[key]["samples_ms"]))
    return lines


def _compare_speeds(name: str, old_ms: list[float], new_ms: list[float]) -> _Line:
    old_rate = 1e3 / float(np.median(old_ms))
    new_rate = 1e3 / float(np.median(new_ms))
    change = new_rate / old_rate - 1
    spread = _spread(old_ms) + _spread(new_ms)
    verdict = ""
    if abs(change) > THRESHOLD + spread:
        verdict = "faster" if change > 0 else "slower"
    return _Line(name, tables.text(old_rate), tables.text(new_rate), f"{change:+.1%}", f"{spread:.1%}", verdict)


def _spread(samples: list[float]) -> float:
    """Return half the interquartile range, as a share of the median."""
    low, median, high = np.percentile(samples, [25, 50, 75])
    return float((high - low) / 2 / median)
