"""The catalogue of jobs, and jobs that go wrong."""

import importlib
import inspect
import time

import jax
import pytest

from bench import catalogue, jobs, report
from bench.report import tables
from bench.suites import ppo_step, tenfold
from bench.workload import Workload


def test_every_speed_has_a_gate_with_its_settings():
    defaults = dict(width=128, height=128, mode="hybrid", lod=True, shadows=True)
    for name in ("default", "throughput", "gpu", "peer", "sizes"):
        chosen = catalogue.select([name], [])
        gated = [{k: job.options.get(k, v) for k, v in defaults.items()} for job in chosen if job.module == "visual"]
        speeds = [job.options for job in chosen if job.module in ("throughput", "peer", "frames")]
        assert speeds and all({k: options.get(k, v) for k, v in defaults.items()} in gated for options in speeds)


@pytest.mark.slow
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


def test_every_job_has_options_that_its_module_takes_and_a_table():
    for job in catalogue.select(list(catalogue.suites([])), ["scan.ply"], robots=[{"robot": "a", "folder": "b"}]):
        run = importlib.import_module(f"bench.suites.{job.module}").run
        inspect.signature(run).bind(None, **job.options)
        assert job.module == "warm_up" or report.section_of(job.module) in tables.SECTIONS


def test_timed_jobs_run_after_all_others():
    modules = [job.module for job in catalogue.select(["peer", "antialiasing"], [])]
    assert modules[-1] == "peer" and "antialiasing" in modules
    chosen = [jobs.Job(module) for module in ("warm_up", "visual", "throughput")]
    ran = []

    def run(job):
        ran.append(job.module)
        return []

    assert [job.module for job, _ in jobs.run_all(chosen, run)] == ["visual", "warm_up", "throughput"]
    assert ran[-1] == "throughput"


def test_on_a_card_the_headline_comes_first_and_every_speed_follows_its_gates():
    chosen = catalogue.select(["gpu"], [])
    speeds = [job for job in chosen if job.module not in jobs.UNTIMED]
    assert (speeds[0].options["worlds"], speeds[1].module) == (16_384, "startup") and chosen.index(speeds[0]) < 6
    for job in (job for job in speeds if job.module in ("throughput", "frames")):
        before = chosen[: chosen.index(job)]
        assert job.options.get("width", 128) in [
            gate.options.get("width") for gate in before if gate.module == "visual"
        ]
        assert job.options.get("physics") in [
            gate.options.get("physics") for gate in before if gate.module == "physics"
        ]


def test_a_deadline_skips_jobs_and_a_failure_keeps_its_log(tmp_path):
    for seconds in (0, 0.2):
        (row,) = jobs.execute(jobs.Job("throughput"), "cartpole", None, deadline=time.monotonic() + seconds)
        assert row["status"] == "skipped" and "--minutes" in row["reason"]
    (row,) = jobs.execute(jobs.Job("absent"), "cartpole", None, log=tmp_path / "logs/1.log")
    assert row["status"] == "error" and "Traceback" in (tmp_path / row["log_file"]).read_text()


def test_a_tenfold_load_that_is_accepted_and_then_runs_out_of_memory_fails(cpu, monkeypatch):
    def run_out(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 8 bytes")

    monkeypatch.setattr(tenfold.resource, "setrlimit", lambda *_: None)
    monkeypatch.setattr("mjxsim.Sim.reset", run_out)
    (row,) = tenfold.run(Workload("cartpole", None))
    assert row["status"] == "fail" and "RESOURCE_EXHAUSTED" in row["reason"]
