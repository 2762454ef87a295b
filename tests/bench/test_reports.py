"""Jobs that go wrong, and what is made of the rows."""

import json
import re
from pathlib import Path

import jax
import numpy as np
import pytest
import slider
from commands import succeeds

from bench import catalogue, compare, docs, jobs, page, report
from bench.command import main
from bench.measure import timing
from bench.suites import ppo_step
from bench.workload import picture_config


def test_a_speed_is_qualified_only_by_both_gates_with_its_settings():
    config, results = picture_config("cpu", 128, 128), {}
    speeds = [{"config": config | change, "status": "pass"} for change in ({}, {"lod": False}, {"mode": "meshes"})]
    report.add(results, "throughput", speeds)
    report.add(results, "visual", [{"config": config, "status": "pass"}])
    assert not any(speed["qualified"] for speed in speeds)
    report.add(results, "physics", [{"status": "pass"}])
    assert [speed["qualified"] for speed in speeds] == [True, False, False]
    report.add(results, "physics", [{"status": "skipped"}])
    assert not speeds[0]["qualified"]


def test_a_crash_a_time_out_and_too_many_worlds_are_rows_with_reasons():
    (crash,) = jobs.execute(jobs.Job("throughput", {"worlds": -1}), "cartpole", None)
    (slow,) = jobs.execute(jobs.Job("throughput"), "cartpole", None, limit=0.2)
    (huge,) = jobs.execute(jobs.Job("throughput", {"worlds": 10**9}), "cartpole", None)
    assert [row["status"] for row in (crash, slow, huge)] == ["error", "timeout", "too_big"]
    assert "worlds must be" in crash["reason"] and "0.2 s" in slow["reason"] and "GiB" in huge["reason"]


def test_an_absent_peer_is_skipped(monkeypatch):
    monkeypatch.setattr(ppo_step.importlib.util, "find_spec", lambda _: None)
    with pytest.raises(ppo_step.Unavailable, match="tinygrad is not installed"):
        next(ppo_step.run(None, "tinygrad"))


def test_compare_counts_only_changes_beyond_the_spread():
    def results(*scales, noise=0.0):
        samples = 1 + noise * np.linspace(-1, 1, 9)
        rows = [{"config": {"n": n}, "status": "pass", "step": timing(x * samples)} for n, x in enumerate(scales)]
        return {"throughput": rows}

    steady = compare.table(results(1, 1, 1, 1), results(1.04, 1.1, 0.9))
    assert [cells[-1] for cells in steady.cells] == ["", "slower", "faster"]
    assert "1 faster and 1 slower" in steady.title and "1 not run" in steady.title
    assert [cells[-1] for cells in compare.table(results(1, 1), results(1.1, 2, noise=0.3)).cells] == ["", "slower"]


def test_the_page_keeps_text_as_text(tmp_path):
    results = report.start("<script>alert(1)</script>.xml")
    report.add(results, "throughput", [{"config": {"<b>": "<i>"}, "status": "error", "reason": "<img src=x>"}])
    text = page.html(results, tmp_path)
    assert not re.search("<script|<i>|<img src=x", text) and "&lt;img src=x&gt;" in text


def test_the_command_saves_figures_and_a_report(tmp_path, cpu):
    (tmp_path / "old.json").write_text(json.dumps(report.start("tabletop")))
    said = succeeds("bench", "detail", "--json", tmp_path / "out.json", "--compare", tmp_path / "old.json")
    results, text = report.load(tmp_path / "out.json"), (tmp_path / "out.html").read_text()
    assert "1 pass" in said and "0 faster" in said
    assert len(results["detail"][0]["psnr_db"]) == 16 and results["versions"]["jax"] == jax.__version__
    assert re.findall(r'(?:src|href)="(.{5})', text) == ["data:"]


def test_mistakes_are_named_before_anything_runs(tmp_path):
    (old := tmp_path / "old.json").write_text(json.dumps(report.start("tabletop")))
    (other := tmp_path / "scene.xml").write_text(slider.XML)
    for arguments, words in (
        (["fast"], "unknown suite 'fast'"),
        (["gpu"], "JAX sees no GPU"),
        (["--compare", other], "not of a bench result"),
        (["--compare", old, "--json", old], "choose another name"),
    ):
        with pytest.raises(ValueError, match=words):
            main(list(map(str, arguments)))


def test_every_speed_has_a_gate_with_its_settings():
    defaults = dict(width=128, height=128, mode="hybrid", lod=True, shadows=True)
    for name in ("default", "throughput", "gpu", "peer", "sizes"):
        chosen = catalogue.chosen([name], [])
        gated = [defaults | job.options for job in chosen if job.module == "visual"]
        speeds = [job.options for job in chosen if job.module in ("throughput", "peer")]
        assert speeds and all({k: options.get(k, v) for k, v in defaults.items()} in gated for options in speeds)


@pytest.mark.parametrize("name", ["performance.md", "scaling.md"])
def test_the_docs_hold_the_saved_results(name):
    path = Path(__file__).parents[2] / "docs" / name
    assert "<!-- end -->" in path.read_text() and docs.filled(path) == path.read_text()
