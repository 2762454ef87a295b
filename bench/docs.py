"""The docs' tables: `python -m bench.docs PAGE...` fills them from the results that are kept beside the pages.

A table lies between `<!-- NAME SECTION -->` and `<!-- end -->`, and comes from results/NAME.json.
"""

import re
import sys
from pathlib import Path

from bench import report, robots_summary, tables

_MARKED_TABLE = re.compile(r"<!-- (\S+) (\S+) -->\n.*?<!-- end -->", re.DOTALL)


def filled(page: Path) -> str:
    """The page's text, with every marked table made afresh."""

    def fill(match: re.Match[str]) -> str:
        name, section = match.groups()
        results = report.load(page.parent / "results" / f"{name}.json")
        is_summary = section == robots_summary.SECTION
        table = robots_summary.table(results) if is_summary else tables.table(section, results[section])
        return f"<!-- {name} {section} -->\n{_markdown(table, _origin(results))}<!-- end -->"

    return _MARKED_TABLE.sub(fill, page.read_text(encoding="utf-8"))


def _origin(results: report.Results) -> str:
    """The commit and the hardware that the results were taken on."""
    hardware = results["hardware"]
    return f"{results['commit']}, {hardware['cpu'] if hardware['device'] == 'cpu' else hardware['device']}"


def _markdown(table: tables.Table, origin: str) -> str:
    rule = ["---"] * len(table.headings)
    body = "".join(f"| {' | '.join(cells)} |\n" for cells in [table.headings, rule, *table.cells])
    return f"{table.title}. Taken on {origin}:\n\n{body}"


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        path.write_text(filled(path), encoding="utf-8")
