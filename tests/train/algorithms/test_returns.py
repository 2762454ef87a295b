import numpy as np
import pytest

from train.algorithms.returns import Rewards, gae, td0, td1, td_lambda


def n_step(steps, start, world, n):
    """The return of at most n steps, which bootstraps wherever it stops unless the episode terminated."""
    total = 0
    for t in range(start, len(steps.reward)):
        total += 0.9 ** (t - start) * steps.reward[t, world]
        if steps.terminated[t, world]:
            return total
        if steps.truncated[t, world] or t in (start + n - 1, len(steps.reward) - 1):
            return total + 0.9 ** (t - start + 1) * steps.next_value[t, world]


@pytest.mark.parametrize("seed", range(5))
def test_returns_are_their_definitions(seed):
    rng = np.random.default_rng(seed)
    reward, value, next_value = rng.normal(size=(3, 12, 4)).astype(np.float32)
    steps = Rewards(reward, next_value, *(rng.random((2, 12, 4)) < 0.15))
    value[1:] = np.where((steps.terminated | steps.truncated)[:-1], value[1:], next_value[:-1])
    by_length = np.array([[[n_step(steps, t, w, n) for w in range(4)] for t in range(12)] for n in range(1, 13)])
    mixed = np.tensordot([*(0.2 * 0.8 ** np.arange(11)), 0.8**11], by_length, 1)
    np.testing.assert_allclose(td0(steps, 0.9), by_length[0], atol=1e-5)
    np.testing.assert_allclose(td1(steps, 0.9), by_length[-1], atol=1e-5)
    np.testing.assert_allclose(td_lambda(steps, 0.9, 0.8), mixed, atol=1e-5)
    np.testing.assert_allclose(gae(steps, value, np.full((12, 4), 0.9), 0.8), mixed - value, atol=1e-5)
