"""An Env behind Gymnasium's APIs. It needs the `gym` extra."""

from mjxsim.adapters.gymnasium import SingleEnv, VectorEnv

__all__ = ["SingleEnv", "VectorEnv"]
