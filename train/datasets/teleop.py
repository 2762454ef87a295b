"""Recording demonstrations by hand, in the browser. It needs the `view` extra."""

import queue
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

import mjxsim
from render.common.files import require_free
from render.frame import is_colour_picture
from render.scene.parts import drawn_geoms
from render.tools import stage
from train.datasets.lerobot import open_writer
from train.datasets.recorder import STATE_FIELDS, STREAM, Session, Writer, columns, writing
from train.datasets.teleop_controls import Controls
from train.defaults import configure_task
from train.loop.episode_renderer import EpisodeRenderer
from train.loop.episodes import Arrays, Episode, conditions, episode_keys
from train.loop.health import require_room
from train.loop.rollout import Choice
from train.world import Cameras, make_env, prompt_for

_SETTLING = 0.6  # seconds for which time goes on after a control was touched
_STUCK = 1e-4  # metres or radians; a robot that moves less in a step can do no more of what it is asked


def record_by_hand(
    task: str,
    flags: dict[str, Any],
    folder: Path,
    episodes: int,
    seed: int,
    cameras: Cameras,
    prompt: str | None,
    address: tuple[str, int],
) -> dict[str, Any]:
    """Serve a page in which a person records a LeRobot dataset. The arguments are as for `train.record`."""
    require_free(folder)
    config, given = configure_task(task, flags)
    env = make_env(config.world, given).replace(lean=True)
    writer = open_writer(folder, Session(config.world, env, "hand", 0.0, cameras, prompt))
    with writing(folder, writer):
        Page(cameras.of(env), writer, prompt_for(env, prompt), seed, *address).serve(episodes)
    return writer.summary()


class Page:
    """One world, which steps only while the robot is being driven. So pauses are not recorded, and there is no hurry.

    Callbacks only queue their work, so one thread owns the world.
    """

    def __init__(self, env: mjxsim.Env, writer: Writer, prompt: str, seed: int, host: str, port: int) -> None:
        self._env = env
        self._writer = writer
        self._stored = EpisodeRenderer(env.sim.scene)
        self._seed = STREAM + seed
        self._number = -1
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

        model = self._stored.model
        mujoco.mj_forward(model, self._stored.data)
        self._server = server = stage.open_page(host, port, model, self._stored.data)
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
        """Serve until the dataset has this many episodes, or Ctrl-C."""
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
        self._keys = episode_keys(self._seed, [self._number])
        self._state, self._obs = self._env.reset(self._keys)
        self._rows: list[Arrays] = []
        self._step: mjxsim.Step | None = None
        self._steps_owed = 0
        self._is_stuck = False
        self._conditions = {name: np.asarray(array)[0] for name, array in conditions(self._state).items()}
        self._stored.begin(self._conditions)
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
        """Take a step, with no regard to the task's limit, since a person is slower than a policy."""
        state, self._step = self._env.act(self._state, action)
        choice = Choice(jnp.asarray(action), label=jnp.asarray(action))
        row = jax.device_get(columns(self._env, self._state, self._obs, choice, self._step))
        self._rows.append({name: column[0] for name, column in row.items()})
        self._is_stuck = bool(np.abs(state.sim.data.qpos - row["sim/qpos"]).max() < _STUCK)
        self._state, step = self._env.observe(state, self._step, np.zeros(1, bool), self._keys)
        self._obs = step.obs
        require_room(step.info["contact_overflow"], step.info.get("overflow", False))

    def _save(self) -> None:
        if self._step is None or self._step.info["invalid"][0]:
            self._status.value = "nothing to save; move the robot, or discard the episode"
            return
        self._status.value = "saving"
        steps = {name: np.stack([row[name] for row in self._rows]) for name in self._rows[0]}
        self._writer.add(Episode(self._number, steps, self._conditions, {"success": float(steps["success"][-1])}))
        print(f"saved episode {self._writer.episodes}", flush=True)
        self._begin()

    def _show(self) -> None:
        data = self._stored.data
        self._stored.pose({f"sim/{name}": getattr(self._state.sim.data, name) for name in STATE_FIELDS}, 0)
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
