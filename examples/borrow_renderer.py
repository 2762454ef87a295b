"""A scan behind MuJoCo Playground's cartpole, which is not changed: python borrow_renderer.py OUT.png [SCAN]

It needs `pip install playground`. SCAN is a splat file in metres with z up; by default, the built-in room.
Any MJX environment serves, since a renderer reads only its `mjx.Model` and `mjx.Data`.
"""

import sys

import imageio.v3 as iio
import jax
import numpy as np
from mujoco_playground import registry

import mjxsim
import render

env = registry.load("CartpoleBalance", config_overrides={"impl": "jax"})
state = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), 4))
step = jax.jit(jax.vmap(env.step))
for _ in range(40):
    state = step(state, np.linspace(-1, 1, 4)[:, None])

# All that mjxsim adds: a scan, put where the environment's camera sees it, and a renderer.
scan = render.load_splats(sys.argv[2]) if len(sys.argv) > 2 else mjxsim.load_scene("room").splats["room"]
scan = scan.transform(pos=(-1.2, 1.7, 0), scale=3.5)
renderer = render.Renderer(env.mj_model, {"world": scan}, camera=0, width=256, height=256)
draw = jax.jit(jax.vmap(lambda renderer, data: renderer(env.mjx_model, data).rgb, (None, 0)))
pixels = draw(renderer, state.data)  # (4, 256, 256, 3), to use as an observation

iio.imwrite(sys.argv[1], np.hstack(pixels))
