"""`mjxsim bench`, from its flags to its files."""

import importlib
import json
import re
from pathlib import Path

import jax
import pytest
import slider
from commands import cli, succeeds

from bench import catalogue, jobs, report
from bench.measure import import_peer
from bench.workload import Workload


@pytest.mark.long
def test_the_command_saves_figures_and_a_report(tmp_path, cpu):
    (tmp_path / "old.json").write_text(json.dumps(report.start("tabletop")))
    said = succeeds("bench", "detail", "--json", tmp_path / "out.json", "--compare", tmp_path / "old.json")
    results = report.load(tmp_path / "out.json")
    text = (tmp_path / "out.html").read_text()
    assert "4 pass" in said and "0 faster" in said
    assert len(results["detail"][0]["psnr_db"]) == 16 and results["versions"]["jax"] == jax.__version__
    assert re.findall(r'(?:src|href)="(.{5})', text) == 4 * ["data:"]


@pytest.mark.parametrize(("failing", "status"), [(None, 0), ("visual", 1), ("on_policy", 1)])
def test_a_full_run_exits_1_only_if_a_gate_fails(tmp_path, monkeypatch, failing, status):
    """Each job gives a row that it really gave once."""
    folder = Path(__file__).parents[2] / "docs/results"
    saved = report.load(folder / "kitchen.json") | report.load(folder / "tabletop.json")

    def execute(job, *_, **__):
        row = saved[report.section_of(job.module)][0] | {"pictures": []}
        return [row | {"status": "fail"} if job.module == failing else row]

    monkeypatch.setattr(jobs, "execute", execute)
    assert cli("bench", "--full", "--scene", "cartpole", "--json", tmp_path / "out.json") == status
    assert report.load(tmp_path / "out.json").keys() == saved.keys()


def test_mistakes_are_named_before_anything_runs(tmp_path):
    old = tmp_path / "old.json"
    old.write_text(json.dumps(report.start("tabletop")))
    other = tmp_path / "scene.xml"
    other.write_text(slider.XML)
    for arguments, words in (
        (["fast"], "unknown suite 'fast'"),
        (["--compare", other], "not of a bench result"),
        (["--compare", old, "--json", old], "choose another name"),
    ):
        with pytest.raises(ValueError, match=words):
            cli("bench", *arguments)


@pytest.mark.long
def test_the_sweep_of_robots_judges_each_scene(cpu, opengl, tmp_path):
    opengl(slider.scene().model, 8, 8)
    folder = tmp_path / "menagerie"
    can = '<body pos="0 0 0.2"><freejoint/><geom type="cylinder" size="0.1 0.1" euler="30 0 0"/></body>'
    broken = '<mujoco><asset><mesh file="gone.stl"/></asset></mujoco>'
    whole = f'<mujoco><worldbody><light pos="0 0 2"/><geom type="plane" size="1 1 1"/>{can}</worldbody></mujoco>'
    spring = '<body pos="1 0 1"><joint type="slide" stiffness="1e7" springref="1"/><geom size="0.1"/></body>'
    unstable = whole.replace(can, can + spring)
    for robot, text in (("broken", broken), ("can", whole), ("unstable", unstable)):
        (folder / robot).mkdir(parents=True)
        (folder / robot / "scene.xml").write_text(text)

    with pytest.raises(ValueError, match="go together"):
        cli("bench", "robots")
    cli(
        "bench", "robots", "--menagerie", str(folder), "--json", str(tmp_path / "out.json")
    )  # Its status depends on times.
    results = report.load(tmp_path / "out.json")
    skipped, measured, blown_up = results["robots"]
    assert (measured["blow_ups"], blown_up["blow_ups"], blown_up["error"]) == (0, 8, 0)
    assert skipped["status"] == "skipped" and "gone.stl" in skipped["reason"]
    assert measured["physics"] == "mujoco" and measured["contacts"] >= 1 and measured["error"] < 1e-6
    assert results["robot_pictures"][1]["rgb_psnr_db"] > 25


@pytest.mark.slow
def test_with_no_card_gpu_runs_a_cards_jobs_tiny_and_reports_no_speed(gpu, monkeypatch, tmp_path, capsys):
    on_card, tiny = (catalogue.select(["gpu"], [], there) for there in (True, False))
    assert {job.module for job in on_card} - {job.module for job in tiny} == {"warm_up"}
    assert all(job.options.get("worlds", 2) == 2 and job.options.get("width", 64) == 64 for job in tiny)

    def in_this_process(job, scene, pictures, **_):
        needs_no_mjx = job.module == "throughput" and job.options.get("physics") == "mujoco"
        quick = job.module in ("kernels", "frames") or needs_no_mjx
        suite = importlib.import_module(f"bench.suites.{job.module}")
        return list(suite.run(Workload(scene, pictures), **job.options)) if quick else []

    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    monkeypatch.setattr(jobs, "execute", in_this_process)
    monkeypatch.setattr("bench.references.warp.import_peer", lambda _: import_peer("an_absent_peer"))
    monkeypatch.setattr("bench.references.gsplat.import_peer", lambda _: import_peer("an_absent_peer"))
    assert cli("bench", "gpu", "--scene", "tabletop", "--json", str(tmp_path / "out.json")) == 0
    results = report.load(tmp_path / "out.json")
    said = capsys.readouterr().out
    assert [results[name][0]["config"]["backend"] for name in ("throughput", "frames")] == ["gpu", "gpu"]
    assert results["throughput"][0]["subset_reset_untouched_exact"] and "reports no speed" in said
    assert not re.search(r'_ms"|_fps|per_s|_mib|speedup', json.dumps(results)) and "frames/s" not in said
