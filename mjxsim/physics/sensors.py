"""Sensors for the engines that run in JAX. They are MJX's own."""

from mujoco import mjx


def sense(model: mjx.Model, data: mjx.Data) -> mjx.Data:
    """One world's data with `sensordata` filled in, from its positions, velocities and accelerations."""
    return mjx.sensor_acc(model, mjx.sensor_vel(model, mjx.sensor_pos(model, data)))
