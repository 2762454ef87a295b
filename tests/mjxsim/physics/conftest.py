import dataclasses

import jax
import mujoco
import numpy as np
import pytest

from mjxsim import Scene


@pytest.fixture(scope="session")
def scene_of():
    """A Scene from MJCF text or a path, with some options changed."""

    def build(source, **options):
        spec = mujoco.MjSpec.from_string(source) if isinstance(source, str) else mujoco.MjSpec.from_file(str(source))
        for name, value in options.items():
            setattr(spec.option, name, value)
        return Scene.from_spec(spec, {})

    return build


@pytest.fixture(scope="session")
def with_data():
    """A state with some fields of its data replaced."""

    def replace(state, **fields):
        fields = {name: np.asarray(value, getattr(state.data, name).dtype) for name, value in fields.items()}
        return dataclasses.replace(state, data=state.data.replace(**fields))

    return replace


@pytest.fixture(scope="session")
def same_bits():
    """Which worlds two states agree on, in every byte of every array."""

    def compare(a, b):
        pairs = list(zip(*(jax.device_get(jax.tree.leaves(state)) for state in (a, b)), strict=True))
        return [all(x[i].tobytes() == y[i].tobytes() for x, y in pairs) for i in range(len(a.diverged))]

    return compare
