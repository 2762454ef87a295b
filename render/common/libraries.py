"""Loading the C++ libraries that are built when mjxsim is installed."""

import ctypes
import importlib.metadata
import os
from pathlib import Path

_PACKAGES = Path(__file__).parents[2]


def load_library(folder: str, name: str) -> ctypes.CDLL:
    """Load the library `name`, from a folder such as "render/backends/cpu". Raises OSError if it was not built."""
    for root in _candidate_folders(folder):
        path = root / f"lib{name}.so"
        if path.is_file():
            return ctypes.CDLL(str(path))
    raise OSError(f"lib{name}.so was not built; install a C++17 compiler and reinstall mjxsim")


def _candidate_folders(folder: str) -> list[Path]:
    instrumented = os.environ.get("MJXSIM_LIBRARIES")  # .ci/sanitize builds its own
    if instrumented:
        return [Path(instrumented)]
    # An editable install keeps what it built apart from the source.
    distributions = importlib.metadata.distributions(name="mjxsim")
    return [_PACKAGES / folder, *(Path(str(distribution.locate_file(folder))) for distribution in distributions)]
