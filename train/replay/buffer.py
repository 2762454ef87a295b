"""Run's replay buffer: filled by the run and saved with it, or filled once from a recording."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np

import mjxsim
from render.common.errors import UserError
from train import cluster
from train.config import Config
from train.networks.inputs import Inputs
from train.replay import finals, samplers, shards, storage
from train.replay.dataset import Dataset, require_matching_shapes
from train.replay.transitions import OBS_PREFIX, Replay, stacked_names
from train.runs.identity import differences

_PIECE_BYTES = 64 << 20


class ReplayBuffer:
    """Replay buffer that a run's flags describe, and its files.

    Args:
        env: The environment.
        config: The run's flags.
        run: The run's folder.

    Attributes:
        replay: The rows and their sampler.
    """

    def __init__(self, env: mjxsim.Env, config: Config, run: Path) -> None:
        self._folder = run / "replay"
        self._data = config.replay.data
        self._written_at_last_save = 0

        recording = cluster.lead(Dataset.open, Path(config.replay.data)) if config.replay.data else None
        self._digest = np.frombuffer(bytes.fromhex(recording.digest if recording else ""), np.uint8)
        worlds = recording.worlds if recording else config.learner.worlds
        capacity = recording.rows if recording else _capacity(config)

        if config.replay.memmap:
            run.mkdir(parents=True, exist_ok=True)  # on a host that does not share the first one's files
            ring = storage.Ring(capacity, run)
        else:
            ring = storage.in_device_memory(capacity)
        frame_stacks = dict.fromkeys(stacked_names(env, env.observation_spec), config.network.frame_stack)
        self.replay = Replay(ring, worlds, frame_stacks, env.task.max_steps)
        self.replay.sampler = samplers.named(
            config.replay.sampler, self.replay.ages, worlds, config.replay.slice_length
        )

        if recording:
            has_other_options = _without_folders(recording.option) != _without_folders(config.world.option)
            if has_other_options or differences(recording.identity, env):
                warnings.warn(f"{config.replay.data} was recorded with another scene, task or --option", stacklevel=1)
            self._load_recording(recording, env, frame_stacks, Inputs(config.network.image_size))

    def arrays(self) -> dict[str, np.ndarray]:
        """Return what a checkpoint holds of the buffer. The rows themselves are in files of their own."""
        return {"written": np.array(self.replay.ring.written), "data": self._digest, **self.replay.sampler.state}

    def save(self) -> None:
        """Write the rows that are new since the last save. A recording's rows are in its own files already."""
        if self._data:
            return
        ring = self.replay.ring
        # The checkpoint before this one is kept too, and needs its rows.
        keep_from = self._written_at_last_save - ring.capacity
        cluster.lead(shards.save, self._folder, self.replay, keep_from)
        self._written_at_last_save = ring.written

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Go back to the checkpoint that holds these `arrays`, and delete the files of any later rows."""
        if (arrays["data"] != self._digest).any():
            raise UserError(f"--data {self._data} has changed since this run began; undo that, or start a new run")
        if not self._data:
            written = int(arrays["written"])
            try:
                self._load_own_rows(written)
            except shards.Unreadable as error:
                raise UserError(f"{error}; if it is the newest, delete checkpoints/{written} and resume") from None
            cluster.lead(shards.discard_from, self._folder, written)
            self._written_at_last_save = written
        for name, array in self.replay.sampler.state.items():
            array[: len(arrays[name])] = arrays[name]  # the ring is larger if the run has been made longer

    def _load_recording(
        self, recording: Dataset, env: mjxsim.Env, frame_stacks: dict[str, int], inputs: Inputs
    ) -> None:
        folder = Path(self._data)
        for rows in _in_pieces(folder, recording.rows):
            if self.replay.ring.written == 0:
                require_matching_shapes(folder, rows, env, frame_stacks)
            for prefix in (OBS_PREFIX, finals.PREFIX):
                obs = {name.removeprefix(prefix): rows[name] for name in rows if name.startswith(prefix)}
                rows |= {prefix + name: np.asarray(entry) for name, entry in inputs.shrink(obs).items()}
            self.replay.extend(rows)

    def _load_own_rows(self, written: int) -> None:
        ring = self.replay.ring
        spans = cluster.lead(shards.covering, self._folder, max(written - ring.capacity, 0), written)
        ring.written = spans[0].first if spans else 0  # so that each row gets back its position
        for span in spans:
            self.replay.extend(cluster.lead(shards.read, self._folder, span))


def _in_pieces(folder: Path, count: int) -> Iterator[storage.Rows]:
    """Yield a recording's rows, with small files joined, since each length of rows is another program on a card."""
    joined: list[storage.Rows] = []
    size = 0
    for span in cluster.lead(shards.covering, folder, 0, count):
        joined.append(cluster.lead(shards.read, folder, span))
        size += sum(column.nbytes for column in joined[-1].values())
        if size >= _PIECE_BYTES or span.stop == count:
            yield jax.tree.map(lambda *columns: np.concatenate(columns), *joined)
            joined = []
            size = 0


def _without_folders(options: Sequence[str]) -> list[str]:
    """Drop folders. A recording stores an option's path from its own folder."""
    return [re.sub("=.*/", "=", option) for option in options]


def _capacity(config: Config) -> int:
    """Round `--capacity` up to whole steps of all worlds, but to no more than the run will write."""
    steps = min(
        math.ceil(config.replay.capacity / config.learner.worlds), config.learner.iterations * config.learner.rollout
    )
    return steps * config.learner.worlds
