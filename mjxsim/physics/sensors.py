"""MJCF sensors for physics="mjx". C MuJoCo and Warp compute their own.

To add a type of sensor that MJX lacks:

1. Compute it in `sense`, into `data.sensordata` from `model.sensor_adr` on.
2. Stop `features.unsupported_by_mjx` from refusing it. `mjx.put_model` refuses it too, so hide it from that call in
   `engines/in_jax.py`, as is done there for margins.
3. If it reads a field of the data that our own stages leave unfilled, write that field in `batched/step.py`.
"""

from mujoco import mjx


def sense(model: mjx.Model, data: mjx.Data) -> mjx.Data:
    """One world's data with `sensordata` filled in. It runs once per step, after the last substep."""
    data = mjx.sensor_pos(model, data)
    data = mjx.sensor_vel(model, data)
    return mjx.sensor_acc(model, data)
