import ctypes.util
import gc
import importlib.metadata
import importlib.util
import os
import shutil
import warnings
from pathlib import Path

import pytest

# MuJoCo picks its OpenGL library when it is first imported.
if ctypes.util.find_library("OSMesa"):
    os.environ.setdefault("MUJOCO_GL", "osmesa")

# Compiling takes most of the tests' time, and these cut it to a third. The bench and the examples run without them.
QUICK = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
if importlib.metadata.version("jaxlib").startswith("0.10."):  # XLA aborts at a flag that it no longer has
    QUICK += " --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
os.environ.setdefault("XLA_FLAGS", QUICK)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, on cores that other tests need
gc.set_threshold(200_000, 20, 100)  # Tracing makes many objects, and the default goes through them again and again.


def pytest_configure():
    """One device, since a program for several is slower to compile. Commands that tests start use every core."""
    import jax

    if "JAX_NUM_CPU_DEVICES" not in os.environ:
        jax.config.update("jax_num_cpu_devices", 1)


def pytest_collection_finish():
    gc.freeze()  # every module is imported by now, and need not be gone through again


def unavailable(reason):
    """Skip on a user's machine; fail in CI, where everything must run."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data_dir():
    """Real scans and robots: the folder MJXSIM_DATA, by default shared/data beside the checkout."""
    path = Path(os.environ.get("MJXSIM_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
    if not path.is_dir():
        unavailable("the real scans and robots are absent; set MJXSIM_DATA")
    return path


@pytest.fixture
def opengl():
    """opengl(model, width, height) gives MuJoCo's classic renderer."""
    from bench.measure import Unavailable
    from bench.references.opengl import OpenGL

    opened = []

    def open_renderer(*arguments, **options):
        try:
            opened.append(OpenGL(*arguments, **options))
        except Unavailable as reason:
            unavailable(str(reason))
        return opened[-1]

    yield open_renderer
    for renderer in opened:
        renderer.close()


KERNELS = ["cpu", "gpu", "gpu_backwards"]


@pytest.fixture(params=[*KERNELS, pytest.param("xla", marks=pytest.mark.slow)])
def backend(request):
    return "xla" if request.param == "xla" else request.getfixturevalue(request.param)


@pytest.fixture(params=KERNELS)
def kernel(request):
    """The compiled backends, for tests that would take too long on xla."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def gpu():
    """The CUDA kernels: on a card if JAX has one, and else in the emulator."""
    from render import backends

    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        if backends.choose("gpu") != "gpu":
            unavailable(" ".join(str(warning.message) for warning in said))
    return "gpu"


@pytest.fixture
def gpu_backwards(gpu):
    """The emulator runs threads and blocks in the opposite order."""
    import jax

    from render.backends.gpu import launcher

    if jax.default_backend() == "gpu":
        pytest.skip("a card chooses its own order")
    launcher.load_emulator().emulate_backwards(True)
    yield gpu
    launcher.load_emulator().emulate_backwards(False)


@pytest.fixture(scope="session")
def cpu():
    import render.backends.cpu

    try:
        render.backends.cpu.load()
    except OSError as reason:
        unavailable(str(reason))
    return "cpu"


@pytest.fixture(scope="session")
def small_arm(cpu, tmp_path_factory):
    """The scene that `mjxsim robot` makes for an arm like the SO-101."""
    import arms
    from commands import cli

    folder = tmp_path_factory.mktemp("small_arm")
    cli("robot", arms.small_arm(folder), "--out", folder / "out")
    return folder / "out/scene.xml"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory, worker_id):
    """Tests neither read nor fill the user's cache. They share one, for levels of detail and compiled programs."""
    from render.common.cache import cache_compiled_programs

    base = tmp_path_factory.getbasetemp()
    os.environ["MJXSIM_CACHE"] = str((base if worker_id == "master" else base.parent) / "cache")
    cache_compiled_programs()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {*PEERS, "openpi_python"} & set(item.fixturenames):
            item.add_marker("peers")
        if {*NOT_IN_CI} & set(item.fixturenames):
            item.add_marker("long")
        if item.get_closest_marker("long_on_xla") and item.callspec.params["backend"] == "xla":
            item.add_marker("long")


def extra(module):
    """A fixture for a package that is too large for the test extra."""

    @pytest.fixture(name=module, scope="session")
    def imported():
        return importlib.import_module(module) if importlib.util.find_spec(module) else unavailable(f"no {module}")

    return imported


NOT_IN_CI = ("mujoco_playground", "lerobot", "timm")  # .ci/run does not install these, so their tests are marked long
PEERS = ("torch", "torchrl", "warp", "stable_baselines3", "rsl_rl", "brax", "wandb", *NOT_IN_CI)
torch, torchrl, warp, stable_baselines3, rsl_rl, brax, wandb, mujoco_playground, lerobot, timm = map(extra, PEERS)


@pytest.fixture
def openpi_python():
    """The Python of another environment, which has openpi-client and so NumPy 1."""
    return os.environ.get("MJXSIM_OPENPI_PYTHON") or unavailable("set MJXSIM_OPENPI_PYTHON")


@pytest.fixture
def chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser") or unavailable("Chromium is not on PATH")
