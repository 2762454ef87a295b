"""The built-in tasks in Gymnasium's registry."""

import importlib.util
import warnings

from mjxsim.tasks.finding import BUILT_IN


def register_with_gymnasium() -> None:
    """Make ids such as "mjxsim/Reach-v0" known, if Gymnasium is installed."""
    if importlib.util.find_spec("gymnasium") is None:
        return
    with warnings.catch_warnings():  # Gymnasium adds a filter, and importing mjxsim must not.
        import gymnasium

    for name, task in BUILT_IN.items():
        gymnasium.register(
            f"mjxsim/{task.__name__}-v0",
            entry_point="mjxsim.adapters.gymnasium:make_single",
            vector_entry_point="mjxsim.adapters.gymnasium:make_vector",
            kwargs={"task": name},
        )
