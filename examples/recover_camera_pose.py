"""Find where a picture was taken from, by following the gradient of its difference from a render."""

import jax
import jax.numpy as jnp
import mujoco
import optax
from jax.scipy.spatial.transform import Rotation
from mujoco import mjx

import mjxsim
import render

scene = mjxsim.load_scene("tabletop")
model = scene.model
data = mujoco.MjData(model)
mujoco.mj_forward(model, data)
start = mjx.put_data(model, data)
front = model.camera("front").id
renderer = render.Renderer(model, scene.splats, "front", width=32, height=32, outputs=("color",), shadows=False)


def picture(renderer: render.Renderer, pose: jax.Array) -> jax.Array:
    """The view after moving the camera by pose[:3] metres and turning it by the rotation vector pose[3:]."""
    turn = Rotation.from_quat(jnp.append(pose[3:] / 2, 1.0)).as_matrix()
    moved = start.replace(
        cam_xpos=start.cam_xpos.at[front].add(pose[:3]),
        cam_xmat=start.cam_xmat.at[front].set(turn @ start.cam_xmat[front]),
    )
    return renderer(model, moved).color


@jax.jit
def improve(renderer: render.Renderer, pose: jax.Array, state: optax.OptState, photo: jax.Array) -> tuple:
    gradient = jax.grad(lambda pose: jnp.abs(picture(renderer, pose) - photo).mean())(pose)
    change, state = optimizer.update(gradient, state)
    return pose + change, state


steps = 120
truth = jnp.array([0.04, -0.03, 0.03, 0.02, -0.03, 0.03])
pose = jnp.zeros(6)
optimizer = optax.adam(optax.cosine_decay_schedule(5e-3, steps))
photo = picture(renderer, truth)
state = optimizer.init(pose)
for _ in range(steps):
    pose, state = improve(renderer, pose, state, photo)
for name, error in (("before", truth), ("after", truth - pose)):
    print(f"{name}: {1e3 * jnp.linalg.norm(error[:3]):.1f} mm, {jnp.degrees(jnp.linalg.norm(error[3:])):.2f} degrees")
