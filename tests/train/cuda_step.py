"""Run by test_scale.py with one device: a training step, as it is built on a GPU, lowers for CUDA."""

import re

import jax

import mjxsim
from mjxsim.tasks import Reach
from train.algorithms.ppo import PPO, Transition
from train.config import Config
from train.networks import Agent

jax.default_backend = lambda: "gpu"


class OnKernels(Reach):
    def prepare(self, scene):
        super().prepare(scene)
        self.cameras = {name: options | {"backend": "gpu"} for name, options in self.cameras.items()}


env, key = mjxsim.make(OnKernels(), 4096), jax.random.key(0)
ppo = PPO(Agent(env.action_size), Config(worlds=4096, rollout=1, minibatches=1))
state, obs = jax.eval_shape(mjxsim.Env.reset, env, key)


def training_step(env, learner, state, obs):
    action = ppo.policy(learner.params, obs)[0]
    state, step = env.step(state, action)
    ending = (step.terminated, step.truncated, ~step.info["invalid"], {"privileged": step.info["privileged"]})
    steps = jax.tree.map(lambda x: x[None], Transition(obs, action, action[:, 0], step.reward, *ending))
    return ppo.update(learner, steps, key, ()), state, step.obs


def for_cuda(function, *arguments):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()


program = for_cuda(training_step, env, jax.eval_shape(ppo.init, key, obs), state, obs)
calls = set(re.findall(r"custom_call @(\w+)", program))
assert any("mosaic_gpu" in call for call in calls), calls
assert all(re.match("mosaic_gpu|LayoutConstraint|cu_|cusolver|cublas", call) for call in calls), (
    f"a host callback among {calls}"
)

program = for_cuda(mjxsim.Env.step, env, state, jax.ShapeDtypeStruct((4096, env.action_size), "f4"))
products = [line for line in program.splitlines() if "dot_general" in line and "f32" in line]
assert products and all("HIGHEST" in line for line in products), "TF32 would move a joint or a pixel"
sorts = re.findall(r'"stablehlo.sort"\(([^)]*)\)[^\n]*\n[^\n]*\n[^\n]*compare +LT[^\n]*tensor<ui(\d+)>', program)
assert {(operands.count("%"), bits) for operands, bits in sorts} == {(1, "32"), (2, "64")}, "radix sorts take one key"
corners = "x".join(map(str, next(iter(env._renderers.values()))._scene.cloud.geometry.shape))
assert f"tensor<{corners}xf32>" in program and not re.search(rf"tensor<(\d\d+|[2-9])x{corners}xf32>", program), (
    "a copy of the scan"
)
