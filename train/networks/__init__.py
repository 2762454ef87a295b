"""The networks, as Flax modules.

    encoders.py     From a batch of observations to features, and what the actor and the critic may each see.
    agents.py       Actors and critics on those features: `Agent` for on-policy learners, `Nets` for off-policy ones.
    onnx_actor.py   The actor again, as an ONNX graph.

To add a network, write an image encoder in encoders.py and call it from `encode`, or a whole actor or critic in
agents.py and build it in `Agent.network` or `Nets.for_pixels`. An actor needs its twin in onnx_actor.py to be exported.

Give every layer a `name`, and never change one: checkpoints store parameters by name, and Flax derives a layer's
initial weights from it. tests/train/networks/test_agents.py lists the names.
"""

from train.networks.agents import Agent, ExportedActor, Gaussian, Nets, Params
from train.networks.encoders import Obs, actor_inputs, critic_inputs

__all__ = ["Agent", "ExportedActor", "Gaussian", "Nets", "Obs", "Params", "actor_inputs", "critic_inputs"]
