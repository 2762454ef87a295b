"""What MuJoCo says, and what a user randomises, has its effect or is refused."""

import jax
import mujoco
import numpy as np
import pytest

import mjxsim
from mjxsim.physics.engines.native import library
from render.common.errors import UserError

KEY = jax.random.key(0)
SLIDER = """<mujoco><option timestep="0.002"/><worldbody><camera name="eye" pos="0 0 1"/>
<body><joint name="x" type="slide"/><geom name="ball" size=".1" rgba="1 0 0 1"/></body></worldbody>
<actuator><motor joint="x"/></actuator></mujoco>"""
SHELVES = """<mujoco><worldbody>
<body name="left" mocap="true" pos="0 1 0"/><body name="placed" mocap="true"/>
<body><joint/><geom size="0.1"/></body></worldbody>
<keyframe><key name="home" mpos="0 1 0 0 0 3"/></keyframe></mujoco>"""


def scene(xml):
    return mjxsim.Scene.from_spec(mujoco.MjSpec.from_string(xml))


def boxes(count):
    box = '<body pos="{} 0 0.0499"><freejoint/><geom type="box" size="0.05 0.05 0.05" mass="1" contype="0"/></body>'
    bodies = "".join(map(box.format, range(count)))
    return f'<mujoco><worldbody><geom type="plane" size="5 5 1"/>{bodies}</worldbody></mujoco>'


@pytest.fixture(params=["library", "callback"])
def either_way(request, monkeypatch):
    def absent(_):
        raise OSError("it is hidden")

    if request.param == "callback":
        monkeypatch.setattr(library, "Stepper", absent)


def test_seventy_boxes_weigh_seventy_kilograms():
    sim = mjxsim.Sim(scene(boxes(70)), 1, substeps=100)
    state = sim.step(sim.reset(KEY), np.zeros((1, 0)))
    assert not state.overflow[0]
    assert mjxsim.contact_force(sim.model, state.data, body1="world")[0, 2] == pytest.approx(-70 * 9.81, rel=1e-3)


@pytest.mark.filterwarnings("ignore:.*steps through Python")
def test_an_error_of_mujocos_is_raised_and_is_no_divergence(either_way):
    """This memory holds the contacts and their constraints, and leaves the solver no stack."""
    falling = boxes(12).replace("0.0499", "0.3").replace("<worldbody>", '<size memory="54K"/><worldbody>')
    sim = mjxsim.Sim(scene(falling), 1, substeps=200, physics="mujoco")
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"(?s)MuJoCo stopped with an error: .*(memory|stack)"):
        jax.block_until_ready(sim.step(sim.reset(KEY), np.zeros((1, 0))))


def test_a_callback_that_would_never_run_is_refused():
    slider = scene(SLIDER)
    mujoco.set_mjcb_passive(lambda model, data: None)
    try:
        with pytest.raises(UserError, match="cannot call mjcb_passive"):
            mjxsim.Sim(slider, 1, physics="mujoco")
    finally:
        mujoco.set_mjcb_passive(None)


@pytest.mark.filterwarnings("ignore:.*steps through Python")
@pytest.mark.parametrize(("period", "phase"), [(0.1, 0), (0.04, -0.02), (1 / 30, 0)])
def test_a_sensor_with_an_interval_is_sampled_on_time(either_way, period, phase):
    sensor = f'<sensor><clock interval="{period} {phase}" nsample="2"/></sensor></mujoco>'
    sim = mjxsim.Sim(scene(SLIDER.replace("</mujoco>", sensor)), 1, substeps=50, physics="mujoco")
    state = sim.reset(KEY)
    for step in range(1, 100):
        state = sim.step(state, state.data.ctrl)
        due = phase + period * np.floor((0.1 * step - phase) / period + 1e-6)
        assert state.data.sensordata[0, 0] == pytest.approx(0.002 * np.ceil(due / 0.002 - 1e-6), abs=1e-5)


def test_a_randomised_mocap_body_moves_unless_the_keyframe_places_it():
    def moving(body):
        return lambda key, model: model.replace(body_pos=model.body_pos.at[body, 0].set(0.5))

    sim = mjxsim.Sim(scene(SHELVES), 1, keyframe="home", physics="mujoco", randomize=moving(1))
    np.testing.assert_array_equal(sim.reset(KEY).data.xpos[0, 1:3], [[0.5, 1, 0], [0, 0, 3]])
    with pytest.raises(UserError, match=r"body_pos of body 'placed'.*keyframe"):
        mjxsim.Sim(scene(SHELVES), 1, keyframe="home", randomize=moving(2))
    with pytest.raises(UserError, match=r"qpos0 of joint .*keyframe"):
        free = scene(SHELVES.replace("<joint/>", "<freejoint/>"))
        mjxsim.Sim(free, 1, keyframe="home", randomize=lambda _, model: model.replace(qpos0=model.qpos0 + 0.1))


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        ("cam_fovy", "calibrated"),
        ("cam_intrinsic", "no sensorsize"),
        ("jnt_range", "jnt_limited is off"),
        ("actuator_ctrlrange", "ctrllimited is off"),
        ("actuator_forcerange", "forcelimited is off"),
        ("actuator_biasprm", "no biastype"),
        ("actuator_dynprm", "no dyntype"),
    ],
)
def test_randomising_what_nothing_reads_is_refused(field, cause):
    spec = mujoco.MjSpec.from_string(SLIDER)
    if field == "cam_fovy":
        mjxsim.calibrate(spec, "eye", [[600, 0, 320], [0, 600, 240], [0, 0, 1]], (640, 480), [0] * 5)
    with pytest.raises(UserError, match=f"{field} of .*{cause}"):
        mjxsim.Sim(
            mjxsim.Scene.from_spec(spec),
            1,
            randomize=lambda _, model: model.replace(**{field: getattr(model, field) + 1}),
        )


@pytest.mark.parametrize("loaded", ["1", "0"])
def test_a_randomised_alpha_is_drawn(cpu, loaded):
    def picture(alpha, randomize=None):
        sim = mjxsim.Sim(scene(SLIDER.replace("1 0 0 1", f"1 0 0 {alpha}")), 1, physics="mujoco", randomize=randomize)
        return sim.render(sim.camera("eye", width=16, height=16), sim.reset(KEY)).rgb

    drawn = picture(loaded, lambda _, model: model.replace(geom_rgba=model.geom_rgba.at[0, 3].set(0.3)))
    np.testing.assert_array_equal(drawn, picture(0.3))
    assert 20 < drawn.max() < 128
