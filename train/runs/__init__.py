"""The run folder: its configuration, checkpoints, logs and identity."""
