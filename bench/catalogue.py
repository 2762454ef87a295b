"""Catalogue of suites: the jobs that each name on the command line stands for."""

import itertools
from collections.abc import Sequence

from bench.jobs import UNTIMED, Job, Options
from render.common.errors import UserError
from train.algorithms import OFF_POLICY, ON_POLICY

_RL_FAMILIES = ("returns", *ON_POLICY, *OFF_POLICY, "replay", "environments")
_OTHER_ENGINES = ("warp", "mujoco")
_SCAN_COSTS = (
    "colliders, navigate's physics",
    "colliders, lift's whole step",
    "colliders, the arm's physics",
    "every=5",
    "lidar",
)
_TENFOLD_LOADS = (
    "nothing",
    "worlds",
    "width",
    "splats",
    "triangles",
    "worlds, splats and triangles",
    "worlds and width",
)

# Each list holds alternative options for a job. An empty dict leaves the job its defaults.
_SMALL: Options = {"width": 64, "height": 64}
_LARGER_SIZES: list[Options] = [{"width": 320, "height": 200}, {"width": 256, "height": 256}]
_SIZES: list[Options] = [{}, *_LARGER_SIZES]
_DETAIL_SIZES: list[Options] = [{"width": 32, "height": 32}, _SMALL, {}, {"width": 640, "height": 480}]
_MODES: list[Options] = [{}, {"mode": "meshes"}, {"mode": "splats"}]
_WITH_AND_WITHOUT_LOD: list[Options] = [{}, {"lod": False}]
_FEATURES_OFF: list[Options] = [{"lod": False}, {"shadows": False}, {"lod": False, "shadows": False}]
_GAUSSIAN_SWEEP: list[Options] = [
    {"worlds": 1},
    {"worlds": 16},
    {},
    {"worlds": 4096},
    {"chunk": 128, "worlds": 4096},
    {"lod": False},
    {"radius_clip": 1},
    {"radius_clip": 2},
    {"sh_degree": 0},
]
_GSIM_BATCHES: list[Options] = [  # those for which GSim publishes figures
    {"worlds": 16_384, "width": 128, "height": 128},
    {"worlds": 4096, "width": 320, "height": 200},
    {"worlds": 1024, "width": 256, "height": 256},
]
_PEER_BATCHES: list[Options] = [
    {"worlds": 1024, "width": 64, "height": 64},
    {"worlds": 1024, "width": 128, "height": 128},
    {"worlds": 256, "width": 640, "height": 480},
]


def suites(splat_files: list[str], on_card: bool = True, robots: Sequence[Options] = ()) -> dict[str, list[Job]]:
    """List every suite's jobs, by the suite's name.

    Args:
        splat_files: Files that `detail` measures besides the scene.
        on_card: Whether JAX sees a GPU. Without one, `gpu` runs at a tiny size in the emulator.
        robots: The options that name each of Menagerie's scenes.
    """
    visual = _grid("visual", _WITH_AND_WITHOUT_LOD)
    within_limits = Job("physics")
    at_limits = Job("physics", {"at_limits": True})
    physics = [within_limits, at_limits]
    # Physics and isolation come first, since they compile the programs that later jobs find in the cache.
    gates = [within_limits, Job("isolation"), *visual, at_limits, Job("residency")]
    cameras = _values("camera", "wrist", "front")
    return {
        "default": [*gates, Job("throughput"), Job("gaussians"), Job("ppo_step", {"peer": "torch"}, cores=1)],
        "gates": gates,
        "visual": visual,
        "physics": physics,
        "isolation": _grid("isolation", [{}, {"physics": "mujoco"}]),
        "residency": [Job("residency")],
        "throughput": [
            *physics,
            *_grid("visual", _SIZES, _MODES),
            *_grid("visual", _FEATURES_OFF),
            *_grid("throughput", [{}, {"worlds": 512}], _SIZES, _MODES),
            *_grid("throughput", [*_FEATURES_OFF, {"worlds": 4096}]),
        ],
        "gaussians": _grid("gaussians", _GAUSSIAN_SWEEP),
        "ppo": _grid("ppo_step", _values("peer", "torch", "torch.compile", "tinygrad"), cores=1),
        "on-policy": _grid("on_policy", [*_values("seed", 0, 1, 2), {"true_on_policy": False}]),
        "gsplat": [Job("gsplat", cores=1)],
        "peer": [*physics, Job("visual"), Job("peer", cores=1)],
        "sizes": [
            *physics,
            *_grid("visual", [_SMALL, *_LARGER_SIZES], _WITH_AND_WITHOUT_LOD),
            *_grid("peer", [_SMALL, *_LARGER_SIZES], cores=1),
        ],
        "front": _grid("peer", [{"camera": "front"}], [{}, {"fixed": True}], cores=1),
        "xla": _grid("visual", [{"backend": "xla"}], _WITH_AND_WITHOUT_LOD),
        "detail": _grid("detail", [{}, *_values("splats", *splat_files)], _DETAIL_SIZES),
        "growth": _grid("growth", _values("grow", "splats", "triangles"), cameras, cores=1),
        "tenfold": _grid("tenfold", _values("grow", *_TENFOLD_LOADS)),
        "rooms": [Job("rooms", cores=1)],
        "scans": _grid("scans", _values("cost", *_SCAN_COSTS), cores=1),
        "waits": _grid("waits", _values("group", "training", "scans", "python")),
        "cores": _grid("cores", [*_values("stage", "render", "physics"), {"stage": "physics", "physics": "mujoco"}]),
        "engines": _grid("engines", _values("physics", "mjx", "mujoco", "mjx-stock"), cores=1),
        "robots": [*_grid("robot_pictures", robots), *_grid("robots", robots, cores=1)],
        "antialiasing": _grid("antialiasing", cameras),
        "footprint": _grid("footprint", [{}, {"program": "iteration", "worlds": 1024}], cores=1),
        "rl": _grid("rl", _values("family", *_RL_FAMILIES), cores=1),
        "gpu": _gpu_jobs() if on_card else _emulated_gpu_jobs(),
    }


def select(names: list[str], splat_files: list[str], on_card: bool = True, robots: Sequence[Options] = ()) -> list[Job]:
    """List the jobs of the named suites, each once. Untimed ones come first, to run together, but in `gpu`."""
    known = suites(splat_files, on_card, robots)
    jobs: list[Job] = []
    for name in names:
        if name not in known:
            raise UserError(f"unknown suite {name!r}; use any of {', '.join(known)}")
        for job in known[name]:
            if job not in jobs:
                jobs.append(job)
    return jobs if "gpu" in names else sorted(jobs, key=lambda job: job.module not in UNTIMED)


def _gpu_jobs() -> list[Job]:
    """Order the jobs: each speed after its gates, and what matters most first, since `--minutes` may end the run."""

    def on_gpu(module: str, *options: Options) -> list[Job]:
        return _grid(module, options, [{"backend": "gpu"}])

    def pictures(*batches: Options) -> list[Job]:
        return on_gpu("visual", *({"width": batch["width"], "height": batch["height"]} for batch in batches))

    def warm_up(batch: Options, physics: str = "mjx") -> Job:
        return Job("warm_up", {"worlds": batch["worlds"], "physics": physics})

    headline, *other_batches = _GSIM_BATCHES
    many: Options = {"worlds": 4096}
    return [
        warm_up(headline),
        Job("kernels"),
        *_grid("physics", [{}, {"at_limits": True}]),
        *pictures(headline),
        *on_gpu("throughput", headline),
        Job("startup"),
        Job("warm_up", {"worlds": 16}),
        *map(warm_up, other_batches),
        *pictures(*_PEER_BATCHES, *other_batches),
        *on_gpu("visual", {"lod": False}),
        *on_gpu("isolation", {}),
        *on_gpu("residency", {}),
        *on_gpu("frames", *_PEER_BATCHES),
        *on_gpu("throughput", *other_batches, many),
        *on_gpu("gaussians", many),
        warm_up(many, "warp"),  # Warp takes minutes to compile.
        *_grid("physics", _values("physics", *_OTHER_ENGINES)),
        *on_gpu("throughput", *(many | {"physics": engine} for engine in _OTHER_ENGINES)),
    ]


def _emulated_gpu_jobs() -> list[Job]:
    """List the GPU's jobs, shrunk to two worlds and small images."""
    jobs = []
    for job in _gpu_jobs():
        if job.module == "warm_up":
            continue
        options = dict(job.options)
        if job.module not in ("kernels", "physics", "visual"):  # these take no count of worlds
            options["worlds"] = 2
        if "width" in options or job.module == "throughput":
            options |= _SMALL
        if job.module == "startup":
            options["iterations"] = 3
        jobs.append(Job(job.module, options))
    return jobs


def _grid(module: str, *axes: Sequence[Options], cores: int = 0) -> list[Job]:
    """Make a job for each way to take one dict of options from each axis."""
    jobs = []
    for combination in itertools.product(*axes):
        options = {name: value for part in combination for name, value in part.items()}
        jobs.append(Job(module, options, cores))
    return jobs


def _values(name: str, *values: str | int) -> list[Options]:
    """Make an axis along which one option varies."""
    return [{name: value} for value in values]
