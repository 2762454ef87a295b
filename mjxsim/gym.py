"""An Env behind Gymnasium's vector API. It needs the `gym` extra."""

from mjxsim.adapters.gymnasium import VectorEnv

__all__ = ["VectorEnv"]
