"""`python -m bench.docs PAGE...` fills the docs' tables from the results that are kept beside them.

A table lies between `<!-- NAME SECTION -->` and `<!-- end -->`, and comes from results/NAME.json.
"""

import re
import sys
from pathlib import Path

from bench import report, tables


def filled(page: Path) -> str:
    def fill(match: re.Match[str]) -> str:
        table = tables.table(match[2], report.load(page.parent / "results" / f"{match[1]}.json")[match[2]])
        lines = [table.headings, ["---"] * len(table.headings), *table.cells]
        body = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
        return f"<!-- {match[1]} {match[2]} -->\n{table.title}:\n\n{body}<!-- end -->"

    return re.sub(r"<!-- (\S+) (\S+) -->\n.*?<!-- end -->", fill, page.read_text(encoding="utf-8"), flags=re.DOTALL)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        path.write_text(filled(path), encoding="utf-8")
