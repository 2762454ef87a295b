"""Free space against C MuJoCo's collisions, and against lengths that geometry gives."""

import jax
import mujoco
import numpy as np
import pytest
from pictures import splat_floor

import mjxsim
from render.common.errors import UserError

FLOOR = '<geom type="plane" size="2 2 1"/>'
PROBE = '<body name="probe"><freejoint/><geom name="probe" type="cylinder" size="0.2 0.23"/></body>'


def scene(body, assets="", splats=None):
    xml = f"<mujoco><asset>{assets}</asset><worldbody>{body}</worldbody></mujoco>"
    return mjxsim.Scene.from_spec(mujoco.MjSpec.from_string(xml), splats)


def samples(space, count=500):
    return np.asarray(jax.jit(jax.vmap(space.sample))(jax.random.split(jax.random.key(0), count)))


@pytest.mark.parametrize("seed", range(3))
def test_the_robot_touches_nothing_where_it_fits_and_something_where_it_does_not(seed):
    rng = np.random.default_rng(seed)
    clutter = ""
    for kind in ("box", "sphere", "capsule", "cylinder", "ellipsoid", "box"):
        size, position, angles = (
            " ".join(map(str, values))
            for values in (rng.uniform(0.01, 0.3, 3), rng.uniform([-1, -1, 0.1], [1, 1, 0.7]), rng.uniform(0, 180, 3))
        )
        clutter += f'<geom type="{kind}" size="{size}" pos="{position}" euler="{angles}"/>'
    cluttered = scene(FLOOR + clutter + PROBE)
    space = mjxsim.FreeSpace(cluttered, radius=0.2, height=0.5)
    model = cluttered.model
    data = mujoco.MjData(model)

    def gap(xy):
        data.qpos[:3] = [*xy, 0.265]
        mujoco.mj_kinematics(model, data)
        return min(mujoco.mj_geomDistance(model, data, geom, model.ngeom - 1, 1, None) for geom in range(1, 7))

    points = samples(space)
    assert min(map(gap, points)) > 0 and np.abs(points).max() < 1.8
    anywhere = rng.uniform(-1.3, 1.3, (300, 2))
    gaps = np.array(list(map(gap, anywhere)))
    clearances = np.asarray(jax.vmap(space.clearance)(anywhere))
    assert (gaps < 0).sum() > 10 and (clearances[gaps < 0] < -0.01).all()
    assert (clearances[gaps > 0.06] > 0).mean() > 0.97  # The rest lie in pockets that it cannot get to.


def test_distance_goes_around_a_wall():
    space = mjxsim.FreeSpace(scene(FLOOR + '<geom type="box" size="0.005 1.5 1" pos="0 -0.5 1"/>'), radius=0.2)
    distance = jax.jit(space.distance)
    assert distance([-1, -1], [-1.5, 1.2]) == pytest.approx(np.hypot(0.5, 2.2), abs=1e-4)
    # Two tangents to the circle about the wall's end at (0, 1), and the arc between them.
    to_end = np.hypot(1, 2)
    arc = 2 * (np.pi - np.arctan2(1, 2) - np.arccos(0.2 / to_end))
    shortest = 2 * np.sqrt(to_end**2 - 0.2**2) + 0.2 * arc
    assert shortest < distance([-1, -1], [1, -1]) < 1.04 * shortest

    starts, goals = samples(space).reshape(2, -1, 2)
    there = jax.vmap(space.distance)(starts, goals)
    np.testing.assert_allclose(there, jax.vmap(space.distance)(goals, starts), atol=1e-4)
    assert (there >= np.linalg.norm(starts - goals, axis=1) - 1e-4).all()
    assert np.isfinite(jax.value_and_grad(space.distance)(np.array([0.0, 9.0]), np.zeros(2))[1]).all()


@pytest.mark.slow
def test_a_long_way_does_not_slip_through_a_thin_wall():
    hall = '<geom type="plane" size="10 1.5 1"/><geom type="box" size="0.005 1.3 1" pos="0 -0.2 1"/>'
    space = mjxsim.FreeSpace(scene(hall), radius=0.05)
    starts = np.column_stack([np.linspace(-9.5, -9, 20), np.full(20, -1.42)])  # along the floor's edge
    goal = np.array([9, -1.42])
    wall_end = np.array([0, 1.1])
    around = np.linalg.norm(starts - wall_end[None], axis=1) + np.linalg.norm(goal - wall_end)
    found = jax.vmap(space.distance, (0, None))(starts, goal)
    assert (around < found).all() and (found < 1.04 * around).all()


def test_a_table_is_an_obstacle_only_to_a_robot_that_is_too_tall():
    room = mjxsim.load_scene("room")
    under_table = np.array([0.35, 0])
    assert mjxsim.FreeSpace(room, 0.2, 0.7).clearance(under_table) > 0.3
    tall = mjxsim.FreeSpace(room, 0.2, 0.73)
    assert tall.clearance(under_table) < 0 and tall.floor(under_table) == 0


def test_a_height_field_gives_the_floors_height():
    field = '<hfield name="hill" nrow="2" ncol="3" size="2 1 0.3 0.1" elevation="0 0.5 1 0.2 0.7 0.4"/>'
    hill = scene('<geom type="hfield" hfield="hill" pos="1 0 -1" euler="0 0 30"/>', field)
    space = mjxsim.FreeSpace(hill)
    data = mujoco.MjData(hill.model)
    mujoco.mj_forward(hill.model, data)
    points = samples(space, 50)
    below = [-mujoco.mj_ray(hill.model, data, np.append(xy, 0.0), [0, 0, -1.0], None, 1, -1, None) for xy in points]
    np.testing.assert_allclose(jax.vmap(space.floor)(points), below, atol=0.005)
    assert np.ptp(below) > 0.1


def test_a_hidden_floor_ends_where_the_scan_does():
    scan = splat_floor(1.5, 0.05)
    hidden = '<geom type="plane" size="0 0 1" group="3"/>'
    points = samples(mjxsim.FreeSpace(scene(hidden, splats={"world": scan[scan.means[:, :2].min(1) < 0]})))
    assert points.min(1).max() < 0.05 and points.max() > 1.2 and np.abs(points).max() < 1.35


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        (PROBE, {}, "no floor.*mjxsim collide"),
        (FLOOR, dict(radius=3), "fits nowhere.*4 by 4 m.*radius of 1.9"),
        (FLOOR + '<geom type="box" size="2 2 0.1" pos="0 0 0.4"/>', {}, "fits nowhere"),
        (FLOOR, dict(height=float("nan")), "height must be a positive number"),
    ],
)
def test_refusals(body, options, message):
    with pytest.raises(UserError, match=message):
        mjxsim.FreeSpace(scene(body), **options)
