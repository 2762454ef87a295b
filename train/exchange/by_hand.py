"""Recording demonstrations by hand, in the browser. It needs the `view` extra."""

import queue
import time
from collections.abc import Callable
from typing import Any

import jax
import mujoco
import numpy as np

import mjxsim
from render.frame import is_colour_picture
from render.scene.parts import drawn_geoms
from render.tools import stage
from train.exchange import episodes
from train.exchange.controls import Controls
from train.exchange.painter import Painter
from train.exchange.recorder import STREAM, Writer

_SETTLING = 0.6  # seconds for which time goes on after a control was touched
_STUCK = 1e-4  # metres or radians; a robot that moves less in a step can do no more of what it is asked


class Page:
    """One world, which steps only while the robot is being driven. So pauses are not recorded, and there is no hurry.

    Callbacks only queue their work, so one thread owns the world.
    """

    def __init__(self, env: mjxsim.Env, writer: Writer, prompt: str, seed: int, host: str, port: int) -> None:
        self._env = env
        self._writer = writer
        self._painter = Painter(env.sim.scene, {})
        self._seed = STREAM + seed
        self._number = -1
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

        model = self._painter.model
        mujoco.mj_forward(model, self._painter.data)
        self._server = server = stage.open_page(host, port, model, self._painter.data)
        self._url = f"http://{host}:{server.get_port()}"
        self._geoms = {geom: stage.add_geom(server, "geoms", model, geom) for geom in drawn_geoms(model)}
        scans = enumerate(env.sim.scene.splats.items())
        self._scans = {site: stage.add_scan(server, f"/scans/{number}", splats) for number, (site, splats) in scans}
        server.gui.add_text("Task", prompt, disabled=True)
        self._status: Any = server.gui.add_text("Status", "starting", disabled=True)
        self._controls = Controls(server, env)
        server.gui.add_button("Save the episode").on_click(lambda _: self._jobs.put(self._save))
        server.gui.add_button("Discard it").on_click(lambda _: self._jobs.put(self._begin))
        blank = np.zeros((1, 1, 3), np.uint8)
        pictures = [name for name, entry in env.observation_spec.items() if is_colour_picture(entry)]
        self._pictures = {name: server.gui.add_image(blank, label=name) for name in pictures}

    def serve(self, wanted: int) -> None:
        """Until the dataset has this many episodes, or Ctrl-C."""
        try:
            self._begin()
            self._advance(np.zeros((1, self._env.action_size), np.float32))  # to compile before anyone waits for it
            self._number -= 1
            self._begin()
            print(f"open {self._url}; Ctrl-C stops, and keeps the saved episodes", flush=True)
            while self._writer.episodes < wanted:
                began = time.monotonic()
                if not self._jobs.empty():
                    self._jobs.get()()
                self._tick()
                time.sleep(max(self._env.dt - (time.monotonic() - began), 0))
        except KeyboardInterrupt:
            pass
        finally:
            self._server.stop()

    def _begin(self) -> None:
        self._number += 1
        self._keys = episodes.episode_keys(self._seed, [self._number])
        self._state, self._obs = self._env.reset(self._keys)
        self._rows: list[episodes.Arrays] = []
        self._step: mjxsim.Step | None = None
        self._steps_owed = 0
        self._is_stuck = False
        self._conditions = jax.device_get(episodes.conditions(self._state))
        self._painter.begin({name: array[0] for name, array in self._conditions.items()})
        self._controls.begin(self._state)
        self._controls.touched = False
        self._show()

    def _tick(self) -> None:
        if self._controls.touched:
            self._controls.touched = False
            self._steps_owed = round(_SETTLING / self._env.dt)
        has_ended = self._step is not None and bool(self._step.terminated[0] | self._step.info["invalid"][0])
        action, is_moving = self._controls.action(self._state)
        if not has_ended and (self._steps_owed > 0 or (self._rows and is_moving and not self._is_stuck)):
            self._steps_owed -= 1
            self._advance(action)
            self._show()

    def _advance(self, action: np.ndarray) -> None:
        """The task's limit of steps does not hold, since a person is slower than a policy."""
        state, self._step, row = episodes.take_step(self._env, self._state, self._obs, action, action)
        self._rows.append({name: column[0] for name, column in row.items()})
        self._is_stuck = bool(np.abs(state.sim.data.qpos - row["sim/qpos"]).max() < _STUCK)
        self._state, step = self._env.observe(state, self._step, np.zeros(1, bool), self._keys)
        self._obs = step.obs
        episodes.require_room_in(step, [0])

    def _save(self) -> None:
        if self._step is None or self._step.info["invalid"][0]:
            self._status.value = "nothing to save; move the robot, or discard the episode"
            return
        self._status.value = "saving"
        self._writer.add(episodes.finish(self._env, self._number, self._rows, self._conditions, self._step, 0))
        print(f"saved episode {self._writer.episodes}", flush=True)
        self._begin()

    def _show(self) -> None:
        data = self._painter.data
        self._painter.pose({f"sim/{name}": getattr(self._state.sim.data, name) for name in episodes.STATE_FIELDS}, 0)
        with self._server.atomic():
            for geom, mesh in self._geoms.items():
                stage.move(mesh, data.geom_xpos[geom], data.geom_xmat[geom])
            for site, scan in self._scans.items():
                if site != "world":
                    stage.move(scan, data.site(site).xpos, data.site(site).xmat)
        for name, image in self._pictures.items():
            image.image = np.asarray(self._obs[name])[0]
        self._status.value = f"{self._writer.episodes} saved; step {len(self._rows)}{self._outcome()}"

    def _outcome(self) -> str:
        if self._step is None:
            return ""
        if self._step.info["invalid"][0]:
            return ", diverged"
        if self._step.info["success"][0]:
            return ", success"
        return ", failed" if self._step.terminated[0] else ""
