"""Jobs that go wrong, and what is made of the rows."""

import importlib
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
from bench.measure import peer, timing
from bench.suites import ppo_step
from bench.workload import Workload, picture_config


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


def test_an_engines_gate_qualifies_only_its_own_speeds():
    config, results = picture_config("gpu", 128, 128), {}
    speeds = [{"config": config | engine, "status": "pass"} for engine in ({}, {"physics": "warp"})]
    report.add(results, "visual", [{"config": config, "status": "pass"}])
    gates = [{"config": {"physics": "mjx"}, "status": "pass"}, {"config": {"physics": "warp"}, "status": "fail"}]
    report.add(results, "physics", gates)
    report.add(results, "throughput", speeds)
    assert [speed["qualified"] for speed in speeds] == [True, False]


def test_with_no_card_gpu_runs_a_cards_jobs_tiny_and_reports_no_speed(gpu, monkeypatch, tmp_path, capsys):
    on_card, tiny = (catalogue.chosen(["gpu"], [], there) for there in (True, False))
    assert {job.module for job in on_card} - {job.module for job in tiny} == {"warm_up"}
    assert all(job.options.get("worlds", 2) == 2 and job.options.get("width", 64) == 64 for job in tiny)

    def in_this_process(job, scene, pictures):
        quick = job.module in ("kernels", "frames") or (job.module, job.options.get("physics")) == (
            "throughput",
            "mujoco",
        )
        suite = importlib.import_module(f"bench.suites.{job.module}")
        return list(suite.run(Workload(scene, pictures), **job.options)) if quick else []

    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    monkeypatch.setattr(jobs, "execute", in_this_process)
    monkeypatch.setattr("bench.references.warp.peer", lambda _: peer("an_absent_peer"))
    monkeypatch.setattr("bench.references.gsplat.peer", lambda _: peer("an_absent_peer"))
    assert main(["gpu", "--scene", "tabletop", "--json", str(tmp_path / "out.json")]) == 0
    results, said = report.load(tmp_path / "out.json"), capsys.readouterr().out
    assert [results[name][0]["config"]["backend"] for name in ("throughput", "frames")] == ["gpu", "gpu"]
    assert results["throughput"][0]["subset_reset_untouched_exact"] and "reports no speed" in said
    assert not re.search(r'_ms"|_fps|per_s|_mib|speedup', json.dumps(results)) and "frames/s" not in said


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
        (["--compare", other], "not of a bench result"),
        (["--compare", old, "--json", old], "choose another name"),
    ):
        with pytest.raises(ValueError, match=words):
            main(list(map(str, arguments)))


def test_every_speed_has_a_gate_with_its_settings():
    defaults = dict(width=128, height=128, mode="hybrid", lod=True, shadows=True)
    for name in ("default", "throughput", "gpu", "peer", "sizes"):
        chosen = catalogue.chosen([name], [])
        gated = [{k: job.options.get(k, v) for k, v in defaults.items()} for job in chosen if job.module == "visual"]
        speeds = [job.options for job in chosen if job.module in ("throughput", "peer", "frames")]
        assert speeds and all({k: options.get(k, v) for k, v in defaults.items()} in gated for options in speeds)


@pytest.mark.parametrize("name", ["performance.md", "scaling.md"])
def test_the_docs_hold_the_saved_results(name):
    path = Path(__file__).parents[2] / "docs" / name
    assert "<!-- end -->" in path.read_text() and docs.filled(path) == path.read_text()
