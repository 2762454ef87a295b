"""HTML report: one file that holds its own plots and images."""

import base64
from html import escape
from pathlib import Path

from bench import report
from bench.report import plots, tables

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


def html(results: report.Results, pictures: Path) -> str:
    """Write the report's text. `pictures` is the folder in which the jobs saved their images."""
    parts = [_header(results)]
    for table in tables.from_results(results):
        rows = results[table.section]
        parts.append(_table(table))
        plot = plots.png(table.section, rows)
        if plot:
            parts.append(f"<div>{_image(plot, table.title)}</div>")
        for row in rows:
            parts += [_figure(pictures / name) for name in row.get("pictures", [])]
    if "throughput" in results:
        parts.append(_table(_PUBLISHED))
    head = f'<meta charset="utf-8"><title>mjxsim bench</title><style>{_STYLE}</style>'
    return f'<!doctype html><html lang="en"><head>{head}</head><body>{"".join(parts)}</body></html>'


def _header(results: report.Results) -> str:
    facts = {name: results[name] for name in ("scene", "date", "commit")} | results["hardware"] | results["versions"]
    about = ", ".join(f"{name} {value}" for name, value in facts.items() if value is not None)
    header = f"<h1>mjxsim bench</h1><p><b>{report.tally(results)}</b></p><p>{escape(about)}</p>"
    if results["scene"] == "tabletop":
        header += "<p>The built-in scene is synthetic.</p>"
    return header


def _table(table: tables.Table) -> str:
    head = "".join(f"<th>{escape(heading)}</th>" for heading in table.headings)
    body = "".join(f"<tr>{''.join(map(_cell, cells))}</tr>" for cells in table.cells)
    return f'<h2>{escape(table.title)}</h2><div class="wide"><table><tr>{head}</tr>{body}</table></div>'


def _cell(text: str) -> str:
    if text in report.FAILED:
        style = "bad"
    elif text == "pass":
        style = "pass"
    else:
        style = "plain"
    return f'<td class="{style}">{escape(text)}</td>'


def _figure(file: Path) -> str:
    caption = f"<figcaption>{escape(file.stem)}<br>reference | ours | difference x 4</figcaption>"
    return f"<figure>{_image(file.read_bytes(), file.name)}{caption}</figure>"


def _image(png: bytes, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
