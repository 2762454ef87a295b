"""The stored names of arrays are fixed, whatever the code calls them and however it nests them."""

import ast
import collections
import dataclasses
import inspect
import types
from typing import NamedTuple

import jax
import mujoco
import numpy as np
import optax
import pytest
from mujoco import mjx

import mjxsim
import render
from mjxsim.env import state as env_state
from train.runs import migrations, schema

MANIFEST = schema.Manifest(network="keypoints", learner="sac", engine="mjx", devices=1)
KEY = jax.random.key(0)
ROW = np.zeros(1)
PARAMS = {"actor": {"Dense_0": {"kernel": np.zeros((2, 3))}}, "critic": [np.zeros(2), np.zeros(2)]}
Memory = collections.namedtuple("Memory", ["goal", "key"])


def numbered(tree, first):
    """The tree with another number in each array, so that no two can be confused."""
    leaves, structure = jax.tree.flatten(tree)
    return structure.unflatten(
        jax.random.key(number) if is_key(leaf) else np.full(np.shape(leaf), number, np.float32)
        for number, leaf in enumerate(leaves, first)
    )


@pytest.fixture(scope="module")
def data():
    return mjx.make_data(mujoco.MjModel.from_xml_string("<mujoco/>"))


def blank_state(data, env_state_class=mjxsim.EnvState, state_class=mjxsim.State, look_class=render.Look):
    """Its fields are given by position, so that the classes may have any names for them."""
    sim = state_class(data, ROW, ROW, {"opt.gravity": ROW}, ROW)
    look = look_class({"arm/it's": ROW}, {"arm/it's": ROW})
    return env_state_class(sim, {"a": (Memory(ROW, KEY), ROW)}, look, ROW, KEY, ROW, ROW, {"wrist": ROW})


def optimizer_state(*before_adam):
    adam = optax.chain(*before_adam, optax.adam(optax.linear_schedule(1, 0, 10)))
    optimizer = optax.partition({"actor": adam, "critic": adam}, {"actor": "actor", "critic": "critic"})
    return jax.eval_shape(optimizer.init, PARAMS)


def snapshot(state, optimizer, first):
    return numbered(
        schema.Snapshot(PARAMS, optimizer, (schema.Worlds(state, {"wrist": ROW}, ROW),), {"written": ROW}), first
    )


def renamed(record):
    fields = [(f"{field.name}_renamed", object) for field in dataclasses.fields(record)]
    return jax.tree_util.register_dataclass(dataclasses.make_dataclass(record.__name__, fields))


def state_classes_after_a_rename():
    """EnvState, State and Look, with every field renamed as an editor would: in the code, but not in strings."""
    classes = (mjxsim.EnvState, mjxsim.State, render.Look)
    names = {field.name for record in classes for field in dataclasses.fields(record)}
    tree = ast.parse(inspect.getsource(env_state))
    slots = {ast.Name: "id", ast.Attribute: "attr", ast.keyword: "arg", ast.arg: "arg"}
    for node in ast.walk(tree):
        slot = slots.get(type(node))
        if slot and getattr(node, slot) in names:
            setattr(node, slot, getattr(node, slot) + "_renamed")
    module = {"__name__": __name__}
    exec(compile(tree, "renamed", "exec", dont_inherit=True), module)
    module["State"] = renamed(mjxsim.State)
    module["render"] = types.SimpleNamespace(Look=renamed(render.Look))
    return module["EnvState"], module["State"], module["render"].Look


def is_key(leaf):
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def values(tree):
    return [(jax.random.key_data(leaf) if is_key(leaf) else leaf).tolist() for leaf in jax.tree.leaves(tree)]


def test_a_checkpoint_opens_after_fields_are_renamed_and_the_optimiser_is_nested_anew(data, tmp_path):
    class Carried(NamedTuple):
        moments: object
        slow_copy: object

    before = snapshot(blank_state(data), {"adam": optimizer_state(), "target": PARAMS}, first=1)
    checkpoint = schema.Checkpoint(0, MANIFEST, schema.to_arrays(before))
    state = blank_state(data, *state_classes_after_a_rename())
    assert hasattr(state.sim_renamed, "data_renamed") and not hasattr(state, "steps")
    like = snapshot(state, Carried(optimizer_state(optax.clip(1)), PARAMS), first=1000)
    assert values(schema.read_snapshot(checkpoint, like, tmp_path)) == values(before)


def test_the_names(data):
    arrays = schema.to_arrays(snapshot(blank_state(data), optimizer_state(), first=1))
    assert {"physics/data/qpos", "engine/mjx/contact/dist"} < arrays.keys()
    expected = """
        episode/steps episode/key episode/action_delay episode/actions episode/frames/wrist
        task/memory/a/0/goal task/memory/a/0/key task/memory/a/1 look/visible/arm/it's look/color/arm/it's
        physics/diverged physics/overflow physics/model/opt.gravity physics/qpos_remainder
        parameters/actor/Dense_0/kernel parameters/critic/0 parameters/critic/1 observation/wrist totals replay/written
        optimizer/actor/adam/count optimizer/actor/schedule/count
        optimizer/actor/adam/mu/actor/Dense_0/kernel optimizer/actor/adam/nu/actor/Dense_0/kernel
        optimizer/critic/adam/count optimizer/critic/schedule/count optimizer/critic/adam/mu/critic/0
        optimizer/critic/adam/mu/critic/1 optimizer/critic/adam/nu/critic/0 optimizer/critic/adam/nu/critic/1
    """
    assert {name for name in arrays if not name.startswith(("physics/data/", "engine/mjx/"))} == set(expected.split())


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("['state'].memory['a'][0].goal", "task/memory/a/0/goal"),
        ("['state'].memory[<flat index 1>]", "task/memory/1"),
        ("['state'].look.color[\"arm/it's\"]", "look/color/arm/it's"),
        ("['state'].look.visible['a]b']", "look/visible/a]b"),
        ("['state'].sim._leaves['opt.gravity']", "physics/model/opt.gravity"),
        ("['order']", "replay/order"),
        ("['left']", "replay/left"),
    ],
)
def test_paths_of_format_1_that_no_stored_run_has(path, name):
    assert migrations.format_2_name(path) == name


def test_what_does_not_fit_is_refused(data, tmp_path):
    like = snapshot(blank_state(data), optimizer_state(), first=1)
    arrays = schema.to_arrays(like)
    for name in ("episode/actions", "parameters/critic/0"):
        reshaped = schema.Checkpoint(0, MANIFEST, arrays | {name: np.zeros(7)})
        with pytest.raises(ValueError, match=f"{tmp_path}: saved with another shape of {name}"):
            schema.read_snapshot(reshaped, like, tmp_path)
    unknown = schema.Checkpoint(0, dataclasses.replace(MANIFEST, network="transformer"), arrays)
    with pytest.raises(ValueError, match=r"'transformer'.*upgrade mjxsim"):
        schema.read_parameters(unknown, PARAMS, tmp_path)


def test_an_optimiser_state_without_a_name_cannot_be_saved(data):
    with pytest.raises(NotImplementedError, match="optimizer/actor has no stored name"):
        schema.to_arrays(snapshot(blank_state(data), optimizer_state(optax.trace(0.9)), first=1))
