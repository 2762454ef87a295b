"""One PPO step on a published problem, by each side. A side's `build()` gives step() -> loss and tensors()."""
