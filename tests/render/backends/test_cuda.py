"""The way to a card, with no card: NVIDIA's own compiler, and a stand-in for the driver."""

import ctypes
import functools
import re
import subprocess
import types
from pathlib import Path

import jax
import numpy as np
import pytest
from cuda import pathfinder
from pictures import BODY, FRONT, SUN, random_splats, world

import render
from render import backends
from render.backends.gpu import driver, launcher, nvrtc, self_check

# Registers a thread, bytes of spill stores a thread, and bytes of shared memory a block. docs/scaling.md says why.
LIMITS = {
    "choose_meshlets": (64, 0, 16),
    "rasterize": (64, 0, 0),
    "shade": (64, 224, 0),
    "choose_clusters": (64, 0, 2112),
    "project": (64, 32, 0),
    "mark_spans": (64, 0, 0),
    "draw_tile": (64, 64, 41_008),
}
USAGE = r"properties for (\w+)\n.*?(\d+) bytes spill stores.*\n.*?Used (\d+) registers(?:.*?(\d+) bytes smem)?"


@pytest.mark.parametrize("target", ["sm_75", "sm_86", "sm_90", "sm_120"])
def test_the_kernels_compile_within_their_limits(target):
    code, log = nvrtc.Compiler().compile(target, "--ptxas-options=-v")
    assert code.startswith(b"\x7fELF") and "warning" not in log
    used = {
        name: (int(registers), int(spills), int(shared or 0))
        for name, spills, registers, shared in re.findall(USAGE, log)
    }
    assert used.keys() == LIMITS.keys() == set(launcher.KERNELS)
    has_two_blocks = target != "sm_90"
    for name, limits in (LIMITS | {"draw_tile": (128, 0, 41_008)} if has_two_blocks else LIMITS).items():
        assert np.all(np.less_equal(used[name], limits)), (name, used[name])


def test_every_card_has_a_target_but_one_too_old():
    compiler = nvrtc.Compiler()
    assert [compiler.target_for(number) for number in (75, 89, 120)] == ["sm_75", "sm_89", "sm_120"]
    assert compiler.target_for(95) == "compute_90"
    with pytest.raises(OSError, match=r"compute capability 3\.5"):
        compiler.target_for(35)


def test_code_is_cached_until_the_source_changes_or_the_file_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("MJXSIM_CACHE", str(tmp_path))
    monkeypatch.setattr(nvrtc, "_SOURCES", tmp_path)
    source = tmp_path / "draw.cu"
    source.write_text('extern "C" __global__ void first() {}')
    compiler = nvrtc.Compiler()
    code = compiler.code_for(86)
    (file,) = tmp_path.glob("kernels/*")
    with monkeypatch.context() as patch:
        patch.delattr(nvrtc.Compiler, "compile")
        assert compiler.code_for(86) == code
    file.write_bytes(file.read_bytes()[:500])
    assert compiler.code_for(86) == code != compiler.code_for(90)
    source.write_text("#error broken")
    with pytest.raises(OSError, match=r"(?s)could not compile the kernels for sm_86.*broken"):
        compiler.code_for(86)


@pytest.fixture(scope="module")
def fake_driver(tmp_path_factory):
    library = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    headers = pathfinder.find_nvidia_header_directory("cudart")
    source = Path(__file__).with_name("fake_driver.cc")
    subprocess.run(["g++", "-shared", "-fPIC", "-isystem", headers, source, "-o", library], check=True)
    return str(library)


def card(capability, ordinal):
    return types.SimpleNamespace(compute_capability=capability, local_hardware_id=ordinal, memory_stats=dict)


@pytest.fixture
def cards(gpu, fake_driver, monkeypatch):
    """JAX seems to have these. The host's XLA call takes the kernels of card -1, so those are the ones that run."""
    cards = [card("8.6", -1)]
    check = functools.partial(self_check.check, jax.devices("cpu")[0])
    if jax.default_backend() == "gpu":
        pytest.skip("the real driver is in use")
    monkeypatch.setenv("FAKE_DRIVER_EMULATOR", launcher.load_emulator()._name)
    monkeypatch.setattr(driver, "_LIBRARY", fake_driver)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "local_devices", lambda: cards)
    monkeypatch.setattr(self_check, "check", lambda _: check())
    monkeypatch.setattr(backends, "_load_or_fall_back", functools.cache(backends._load_or_fall_back.__wrapped__))
    yield cards
    launcher.load_emulator.__wrapped__()


def build(backend="auto"):
    return render.Renderer(world(FRONT + SUN + BODY)[0], {"world": random_splats(30)}, backend=backend)


@pytest.mark.parametrize("capability", ["8.6", "99.0"], ids=["a cubin", "PTX for a later card"])
def test_auto_loads_the_kernels_and_checks_them_once_even_under_jit(cards, fake_driver, capability, recwarn):
    cards[0] = card(capability, -1)
    launches = ctypes.c_int.in_dll(ctypes.CDLL(fake_driver), "launches")
    before = launches.value
    chosen = []
    jax.jit(lambda: chosen.append(build().backend))()
    assert chosen == [build().backend] == ["gpu"] and not recwarn
    assert launches.value - before == 6


def test_each_kind_of_card_gets_its_own_code(cards, monkeypatch):
    handed = {}
    loaded = []
    monkeypatch.setattr(launcher, "_hand_over", lambda ordinal, _, kernels: handed.update({ordinal: kernels}))
    monkeypatch.setattr(driver.Driver, "load", lambda _, code, __: loaded.append(code) or code)
    launcher.load_on_cards([card("8.6", 0), card("99.0", 2), card("8.6", 3)])
    assert len(loaded) == 2 and handed[0] == handed[3] == nvrtc.Compiler().code_for(86) and b".entry" in handed[2]


def no_nvrtc(_):
    raise pathfinder.DynamicLibNotFoundError("nvrtc")


def swapped_colours(views):
    return lambda: views._replace(parts=views.parts._replace(rgba=views.parts.rgba[..., [1, 0, 2, 3]]))


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda patch: patch.setattr(driver, "_LIBRARY", "libabsent.so"), "libabsent.so"),
        (lambda patch: patch.setenv("FAKE_DRIVER_REFUSES", "1"), "cuLibraryLoadData gave CUDA_ERROR_NO_BINARY"),
        (lambda patch: patch.setattr(pathfinder, "load_nvidia_dynamic_lib", no_nvrtc), r"NVRTC.*mjxsim\[cuda\]"),
        (lambda patch: patch.setattr(nvrtc, "_OPTIONS", ("--nonsense",)), "could not compile.*nonsense"),
        (lambda patch: patch.setattr(self_check, "views", swapped_colours(self_check.views())), "picture.*is wrong"),
    ],
)
def test_a_failure_is_explained_once_and_xla_takes_over(cards, monkeypatch, spoil, reason):
    spoil(monkeypatch)
    with pytest.warns(UserWarning, match=f"{reason}.*Rendering with the xla backend") as said:
        assert [build(name).backend for name in ("auto", "gpu", "auto")] == ["xla"] * 3
    assert len(said) == 1
