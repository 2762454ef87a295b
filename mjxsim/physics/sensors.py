"""MJCF sensors for physics="mjx": MJX's, with a few mends. C MuJoCo and Warp compute their own.

To add a type of sensor that MJX lacks:

1. Compute it in `sense`, into `data.sensordata` from `model.sensor_adr` on.
2. `mjx.put_model` refuses it, so hide its `sensor_type` from that call in `engines/in_jax.py` and put it back
   afterwards, as `engines/containers.py` does.
3. List it in `allow_list.py`, which says how to prove it. `features._sensors` refuses particular uses of a sensor.
4. If it reads a field of the data that our own stages leave unfilled, write that field in `batched/step.py`.
"""

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx

# A contact sensor's `reduce`, which is its second integer parameter.
_UNREDUCED = 0
_DEEPEST_FIRST = 1


def sense(model: mjx.Model, data: mjx.Data) -> mjx.Data:
    """Return one world's data with `sensordata` filled in. It runs once per step, after the last substep."""
    if model.opt.disableflags & mjx.DisableBit.SENSOR:
        return data
    model = _with_contacts_sorted(model)
    if not model.nmat:  # MJX's rays look a material up even then.
        model = model.replace(mat_rgba=jnp.ones((1, 4)))
    data = mjx.sensor_pos(model, data)
    data = mjx.sensor_vel(model, data)
    data = mjx.sensor_acc(model, data)
    return data.replace(sensordata=_see_cylinders(model, data))


def _with_contacts_sorted(model: mjx.Model) -> mjx.Model:
    """Sort the contacts, or MJX's unreduced contact sensors would report the first slots, touching or not."""
    parameters = model.sensor_intprm.copy()
    unreduced = (model.sensor_type == mjx.SensorType.CONTACT) & (parameters[:, 1] == _UNREDUCED)
    parameters[unreduced, 1] = _DEEPEST_FIRST
    return model.replace(sensor_intprm=parameters)


def _see_cylinders(model: mjx.Model, data: mjx.Data) -> jax.Array:
    """Stop the rangefinders in `sensordata` at cylinders, which MJX's rays pass through."""
    sensors = np.flatnonzero(model.sensor_type == mjx.SensorType.RANGEFINDER)
    geoms = np.flatnonzero(model.geom_type == mjx.GeomType.CYLINDER)
    if not len(sensors) or not len(geoms):
        return data.sensordata
    sites = model.sensor_objid[sensors]
    # Each ray in each cylinder's frame: (sensors, geoms, 3).
    origin = jnp.einsum("sgi,gij->sgj", data.site_xpos[sites, None] - data.geom_xpos[geoms], data.geom_xmat[geoms])
    direction = jnp.einsum("si,gij->sgj", data.site_xmat[sites, :, 2], data.geom_xmat[geoms])
    distance = _ray_cylinder(origin, direction, model.geom_size[geoms, 0], model.geom_size[geoms, 1])

    material = model.geom_matid[geoms]
    alpha = jnp.where(material >= 0, model.mat_rgba[material, 3], model.geom_rgba[geoms, 3])
    is_seen = (alpha != 0) & (model.geom_bodyid[geoms] != model.site_bodyid[sites, None])
    nearest = jnp.where(is_seen, distance, jnp.inf).min(1)

    address = model.sensor_adr[sensors]
    others = data.sensordata[address]
    cutoff = model.sensor_cutoff[sensors]
    is_nearer = jnp.isfinite(nearest) & ((others < 0) | (nearest < others))
    reading = jnp.where(cutoff > 0, jnp.minimum(nearest, cutoff), nearest)
    return data.sensordata.at[address].set(jnp.where(is_nearer, reading, others))


def _ray_cylinder(origin: jax.Array, direction: jax.Array, radius: jax.Array, half_height: jax.Array) -> jax.Array:
    """Find how far along each ray the surface of a cylinder about the z axis is first met, or infinity."""
    either = np.array([-1.0, 1.0])[:, None, None]
    a = (direction[..., :2] ** 2).sum(-1)
    b = (direction[..., :2] * origin[..., :2]).sum(-1)
    c = (origin[..., :2] ** 2).sum(-1) - radius**2
    to_side = (-b + either * jnp.sqrt(b * b - a * c)) / a
    on_side = jnp.abs(origin[..., 2] + to_side * direction[..., 2]) <= half_height
    to_cap = (either * half_height - origin[..., 2]) / direction[..., 2]
    on_cap = ((origin[..., :2] + to_cap[..., None] * direction[..., :2]) ** 2).sum(-1) <= radius**2
    distances = jnp.concatenate([to_side, to_cap])
    return jnp.where(jnp.concatenate([on_side, on_cap]) & (distances >= 0), distances, jnp.inf).min(0)
