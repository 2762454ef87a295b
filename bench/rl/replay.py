"""Replay buffers. Our batches are put on the device, as the learner takes them; the error is of what was read back."""

import functools
import io
import itertools
import logging
import pickle
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
from tensordict import TensorDict
from torchrl import data

from bench.measure import Unavailable
from bench.rl.case import Case
from train.replay import samplers, storage

_CAPACITY, _BATCH, _WRITTEN, _EPISODE, _SLICE = 10_000, 256, 400, 40, 32
_SAMPLERS = ("uniform", "without replacement", "prioritised", "slices")


def _items() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(_WRITTEN, 3, 32, 32), dtype=np.uint8)
    return {
        "floats": rng.standard_normal((_WRITTEN, 5), np.float32),
        "pixels": pixels,
        "episode": np.arange(_WRITTEN, dtype=np.int32) // _EPISODE,
    }


def _ours(folder: Path | None, sampler: str, items: dict[str, Any]) -> tuple[storage.Ring, samplers.Uniform]:
    ring = storage.Ring(_CAPACITY, folder) if folder else storage.in_device_memory(_CAPACITY)
    slices = functools.partial(samplers.Slices, ages=np.arange(_WRITTEN) % _EPISODE, worlds=1, length=_SLICE)
    kinds: Any = (samplers.Uniform, samplers.WithoutReplacement, samplers.Prioritized, slices)
    chosen = kinds[_SAMPLERS.index(sampler)](_CAPACITY)
    ring.extend(items)
    chosen.allow(0, ring.written)
    return ring, chosen


def _theirs(folder: Path | None, sampler: str, items: Any) -> Any:
    kept = (
        data.LazyMemmapStorage(_CAPACITY, scratch_dir=tempfile.mkdtemp(dir=folder))
        if folder
        else data.LazyTensorStorage(_CAPACITY)
    )
    kinds = (
        data.RandomSampler,
        data.SamplerWithoutReplacement,
        lambda: data.PrioritizedSampler(_CAPACITY, samplers.ALPHA, samplers.BETA),
        lambda: data.SliceSampler(num_slices=_BATCH // _SLICE, traj_key="episode", cache_values=True),
    )
    buffer = data.ReplayBuffer(storage=kept, sampler=kinds[_SAMPLERS.index(sampler)](), batch_size=_BATCH)
    buffer.extend(items)
    return buffer


def _buffer_cases(folder: Path | None, sampler: str) -> Iterator[Case]:
    items, rng = _items(), np.random.default_rng(0)
    tensors = TensorDict(jax.tree.map(torch.tensor, items), [_WRITTEN])
    (ring, chosen), buffer = _ours(folder, sampler, items), _theirs(folder, sampler, tensors)

    def sample() -> Any:
        positions = chosen.draw(rng, _BATCH)
        return positions, chosen.weights(positions), jax.block_until_ready(jax.device_put(ring.take(positions)))

    positions, _, batch = sample()
    error = float(any((batch[name] != x[positions]).any() for name, x in items.items()) or len(positions) != _BATCH)
    label = f"{'memory-mapped' if folder else 'in memory'}, {sampler}"
    torch.compiler.reset()
    yield Case(f"replay sample, {label}", error, sample, [buffer.sample], torch.compile(buffer.sample))
    # Without replacement TorchRL's iterator ends with each pass, so it is begun again.
    batches = itertools.chain.from_iterable(itertools.repeat(buffer))
    yield Case(f"replay iterate, {label}", error, iter(sample, None).__next__, [batches.__next__])
    populate = functools.partial(_ours, folder, sampler, items), functools.partial(_theirs, folder, sampler, tensors)
    yield Case(f"replay populate, {label}", error, populate[0], [populate[1]])


def _extend_and_sample(capacity: int) -> Case:
    rng, ring, chosen = np.random.default_rng(0), storage.in_device_memory(capacity), samplers.Uniform(capacity)
    rows = {"x": (values := rng.standard_normal((10_000, 1), np.float32))}
    buffer = data.ReplayBuffer(storage=data.LazyTensorStorage(capacity, compilable=True), batch_size=3, compilable=True)
    tensor = torch.tensor(values)

    def ours() -> Any:
        for _ in range(100):
            ring.extend(rows)
            chosen.allow(ring.oldest, ring.written)
            batch = jax.device_put(ring.take(positions := chosen.draw(rng, 3))["x"])
        return positions, batch.block_until_ready()

    def one_round() -> Any:
        buffer.extend(tensor)
        return buffer.sample()

    def theirs(one_round: Any) -> None:
        for _ in range(100):
            one_round()

    positions, batch = ours()
    torch.compiler.reset()
    eager, compiled = (functools.partial(theirs, own) for own in (one_round, torch.compile(one_round)))
    error = float((batch != values[positions % len(values)]).any())
    return Case(f"replay extend and sample, capacity {capacity:,}", error, ours, [eager], compiled)


def _serialisation() -> Case:
    """An array on the device to bytes, against the quickest of three ways from a tensor. It is JAX's code alone."""
    frame = np.random.default_rng(0).integers(256, size=(1, 4, 84, 84), dtype=np.uint8)
    array, tensor = jax.device_put(frame), torch.tensor(frame)

    def ours() -> bytes:
        return np.asarray(array).tobytes()

    ways = [lambda: tensor.numpy().tobytes(), lambda: pickle.dumps(tensor), lambda: torch.save(tensor, io.BytesIO())]
    return Case("serialisation", float(ours() != ways[0]()), ours, list(ways))


def cases() -> Iterator[Case]:
    logging.getLogger("torchrl").setLevel(logging.WARNING)  # it reports each new storage
    yield from map(_extend_and_sample, (10_000, 100_000, 1_000_000))
    yield _serialisation()
    for sampler, mapped in itertools.product(sorted(_SAMPLERS, key="prioritised".__eq__), (False, True)):
        if sampler == "prioritised" and "torchrl._torchrl" not in sys.modules:
            raise Unavailable("TorchRL's prioritised sampler needs the torch release that TorchRL was built for")
        with tempfile.TemporaryDirectory() as folder:
            yield from _buffer_cases(Path(folder) if mapped else None, sampler)
