"""A backend is chosen by what it says of itself, whatever its name."""

import dataclasses

import jax
import pytest

from render import backends
from render.backends import xla
from render.common.errors import UserError


def fail():
    raise OSError("no\n  device")


@pytest.fixture
def register(monkeypatch):
    def register(**fields):
        backend = dataclasses.replace(xla.BACKEND, name="new", draw_differentiably=None, **fields)
        monkeypatch.setitem(backends.BACKENDS, "new", backend)
        return backend

    return register


def test_auto_takes_the_backend_of_the_platform_or_else_xla(register, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    assert backends.choose("auto") == "xla"
    register(platform="tpu")
    assert backends.choose("auto") == "new"


def test_a_failure_to_load_is_an_error_unless_the_backend_falls_back(register):
    register(load=fail, falls_back=False)
    with pytest.raises(UserError, match="the new backend is not available"):
        backends.choose("new")
    register(load=fail, falls_back=True)
    with pytest.warns(UserWarning, match="the new backend is not available: no device. Rendering with the xla"):
        assert backends.choose("new") == "xla"


def test_gradients_come_from_the_backend_that_is_named(register):
    draw = backends.differentiable_draw(register(gradients_from="xla", blend_rows=print))
    assert draw.func is xla.draw_differentiably and draw.keywords == {"blend_rows": print}
