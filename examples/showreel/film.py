"""Make the README's moving picture from trained runs: python film.py OUT.gif RUN [RUN ...]

Each run gets a panel, seen from its scene's camera `front`, with what its policy sees in the corner.
"""

import itertools
import sys
from collections.abc import Iterator

import jax
import numpy as np
from PIL import Image, ImageOps

import train

WIDTH = 400
HEIGHT = 300
INSET = 96  # pixels across
FRAMES = 100
FRAME_MS = 70


def panels(folder: str) -> Iterator[Image.Image]:
    """A picture for each step of one world, episode after episode."""
    run = train.open_run(folder)
    env = run.env.replace(worlds=1)
    policy = run.policy()
    front = env.sim.camera("front", width=WIDTH, height=HEIGHT, samples=2)
    seen_by_policy = next(iter(env.cameras))

    state, obs = env.reset(jax.random.key(0))
    carry = policy.start(1)
    while True:
        panel = Image.fromarray(np.asarray(env.sim.render(front, state.sim, state.look).rgb[0]))
        inset = Image.fromarray(np.asarray(obs[seen_by_policy][0, ..., -3:]))
        inset = ImageOps.contain(inset, (INSET, INSET), Image.Resampling.NEAREST)
        panel.paste(ImageOps.expand(inset, 2, "white"), (6, 6))
        yield panel
        action, carry = policy(obs, carry, state.steps == 0)
        state, step = env.step(state, action)
        obs = step.obs


out, *runs = sys.argv[1:]
reel = np.array([np.hstack(moment) for moment in itertools.islice(zip(*map(panels, runs), strict=True), FRAMES)])
# With one palette, what stands still is the same in every frame, and GIF stores it once.
palette = Image.fromarray(np.vstack(reel[::10])).quantize(255, kmeans=2)
first, *rest = (Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE) for frame in reel)
first.save(out, save_all=True, append_images=rest, duration=FRAME_MS, loop=0)
