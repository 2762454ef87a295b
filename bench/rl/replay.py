"""Replay buffer cases: sampling, iterating and filling, in memory and memory-mapped, with each sampler.

Our batches are put on the device, as the learner takes them. A case's error is 1 if what was read back is not what was
written, and otherwise 0.
"""

import functools
import io
import itertools
import logging
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import numpy as np
import torch
from tensordict import TensorDict
from torchrl import data

from bench.measure import Unavailable
from bench.rl.case import Call, Case
from train.replay import samplers, storage

_CAPACITY = 10_000
_BATCH = 256
_WRITTEN = 400  # items in a buffer
_EPISODE_STEPS = 40
_SLICE_STEPS = 32
_SAMPLERS = ("uniform", "without replacement", "slices", "prioritised")  # the last may be unavailable
_ROUNDS = 100  # of extending and sampling, in one call

Items = dict[str, np.ndarray]


def cases() -> Iterator[Case]:
    logging.getLogger("torchrl").setLevel(logging.WARNING)  # it reports each new storage
    for capacity in (10_000, 100_000, 1_000_000):
        yield _extend_and_sample(capacity)
    yield _serialisation()
    for sampler in _SAMPLERS:
        if sampler == "prioritised" and "torchrl._torchrl" not in sys.modules:
            raise Unavailable("TorchRL's prioritised sampler needs the torch release that TorchRL was built for")
        yield from _buffer_cases(sampler, folder=None)
        with tempfile.TemporaryDirectory() as folder:
            yield from _buffer_cases(sampler, Path(folder))


def _buffer_cases(sampler_name: str, folder: Path | None) -> Iterator[Case]:
    """Yield one sampler's cases. With a folder, the buffers are memory-mapped files in it."""
    items = _random_items()
    tensors = TensorDict(jax.tree.map(torch.tensor, items), [_WRITTEN])
    fill_ours = functools.partial(_our_buffer, sampler_name, folder, items)
    fill_theirs = functools.partial(_peer_buffer, sampler_name, folder, tensors)
    ring, sampler = fill_ours()
    buffer = fill_theirs()
    rng = np.random.default_rng(0)

    def sample() -> tuple[np.ndarray, np.ndarray, dict[str, jax.Array]]:
        positions = sampler.draw(rng, _BATCH)
        return positions, sampler.weights(positions), jax.block_until_ready(jax.device_put(ring.take(positions)))

    positions, _, batch = sample()
    correct = len(positions) == _BATCH and all(np.array_equal(batch[name], x[positions]) for name, x in items.items())
    error = _error(correct)
    label = f"{'memory-mapped' if folder else 'in memory'}, {sampler_name}"
    torch.compiler.reset()
    yield Case(f"replay sample, {label}", error, sample, [buffer.sample], torch.compile(buffer.sample))

    our_batches = iter(sample, None)
    # Without replacement TorchRL's iterator ends with each pass, so it is begun again.
    peer_batches = itertools.chain.from_iterable(itertools.repeat(buffer))
    yield Case(f"replay iterate, {label}", error, our_batches.__next__, [peer_batches.__next__])
    yield Case(f"replay populate, {label}", error, fill_ours, [fill_theirs])


def _random_items() -> Items:
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(_WRITTEN, 3, 32, 32), dtype=np.uint8)
    return {
        "floats": rng.standard_normal((_WRITTEN, 5), np.float32),
        "pixels": pixels,
        "episode": np.arange(_WRITTEN, dtype=np.int32) // _EPISODE_STEPS,
    }


def _our_buffer(sampler_name: str, folder: Path | None, items: Items) -> tuple[storage.Ring, samplers.Uniform]:
    ring = storage.Ring(_CAPACITY, folder) if folder else storage.in_device_memory(_CAPACITY)
    ages = np.arange(_WRITTEN) % _EPISODE_STEPS
    makers: dict[str, Callable[[], samplers.Uniform]] = {
        "uniform": lambda: samplers.Uniform(_CAPACITY),
        "without replacement": lambda: samplers.WithoutReplacement(_CAPACITY),
        "slices": lambda: samplers.Slices(_CAPACITY, ages=ages, worlds=1, length=_SLICE_STEPS),
        "prioritised": lambda: samplers.Prioritized(_CAPACITY),
    }
    sampler = makers[sampler_name]()
    ring.extend(items)
    sampler.allow(0, ring.written)
    return ring, sampler


def _peer_buffer(sampler_name: str, folder: Path | None, items: TensorDict) -> data.ReplayBuffer:
    if folder:
        peer_storage = data.LazyMemmapStorage(_CAPACITY, scratch_dir=tempfile.mkdtemp(dir=folder))
    else:
        peer_storage = data.LazyTensorStorage(_CAPACITY)
    makers = {
        "uniform": data.RandomSampler,
        "without replacement": data.SamplerWithoutReplacement,
        "slices": lambda: data.SliceSampler(num_slices=_BATCH // _SLICE_STEPS, traj_key="episode", cache_values=True),
        "prioritised": lambda: data.PrioritizedSampler(_CAPACITY, samplers.ALPHA, samplers.BETA),
    }
    buffer = data.ReplayBuffer(storage=peer_storage, sampler=makers[sampler_name](), batch_size=_BATCH)
    buffer.extend(items)
    return buffer


def _extend_and_sample(capacity: int) -> Case:
    """Time rounds of writing 10,000 numbers and sampling three."""
    batch_size = 3
    rng = np.random.default_rng(0)
    values = rng.standard_normal((10_000, 1), np.float32)
    items = {"x": values}
    ring = storage.in_device_memory(capacity)
    sampler = samplers.Uniform(capacity)
    tensor = torch.tensor(values)
    peer_storage = data.LazyTensorStorage(capacity, compilable=True)
    buffer = data.ReplayBuffer(storage=peer_storage, batch_size=batch_size, compilable=True)

    def ours() -> tuple[np.ndarray, jax.Array]:
        for _ in range(_ROUNDS):
            ring.extend(items)
            sampler.allow(ring.oldest, ring.written)
            positions = sampler.draw(rng, batch_size)
            batch = jax.device_put(ring.take(positions)["x"])
        return positions, batch.block_until_ready()

    def peer_round() -> torch.Tensor:
        buffer.extend(tensor)
        return buffer.sample()

    def repeat(one_round: Call) -> None:
        for _ in range(_ROUNDS):
            one_round()

    positions, batch = ours()
    torch.compiler.reset()
    return Case(
        f"replay extend and sample, capacity {capacity:,}",
        _error(np.array_equal(batch, values[positions % len(values)])),
        ours,
        eager=[functools.partial(repeat, peer_round)],
        compiled=functools.partial(repeat, torch.compile(peer_round)),
    )


def _serialisation() -> Case:
    """Time an array's way from the device to bytes, against the quickest of three for a tensor. It is JAX's code."""
    frame = np.random.default_rng(0).integers(256, size=(1, 4, 84, 84), dtype=np.uint8)
    array = jax.device_put(frame)
    tensor = torch.tensor(frame)

    def ours() -> bytes:
        return np.asarray(array).tobytes()

    def through_numpy() -> bytes:
        return tensor.numpy().tobytes()

    eager: list[Call] = [through_numpy, lambda: pickle.dumps(tensor), lambda: torch.save(tensor, io.BytesIO())]
    return Case("serialisation", _error(ours() == through_numpy()), ours, eager)


def _error(correct: bool) -> float:
    return 0.0 if correct else 1.0
