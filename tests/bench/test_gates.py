"""Each gate passes on the product, and fails when a fault is planted."""

import copy
import dataclasses
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

import mjxsim
import render
from bench.ppo import ours, side
from bench.suites import isolation, physics, ppo_step, residency, visual
from bench.workload import Workload


@pytest.fixture(scope="module")
def tabletop():
    return Workload("tabletop")


@pytest.fixture(params=[pytest.param("tabletop", marks=pytest.mark.long), "kitchen"])
def work(request, tabletop):
    if request.param == "tabletop":
        return tabletop
    return Workload(str(request.getfixturevalue("data_dir") / "kitchen" / "scene.xml"))


@pytest.mark.slow
@pytest.mark.parametrize("backends", [("cpu", "gpu"), pytest.param(("xla",), marks=pytest.mark.long)], ids="-".join)
@pytest.mark.parametrize("lod", [pytest.param(True, marks=pytest.mark.long), False])  # a large reference takes a minute
def test_the_visual_gate_passes(work, backends, lod, cpu, gpu, opengl, monkeypatch):
    opengl(work.model, 8, 8).close()
    truths = {}
    reference = visual.reference

    def drawn_once(opengl, model, data, *rest):
        key = (data.time, opengl._renderer.width)
        if key not in truths:
            truths[key] = reference(opengl, model, data, *rest)
        return truths[key]

    monkeypatch.setattr(visual, "reference", drawn_once)
    rows = [next(visual.run(work, lod=lod, backend=backend)) for backend in backends]
    assert {row["status"] for row in rows} == {"pass"}
    assert len(truths) == (2 if lod else 1) * visual.VIEWS  # the default's are drawn large too


@pytest.mark.long
def test_the_visual_gate_notices(tabletop, cpu, opengl):
    model = tabletop.model
    splats = tabletop.scene.splats
    poses = list(tabletop.poses(visual.VIEWS))
    opengl(model, 8, 8).close()
    truths = visual.references(model, poses, splats, "wrist", 128, 128)
    outputs = ("rgb", "segmentation")
    right = render.Renderer(model, splats, "wrist", outputs=outputs, shadows="meshes")
    shadowless = render.Renderer(model, splats, "wrist", outputs=outputs, shadows=False)

    def verdict(draw):
        views = [visual.compare(model, draw(data), truth) for data, truth in zip(poses, truths, strict=True)]
        return visual.judge(views, visual.LOD_GATE)["status"]

    shifted = copy.copy(right)
    sensor = dataclasses.replace(right._layout.sensor, window=(0.5 / 128, 0.0, 1.0, 1.0))
    shifted._layout = dataclasses.replace(right._layout, sensor=sensor)
    assert (right.intrinsics(model) - shifted.intrinsics(model))[0, 2] == pytest.approx(0.5)
    assert verdict(lambda data: right(model, data)) == "pass"
    assert verdict(lambda data: shifted(model, data)) == "fail"
    assert verdict(lambda data: shadowless(model, data)) == "fail"
    assert verdict(lambda data: render.effects.exposure(right(model, data), -0.15)) == "fail"


@pytest.mark.parametrize(("clip", "verdict"), [(0.2, "pass"), (0.21, "fail")])
def test_the_ppo_gates_notice_a_wrong_clip_range(clip, verdict):
    assert ppo_step.gates(side.record(ours.build(clip), steps=3), None)["status"] == verdict


def test_the_physics_gate_notices_a_wrong_timestep(tabletop):
    sim = mjxsim.Sim(tabletop.scene, 1, 1, "home", "mujoco")
    wrong = copy.copy(tabletop.model)
    wrong.opt.timestep *= 1.001
    verdicts = [
        physics.follow(sim, model, "home", 0.04, physics.ARM_RAD)["status"] for model in (tabletop.model, wrong)
    ]
    assert verdicts == ["pass", "fail"]


def test_isolation_notices_a_leak(tabletop, cpu):
    sim, wander = tabletop.sim(4, "mujoco")
    arguments = sim.camera("wrist", width=32, height=32), wander(0), wander(0.7)
    assert isolation.check(sim, *arguments)["status"] == "pass"
    leaky = copy.copy(sim)
    leaky.step = lambda state, ctrl: sim.step(state, ctrl + 1e-4 * ctrl.mean(0, keepdims=True))
    assert isolation.check(leaky, *arguments)["motion_leaves_other_images_exact"] is False


def test_residency_notices_transfers_and_compiles():
    start = jax.numpy.ones(3)
    double = jax.jit(lambda x: 2 * x)
    assert residency.check(double, start)["status"] == "pass"
    assert residency.check(lambda x: double(np.ones(3, np.float32)), start)["host_transfers_per_step"] == 1
    assert residency.check(lambda x: jax.jit(lambda y: 2 * y)(x), start)["compiles_after_warmup"] == 4


def test_with_no_opengl_every_try_is_refused():
    script = """
import mujoco, pytest
from bench.references.opengl import OpenGL, Unavailable
for _ in range(3):
    with pytest.raises(Unavailable, match="install OSMesa"):
        OpenGL(mujoco.MjModel.from_xml_string("<mujoco/>"), 8, 8)
"""
    no_screen = {name: value for name, value in os.environ.items() if "DISPLAY" not in name} | {"MUJOCO_GL": "glfw"}
    subprocess.run([sys.executable, "-c", script], env=no_screen, check=True)
