"""The networks, as Flax modules.

    encoders.py     From a batch of observations to features, and what the actor and the critic may each see.
    agents.py       Actors and critics on those features: `Agent` for on-policy learners, `Nets` for off-policy ones.
    onnx_actor.py   The actor again, as an ONNX graph.

There is one network, which checkpoints call "keypoints". To add another beside it:

1. Write an image encoder in encoders.py, or a whole actor or critic in agents.py.
2. Add a flag to `Config` whose default is today's network. Pass it to `Agent` in loops/on_policy.py, and to
   `Nets.for_pixels` in loops/off_policy.py.
3. Store that flag in the manifest, in place of `schema.NETWORK`, so that a run opens with its own network.
4. Give the actor its twin in onnx_actor.py, if it is to be exported.

Give every layer a `name`, and never change one: checkpoints store parameters by name, and Flax derives a layer's
initial weights from it. tests/train/networks/test_agents.py lists the names.
"""

from train.networks.agents import Agent, ExportedActor, Gaussian, Nets, Params
from train.networks.encoders import Obs, actor_inputs, critic_inputs

__all__ = ["Agent", "ExportedActor", "Gaussian", "Nets", "Obs", "Params", "actor_inputs", "critic_inputs"]
