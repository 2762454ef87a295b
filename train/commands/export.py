"""`mjxsim train export`."""

from pathlib import Path

from train.commands.shared_flags import NO_OVERRIDES, Overrides


def export(run: Path, /, *, out: Path, overrides: Overrides = NO_OVERRIDES) -> None:
    """Write a run's policy as policy.onnx and policy.json, which run without mjxsim.

    Args:
        run: The run's folder.
        out: A folder that holds no policy yet.
    """
    error = overrides.open(run).export(out)
    print(f"wrote policy.onnx and policy.json in {out}; onnxruntime agrees to {error:.1e}")
