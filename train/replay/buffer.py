"""A run's replay buffer: filled by the run and saved with it, or filled once from a recording."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

import mjxsim
from render.support.errors import UserError
from train import cluster
from train.config import Config
from train.replay import samplers, shards, storage
from train.replay.dataset import Dataset, require_fit
from train.replay.transitions import Replay, stacked_names
from train.runs.identity import differences


class ReplayBuffer:
    def __init__(self, env: mjxsim.Env, config: Config, run: Path) -> None:
        self._folder, self._data, self._saved = run / "replay", config.data, 0
        stacks = dict.fromkeys(stacked_names(env, env.observation_spec), config.frame_stack)
        recorded = cluster.lead(Dataset.open, Path(config.data)) if config.data else None
        self._digest = np.frombuffer(bytes.fromhex(recorded.digest if recorded else ""), np.uint8)
        worlds = recorded.worlds if recorded else config.worlds
        steps = min(-(-config.capacity // worlds), config.iterations * config.rollout)
        capacity = recorded.rows if recorded else worlds * steps
        if config.memmap:
            run.mkdir(parents=True, exist_ok=True)  # on a host that does not share the first one's files
        ring = storage.Ring(capacity, run) if config.memmap else storage.in_device_memory(capacity)
        self.replay = replay = Replay(ring, worlds, stacks)
        replay.sampler = {
            "uniform": samplers.Uniform,
            "epochs": samplers.WithoutReplacement,
            "prioritized": samplers.Prioritized,
            "slices": lambda capacity: samplers.Slices(capacity, replay.ages, worlds, config.slice_length),
        }[config.sampler](capacity)
        if recorded:
            if recorded.option != list(config.option) or differences(recorded.identity, env):
                warnings.warn(f"{config.data} was recorded with another scene, task or --option", stacklevel=1)
            for span in cluster.lead(shards.covering, folder := Path(config.data), 0, recorded.rows):
                rows = cluster.lead(shards.read, folder, span)
                if span[0] == 0:
                    require_fit(folder, rows, env, stacks)
                replay.extend(rows)

    def arrays(self) -> dict[str, Any]:
        """What a checkpoint holds of it. The rows themselves are in files of their own."""
        return {"written": np.array(self.replay.ring.written), "data": self._digest, **self.replay.sampler.state}

    def save(self) -> None:
        if not self._data:
            # The checkpoint before this one is kept too, and needs its rows.
            cluster.lead(shards.save, self._folder, self.replay.ring, self._saved - self.replay.ring.capacity)
            self._saved = self.replay.ring.written

    def restore(self, arrays: dict[str, Any]) -> None:
        ring, written = self.replay.ring, int(arrays["written"])
        if (arrays["data"] != self._digest).any():
            raise UserError(f"--data {self._data} has changed since this run began; undo that, or start a new run")
        if not self._data:
            try:
                spans = cluster.lead(shards.covering, self._folder, max(written - ring.capacity, 0), written)
                ring.written, self._saved = spans[0][0] if spans else 0, written
                for span in spans:
                    self.replay.extend(cluster.lead(shards.read, self._folder, span))
            except shards.Unreadable as error:
                raise UserError(f"{error}; if it is the newest, delete checkpoints/{written} and resume") from None
            cluster.lead(shards.discard_from, self._folder, written)
        for name, array in self.replay.sampler.state.items():
            array[...] = arrays[name]
