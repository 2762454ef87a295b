"""Returns and losses against TorchRL's, in value and gradient."""

import pytest

from train.algorithms import OFF_POLICY, ON_POLICY, td3

pytestmark = pytest.mark.usefixtures("torchrl")


@pytest.mark.parametrize("kind", ["GAE", "TD(0)", "TD(1)", "TD(lambda)"])
def test_returns(kind):
    from bench.rl.returns import case

    assert case(kind, 5, 30, 0.95).error < 1e-5


@pytest.mark.parametrize("algo", [*ON_POLICY, *OFF_POLICY])
def test_losses(algo):
    from bench.rl.losses import Problem

    assert max(Problem(algo, seed=1).errors()) < 1e-4


def test_the_comparison_notices_a_wrong_constant(monkeypatch):
    from bench.rl.losses import Problem

    problem = Problem("td3")
    monkeypatch.setattr(td3, "NOISE_CLIP", 0.1)
    assert max(problem.errors()) > 1e-4
