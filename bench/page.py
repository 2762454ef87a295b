"""The report: one HTML file that holds its own plots and pictures."""

import base64
from html import escape
from pathlib import Path

from bench import plots, report, tables

_STYLE = """body { font: 15px system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em; color: #222 }
h2 { font-size: 1.15em; margin-top: 2em } img { max-width: 100% } .wide { overflow-x: auto; margin-bottom: 1em }
table { border-collapse: collapse } th, td { padding: .2em .7em; text-align: left; border-bottom: 1px solid #ddd }
figure { display: inline-block; vertical-align: top; margin: .5em 1em .5em 0 } figure img { width: 28em }
figcaption { font-size: .85em; color: #555 } .pass { color: #17692f } .bad { color: #b3261e; font-weight: bold }"""
_PUBLISHED = tables.Table(
    "published",
    "For context only: GSim's published figures, on an RTX A6000",
    ["resolution", "worlds", "frames/s", "steps/s", "MiB"],
    [
        ["128x128", "16,384", "3,847", "3,613", "27,950"],
        ["320x200", "4,096", "1,946", "1,867", "15,604"],
        ["256x256", "1,024", "1,457", "1,357", "5,890"],
    ],
)


def _table(table: tables.Table) -> str:
    def cell(text: str) -> str:
        kind = "bad" if text in report.FAILED else "pass" if text == "pass" else "plain"
        return f'<td class="{kind}">{escape(text)}</td>'

    head = "".join(f"<th>{escape(heading)}</th>" for heading in table.headings)
    body = "".join(f"<tr>{''.join(map(cell, cells))}</tr>" for cells in table.cells)
    return f'<h2>{escape(table.title)}</h2><div class="wide"><table><tr>{head}</tr>{body}</table></div>'


def _image(png: bytes, about: str) -> str:
    return f'<img alt="{escape(about)}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def html(results: report.Results, pictures: Path) -> str:
    facts = {name: results[name] for name in ("scene", "date", "commit")} | results["hardware"] | results["versions"]
    about = escape(", ".join(f"{name} {value}" for name, value in facts.items() if value is not None))
    synthetic = "<p>The built-in scene is synthetic.</p>" * (results["scene"] == "tabletop")
    parts = [f"<h1>mjxsim bench</h1><p><b>{report.tally(results)}</b></p><p>{about}</p>{synthetic}"]
    for table in tables.of(results):
        parts.append(_table(table))
        if plot := plots.png(table.section, results[table.section]):
            parts.append(f"<div>{_image(plot, table.title)}</div>")
        for name in (name for row in results[table.section] for name in row.get("pictures", [])):
            caption = f"<figcaption>{escape(Path(name).stem)}<br>reference | ours | difference x 4</figcaption>"
            parts.append(f"<figure>{_image((pictures / name).read_bytes(), name)}{caption}</figure>")
    parts += [_table(_PUBLISHED)] * ("throughput" in results)
    head = f'<meta charset="utf-8"><title>mjxsim bench</title><style>{_STYLE}</style>'
    return f'<!doctype html><html lang="en"><head>{head}</head><body>{"".join(parts)}</body></html>'
