"""TorchRL's benchmark workloads, for both sides. Each module's `cases` yields them as a Case."""
