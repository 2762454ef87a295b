"""`--compare`: how each row has changed since an earlier run."""

import json

import numpy as np

from bench import report, tables
from bench.measure import Row

THRESHOLD = 0.05


def _timings(row: Row) -> dict[str, np.ndarray]:
    return {name: np.array(x["samples_ms"]) for name, x in row.items() if isinstance(x, dict) and "samples_ms" in x}


def _spread(samples: np.ndarray) -> float:
    """Half the range of the middle half, as a share of the median."""
    low, middle, high = np.percentile(samples, [25, 50, 75])
    return float((high - low) / 2 / middle)


def table(old: report.Results, new: report.Results) -> tables.Table:
    """A speed has changed when it moved by more than 5% plus the spread of both runs."""
    before, after = (
        {(section, json.dumps(row["config"], sort_keys=True)): row for section, row in report.rows(results)}
        for results in (old, new)
    )
    cells = []
    for key, row in after.items():
        name = f"{key[0]}: {tables.settings(row)}"
        if (earlier := before.get(key)) is None:
            cells.append([name, "", "", "", "", "new"])
            continue
        then, now = _timings(earlier), _timings(row)
        if earlier["status"] != row["status"] or not then.keys() & now.keys():
            cells.append(
                [name, earlier["status"], row["status"], "", "", "changed" * (earlier["status"] != row["status"])]
            )
        for what in filter(then.__contains__, now):
            rates = [1e3 / float(np.median(samples[what])) for samples in (then, now)]
            change, spread = rates[1] / rates[0] - 1, _spread(then[what]) + _spread(now[what])
            verdict = ("faster" if change > 0 else "slower") * (abs(change) > THRESHOLD + spread)
            cells.append([f"{name}: {what}", *map(tables.text, rates), f"{change:+.1%}", f"{spread:.1%}", verdict])
    faster, slower, changed = (sum(line[-1] == word for line in cells) for word in ("faster", "slower", "changed"))
    title = f"Against {old.get('commit') or 'the earlier run'}: {faster} faster and {slower} slower by over 5%"
    title += f", {changed} changed status, {len(before.keys() - after.keys())} not run this time"
    title += "".join(f"; the {what} differs" for what in ("hardware", "scene") if old.get(what) != new.get(what))
    return tables.Table("compare", title, ["row", "ops/s before", "ops/s now", "change", "spread", "verdict"], cells)
