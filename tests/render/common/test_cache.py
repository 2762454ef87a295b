"""A damaged cache costs only time, and only once."""

import os
import subprocess
import sys

import numpy as np

from render.common.cache import cached

COMPILE = """
import jax, jax.numpy as jnp, numpy
from render.common.cache import cache_compiled_programs
cache_compiled_programs()
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("cache_hits")))
print(jax.jit(jnp.cumsum)(numpy.ones(5)).tolist()[-1:], any(hits))
"""


def test_any_damaged_byte_of_cached_arrays_is_noticed_and_mended(tmp_path, monkeypatch):
    monkeypatch.setenv("MJXSIM_CACHE", str(tmp_path))
    builds = []

    def arrays():
        return cached("kind", [b"key"], lambda: builds.append(1) or [np.arange(3), np.ones(2)])

    arrays()
    (path,) = tmp_path.glob("kind/*")
    whole = path.read_bytes()
    for place in range(len(whole)):
        builds.clear()
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :])
        assert [array.tolist() for array in (*arrays(), *arrays())] == [[0, 1, 2], [1, 1]] * 2 and builds == [1]


def test_a_compiled_program_that_was_cut_short_is_replaced(tmp_path):
    environment = os.environ | {"MJXSIM_CACHE": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}

    def run():
        done = subprocess.run(
            [sys.executable, "-c", COMPILE], env=environment, capture_output=True, text=True, check=True
        )
        assert "cache" not in done.stderr
        return done.stdout.strip()

    run()
    for path in tmp_path.glob("compiled/*"):
        path.write_bytes(path.read_bytes()[:100])
    assert [run(), run()] == ["[5.0] False", "[5.0] True"]
