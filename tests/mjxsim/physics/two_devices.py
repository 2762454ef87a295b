"""Run by test_sim.py with two CPU devices."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mjxsim import Scene
from mjxsim.sim import Sim
from render.common.devices import place, use_every_core

SLIDER = """<mujoco><worldbody><camera name="top" pos="0 0 1"/>
<body><joint name="rail" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/></body></worldbody>
<actuator><motor joint="rail"/></actuator></mujoco>"""

use_every_core()
assert jax.device_count() == 2, "the user's count must stand"
scene = Scene.from_spec(mujoco.MjSpec.from_string(SLIDER), {})
key = jax.random.key(0)
ctrl = jnp.arange(4.0)[:, None]
mesh = Mesh(np.array(jax.devices()), ("mine",))


def rollout(sim, state, ctrl):
    return jax.lax.scan(lambda state, _: (sim.step(state, ctrl), None), state, length=2)[0]


for physics in ("mujoco", "mjx"):
    sim = Sim(scene, worlds=4, substeps=50, physics=physics)
    start = sim.reset(key)
    state = sim.step(start, ctrl)
    with jax.transfer_guard("disallow"):
        state = jax.block_until_ready(sim.step(state, ctrl))
    assert [shard.data.shape for shard in state.data.qpos.addressable_shards] == [(2, 1)] * 2
    assert sim._jit_step._cache_size() == 1
    np.testing.assert_allclose(state.data.qvel, 2 * sim.dt * ctrl, rtol=1e-5)

    mine = jax.device_put(start, NamedSharding(mesh, PartitionSpec("mine")))
    specs = {"in_specs": (PartitionSpec(), *[PartitionSpec("mine")] * 2), "out_specs": PartitionSpec("mine")}
    inside = jax.jit(jax.shard_map(rollout, mesh=mesh, check_vma=False, **specs))(sim, mine, ctrl)
    np.testing.assert_array_equal(inside.data.qpos, state.data.qpos)

camera = sim.camera("top", width=32, height=32, outputs=("depth",))
sim.render(camera, start)
with jax.transfer_guard("disallow"):
    depth = sim.render(camera, state).depth
assert sim._jit_render._cache_size() == 1
assert [shard.data.shape for shard in depth.addressable_shards] == [(2, 32, 32)] * 2
assert np.any(depth[0] != depth[3])

first, second = (shard.data for shard in place(jnp.arange(100_000.0), worlds=4, shared=True).addressable_shards)
assert first.unsafe_buffer_pointer() == second.unsafe_buffer_pointer(), "CPU devices must share one copy of a scan"
np.testing.assert_array_equal(second, np.arange(100_000.0))
