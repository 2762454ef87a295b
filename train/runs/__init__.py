"""The run folder: its configuration, checkpoints and their migrations, logs and identity."""
