"""The training loops, and the rollouts that feed them."""
