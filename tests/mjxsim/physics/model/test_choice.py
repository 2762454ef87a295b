"""Which engine physics="auto" takes, and why."""

import jax
import mujoco
import numpy as np
import pytest
from mujoco import mjx
from mujoco.mjx._src import collision_driver

import mjxsim
from mjxsim import Sim
from mjxsim.physics.engines.native import library
from mjxsim.physics.model import engine_choice
from mjxsim.physics.model.geom_pairs import candidate_pairs

FLOOR = '<geom name="floor" type="plane" size="1 1 1"/>'


def on_a_floor(*geoms):
    bodies = "".join(f'<body pos="{i} 0 1"><joint name="j{i}"/><geom {geom}/></body>' for i, geom in enumerate(geoms))
    return f"<mujoco><worldbody>{FLOOR}{bodies}</worldbody></mujoco>"


CAN = on_a_floor('name="can" type="cylinder" size="0.1 0.1"')
BALL = on_a_floor('size="0.1"')
BALLS = on_a_floor(*['size="0.1"'] * 8)


@pytest.mark.parametrize("name", ["tabletop", "cartpole", "kitchen"])
def test_our_own_scenes_stay_in_mjx(name, data_dir):
    scene = mjxsim.load_scene(data_dir / "kitchen" / "scene.xml" if name == "kitchen" else name)
    assert engine_choice.choose(scene.model).engines[0] == "mjx"


@pytest.mark.parametrize(
    ("source", "engine", "reason"),
    [
        (BALL, "mjx", "proven on all"),
        (CAN, "mujoco", "not proven on the plane-cylinder collision of geom 'floor' with geom 'can'"),
        (BALLS, "mujoco", "faster with 8 dofs and 36 pairs"),
    ],
)
def test_on_a_cpu(scene_of, source, engine, reason):
    sim = Sim(scene_of(source), 1)
    assert sim.physics == engine and reason in sim._physics.reason


def test_only_a_brief_job_on_a_cpu_goes_to_c(scene_of, monkeypatch):
    scene = scene_of(BALL)
    assert [Sim(scene, 1, 50, expected_steps=steps).physics for steps in (10_000, 1_000_000)] == ["mujoco", "mjx"]
    monkeypatch.setattr(library, "is_built", lambda: False)
    assert Sim(scene, 1, 50, expected_steps=10_000).physics == "mjx"
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert engine_choice.choose(scene.model, expected_substeps=1).engines[0] == "mjx"


@pytest.mark.parametrize(("source", "engines"), [(BALLS, "mjx warp mujoco"), (CAN, "warp mujoco")])
def test_on_a_card(scene_of, monkeypatch, source, engines):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(engine_choice, "_can_use_warp", lambda: True)
    assert engine_choice.choose(scene_of(source).model).engines == engines.split()


def test_a_randomisation_that_our_stages_would_ignore_goes_to_c(scene_of):
    def sticky(key, model):
        return model.replace(dof_frictionloss=model.dof_frictionloss + jax.random.uniform(key))

    assert Sim(scene_of(BALL), 1, randomize=sticky).physics == "mujoco"


@pytest.mark.slow
def test_forward_mode_derivatives_whatever_the_engine(scene_of):
    sim = Sim(scene_of(CAN.replace("</mujoco>", '<actuator><motor joint="j0"/></actuator></mujoco>')), 2, 5)
    start = sim.reset(jax.random.key(0))

    def speed(ctrl):
        return sim.step(sim.step(start, ctrl), ctrl).data.qvel

    ctrl = np.ones((2, 1), np.float32)
    value, slope = jax.jit(lambda ctrl: jax.jvp(speed, (ctrl,), (ctrl,)))(ctrl)
    assert sim.physics == "mujoco"
    np.testing.assert_array_equal(value, speed(ctrl))
    np.testing.assert_allclose(slope, speed(2 * ctrl) - value, rtol=1e-4)


@pytest.mark.slow
def test_mjx_stock_is_mjx_step(scene_of):
    """A free body that spins under implicitfast tells them apart: our stages follow C there, and MJX does not."""
    top = '<body><freejoint/><geom type="box" size="0.1 0.2 0.3"/></body>'
    scene = scene_of(
        f'<mujoco><option integrator="implicitfast" timestep="0.02"/><worldbody>{top}</worldbody></mujoco>'
    )
    sim = Sim(scene, 1, 1, physics="mjx-stock")
    start = sim.reset(jax.random.key(0), qvel=[[0, 0, 0, 5, 6, 7]])
    wanted = jax.jit(jax.vmap(mjx.step, (None, 0)))(mjx.put_model(scene.model), start.data)
    np.testing.assert_allclose(sim.step(start, np.zeros((1, 0))).data.qvel, wanted.qvel, rtol=1e-6)


def test_a_warp_that_sees_no_card_is_passed_over(scene_of, warp, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(engine_choice, "_can_use_warp", lambda: True)
    monkeypatch.setattr(warp, "get_cuda_device_count", lambda: 0)
    sim = Sim(scene_of(CAN), 1)
    assert sim.physics == "mujoco" and "finds no CUDA device" in sim._physics.reason


def test_a_task_that_calls_mjx_keeps_mjx_where_that_is_proven(scene_of):
    class Forward(mjxsim.Task):
        action_size = 1
        max_steps = 5
        cameras = {}  # noqa: RUF012

        def reset(self, key, model, data):
            return mjx.forward(model, data), None

        def control(self, model, data, memory, action):
            return data.ctrl, memory

        def evaluate(self, model, data, memory):
            return data.qpos[0], False, {}, memory

    assert mjxsim.make(Forward(), 1, scene_of(BALLS)).sim.physics == "mjx"
    with pytest.raises(ValueError, match="Forward calls MJX's own stages, which differ from C MuJoCo"):
        mjxsim.make(Forward(), 1, scene_of(CAN))


@pytest.mark.parametrize("path", ["robots/universal_robots_ur5e/ur5e.xml", "robots/robotiq_2f85/2f85.xml"])
def test_candidate_pairs_are_mjxs(data_dir, path):
    model = mujoco.MjModel.from_xml_path(str(data_dir / path))
    wanted = sorted(sorted(pair[:2]) for pair in collision_driver.geom_pairs(model))
    assert wanted and sorted(map(sorted, candidate_pairs(model).geoms.tolist())) == wanted
