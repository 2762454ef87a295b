"""The saved results, and what is made of them: qualified speeds, tables, comparisons, the page and the docs."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from bench import report
from bench.measure import timing
from bench.report import comparison, page, tables
from bench.workload import picture_config


def test_a_speed_is_qualified_only_by_both_gates_with_its_settings():
    config = picture_config("cpu", 128, 128)
    results = {}
    speeds = [{"config": config | change, "status": "pass"} for change in ({}, {"lod": False}, {"mode": "meshes"})]
    report.add(results, "throughput", speeds)
    report.add(results, "visual", [{"config": config, "status": "pass"}])
    assert not any(speed["qualified"] for speed in speeds)
    report.add(results, "physics", [{"status": "pass"}])
    assert [speed["qualified"] for speed in speeds] == [True, False, False]
    report.add(results, "physics", [{"status": "skipped"}])
    assert not speeds[0]["qualified"]


def test_an_engines_gate_qualifies_only_its_own_speeds():
    config = picture_config("gpu", 128, 128)
    results = {}
    speeds = [{"config": config | engine, "status": "pass"} for engine in ({}, {"physics": "warp"})]
    report.add(results, "visual", [{"config": config, "status": "pass"}])
    gates = [{"config": {"physics": "mjx"}, "status": "pass"}, {"config": {"physics": "warp"}, "status": "fail"}]
    report.add(results, "physics", gates)
    report.add(results, "throughput", speeds)
    assert [speed["qualified"] for speed in speeds] == [True, False]


def test_compare_counts_only_changes_beyond_the_spread():
    def results(*scales, noise=0.0):
        samples = 1 + noise * np.linspace(-1, 1, 9)
        rows = [{"config": {"n": n}, "status": "pass", "step": timing(x * samples)} for n, x in enumerate(scales)]
        return {"throughput": rows}

    steady = comparison.table(results(1, 1, 1, 1), results(1.04, 1.1, 0.9))
    assert [cells[-1] for cells in steady.cells] == ["", "slower", "faster"]
    assert "1 faster and 1 slower" in steady.title and "1 not run" in steady.title
    assert [cells[-1] for cells in comparison.table(results(1, 1), results(1.1, 2, noise=0.3)).cells] == ["", "slower"]


def test_the_page_keeps_text_as_text(tmp_path):
    results = report.start("<script>alert(1)</script>.xml")
    report.add(results, "throughput", [{"config": {"<b>": "<i>"}, "status": "error", "reason": "<img src=x>"}])
    text = page.html(results, tmp_path)
    assert not re.search("<script|<i>|<img src=x", text) and "&lt;img src=x&gt;" in text


def test_compare_names_new_rows_and_changes_of_status():
    old = {"detail": [{"config": {"n": n}, "status": "pass"} for n in (0, 1)]}
    new = {"detail": [{"config": {"n": n}, "status": status} for n, status in enumerate(["pass", "fail", "pass"])]}
    table = comparison.table(old, new)
    assert [cells[-1] for cells in table.cells] == ["", "changed", "new"]
    assert "1 changed status" in table.title


def test_a_table_puts_shared_settings_in_its_title_and_leaves_empty_columns_out():
    rows = [
        {"config": {"worlds": worlds, "lod": True}, "status": "measured", "render": timing([0.5], worlds)}
        for worlds in (1, 1000)
    ]
    table = tables.table("throughput", rows)
    assert table.title == "Throughput (lod yes)"
    assert table.headings == ["worlds", "frames/s"]
    assert table.cells == [["1", "2"], ["1000", "2,000"]]


def test_the_page_plots_speeds(tmp_path):
    results = report.start("tabletop")
    row = {"config": {"worlds": 1}, "status": "pass", "render": timing([0.5]), "step": timing([1.0])}
    report.add(results, "throughput", [row])
    assert page.html(results, tmp_path).count('<img alt="Throughput" src="data:image/png') == 1


def test_a_row_without_a_status_is_refused(tmp_path):
    path = tmp_path / "results.json"
    path.write_text(json.dumps({"format": report.FORMAT, "detail": [{"config": {}}]}))
    with pytest.raises(ValueError, match="missing required field `status`"):
        report.load(path)


@pytest.mark.skipif(not (Path(__file__).parents[2] / ".git").exists(), reason="this is not a checkout")
def test_results_name_the_checkouts_commit():
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=Path(__file__).parent, text=True)
    assert head.startswith(report._commit().removesuffix("-dirty"))
