"""Stages for splats, in order: `clusters`, `project`, `sort` and `blend`."""
