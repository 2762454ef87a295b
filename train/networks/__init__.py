"""Networks, as Flax modules. An observation passes through them in this order:

    inputs.py     What no gradient trains: smaller pictures, random shifts, normalisation and a frozen encoder.
    encoders.py   From a batch of observations to features; resnet.py is one more, and custom.py takes the user's own.
    memory.py     A GRU over an episode's features.
    agents.py     Actors and critics: `Agent` for on-policy learners, `Nets` for off-policy ones.

actor.py joins them, from an observation to an action. choice.py gives the encoder for a value of `--network`, and a new
built-in one is named there. convolutions.py keeps any network fast on a CPU, by way of jaxprs.py.

Give every layer a `name`, and never change one: checkpoints store parameters by name, and Flax derives a layer's
initial weights from it. tests/train/networks/test_agents.py lists the names.
"""

from train.networks.agents import Agent, Gaussian, Nets
from train.networks.encoders import Encoder, Obs, Params, actor_inputs, critic_inputs

__all__ = ["Agent", "Encoder", "Gaussian", "Nets", "Obs", "Params", "actor_inputs", "critic_inputs"]
