"""Replay against plain lists of what was written."""

import jax
import numpy as np
import pytest
import slider

import mjxsim
from render.common.errors import UserError
from train.algorithms.common import Batch
from train.config import Config
from train.replay import samplers, shards, storage
from train.replay.transitions import Replay, rows_of, stack_frames


@pytest.mark.parametrize("kind", ["host", "mapped", "device"])
def test_a_ring_holds_the_newest_rows(kind, tmp_path):
    rng = np.random.default_rng(0)
    written = np.zeros((0, 2, 3), np.uint8)
    ring = storage.DeviceRing(10) if kind == "device" else storage.Ring(10, tmp_path if kind == "mapped" else None)
    for count in (3, 7, 1, 25, 4, 10):
        new = rng.integers(256, size=(count, 2, 3), dtype=np.uint8)
        ring.extend({"x": new})
        written = np.concatenate([written, new])
        np.testing.assert_array_equal(ring.take(np.arange(ring.oldest, ring.written))["x"], written[-10:])


@pytest.mark.parametrize(
    ("name", "kind", "stored"),
    [
        ("uniform", samplers.Uniform, {"window"}),
        ("epochs", samplers.WithoutReplacement, {"window", "order", "left"}),
        ("prioritized", samplers.Prioritized, {"window", "priority", "sums", "most"}),
        ("slices", samplers.Slices, {"window"}),
    ],
)
def test_each_value_of_the_flag_names_a_sampler_whose_stored_state_keeps_its_names(name, kind, stored):
    config = Config.of(algo="sac", sampler=name)
    sampler = samplers.named(config.replay.sampler, np.zeros(8, int), worlds=2, slice_length=2)
    assert type(sampler) is kind and sampler.state.keys() == stored
    assert sampler.uses_td_errors == (name == "prioritized")


def test_without_replacement_each_row_comes_once_a_pass():
    rng = np.random.default_rng(0)
    sampler = samplers.WithoutReplacement(20)
    sampler.allow(5, 25)
    drawn = np.concatenate([sampler.draw(rng, 6) for _ in range(7)])
    assert sorted(drawn[:20]) == sorted(drawn[20:40]) == list(range(5, 25))
    sampler.allow(20, 40)
    assert sampler.draw(rng, 30).min() >= 20


def test_prioritised_draws_follow_the_errors():
    rng = np.random.default_rng(0)
    sampler = samplers.Prioritized(50)
    sampler.allow(0, 40)
    sampler.allow(30, 75)
    errors = rng.uniform(0, 3, 40)
    sampler.update_priorities(np.arange(30, 70), errors)
    priority = np.append(errors, [1] * 5) ** samplers.ALPHA
    counts = np.bincount(sampler.draw(rng, 200_000), minlength=80)
    assert not counts[:30].any() and not counts[75:].any()
    np.testing.assert_allclose(counts[30:75] / 200_000, priority / priority.sum(), atol=2e-3)
    np.testing.assert_allclose(
        sampler.weights(np.arange(30, 75)), (priority / priority.min()) ** -samplers.BETA, rtol=1e-3
    )


def test_slices_stay_within_an_episode():
    ages = np.array([[0, 1, 2, 0, 1, 2, 3, 4], [0, 0, 1, 2, 3, 0, 1, 0]]).T.ravel()
    sampler = samplers.Slices(16, ages, 2, 3)
    sampler.allow(2, 16)
    slices = sampler.draw(np.random.default_rng(0), 600).reshape(-1, 3)
    assert set(slices[:, 0]) == {3, 5, 6, 8, 10} and (np.diff(slices) == 2).all()
    too_long = samplers.Slices(16, ages, 2, 6)
    too_long.allow(0, 16)
    assert sampler.ready() and not too_long.ready()
    with pytest.raises(UserError, match="lower --slice-length"):
        too_long.draw(np.random.default_rng(0), 6)


@pytest.mark.parametrize("ring", [storage.Ring, storage.DeviceRing])
def test_transitions_are_what_the_env_gave_though_frames_are_stored_once(cpu, tmp_path, ring):
    rng = np.random.default_rng(0)
    env = mjxsim.make(slider.Slider(fence=0.08), 2, slider.scene(), frame_stack=3, final_obs=True)
    replay = Replay(ring(40), 2, {"top": 3}, env.task.max_steps)
    state, obs = env.reset(jax.random.key(0))
    seen = []
    for _ in range(53):
        action = rng.uniform(-1, 1, (2, 1)).astype(np.float32)
        after, step = env.step(state, action)
        replay.extend(rows_of(env, state, obs, action, step))
        seen.append((Batch(obs, action, step.reward, step.terminated, step.final_obs, np.ones(2)), step.truncated))
        state, obs = after, step.obs

    shards.save(tmp_path, replay, keep_from=0)
    (span,) = shards.spans(tmp_path)
    restored = Replay(ring(40), 2, {"top": 3}, env.task.max_steps)
    restored.ring.written = span.first
    restored.extend(shards.read(tmp_path, span))
    for each in (replay, restored):
        positions, batches = each.sample(rng, 500)
        batch = stack_frames(jax.tree.map(lambda x: x[:, 0], batches))
        expected, truncated = jax.tree.map(lambda *x, at=positions[:, 0]: np.concatenate(x)[at], *seen)
        assert batch.terminated.any() and truncated.any() and len(np.unique(positions)) == 34
        goes_on = ~expected.terminated  # after the others, nothing is read
        batch = batch._replace(next_obs={name: x[goes_on] for name, x in batch.next_obs.items()})
        expected = expected._replace(next_obs={name: x[goes_on] for name, x in expected.next_obs.items()})
        jax.tree.map(np.testing.assert_array_equal, batch, expected)

    stored = np.load(span.path(tmp_path))
    assert stored["obs/top"].shape == (40, 16, 16, 3) and len(stored["final/top"]) == stored["truncated"].sum() < 8


def plain_rows(count, truncated=False):
    rows = dict.fromkeys(("invalid", "terminated"), np.zeros(count, bool))
    rows |= dict.fromkeys(("obs/x", "action", "reward"), np.ones(count))
    return rows | {"truncated": np.full(count, truncated), "age": np.arange(count)}


def test_a_truncated_step_teaches_nothing_only_if_what_followed_is_unknown():
    replay = Replay(storage.Ring(8), 1, {}, max_steps=1)
    replay.extend(plain_rows(1, truncated=True))  # as format 1 stored it
    replay.extend(plain_rows(1, truncated=True) | {"final/x": np.full(1, 7.0)})
    replay.extend(plain_rows(1, truncated=True) | {"final/x": np.full(1, np.nan), "invalid": np.ones(1, bool)})
    replay.extend(plain_rows(2) | {"final/x": np.full(2, 9.0)})
    positions, batch = replay.sample(np.random.default_rng(0), 100)
    np.testing.assert_array_equal(batch.weight, np.array([0, 1, 0, 1])[positions])
    np.testing.assert_array_equal(batch.next_obs["x"], np.array([1, 7, 1, 1])[positions])


def test_missing_and_damaged_files_are_named(tmp_path):
    replay = Replay(storage.Ring(8), 1, {}, max_steps=9)
    for _ in range(3):
        replay.extend(plain_rows(4))
        shards.save(tmp_path, replay, 0)
    assert shards.covering(tmp_path, 5, 12) == [(4, 8), (8, 12)]
    (tmp_path / "4-8.npz").write_bytes((tmp_path / "4-8.npz").read_bytes()[:-9])
    with pytest.raises(UserError, match=r"4-8\.npz: damaged"):
        shards.read(tmp_path, shards.Span(4, 8))
    (tmp_path / "0-4.npz").rename(tmp_path / "0-3.npz")
    with pytest.raises(UserError, match="its rows do not match its name"):
        shards.read(tmp_path, shards.Span(0, 3))
    (tmp_path / "0-3.npz").rename(tmp_path / "0-4.npz")
    (tmp_path / "4-8.npz").unlink()
    with pytest.raises(UserError, match="rows from 4 on is missing"):
        shards.covering(tmp_path, 0, 12)
