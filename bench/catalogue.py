"""The suites, as lists of jobs."""

import itertools
from typing import Any

from bench.jobs import Job
from render.support.errors import UserError
from train.algorithms import OFF_POLICY, ON_POLICY

GSIM_ROWS = ((16_384, 128, 128), (4096, 320, 200), (1024, 256, 256))  # worlds, width, height
_PEER_ROWS = ((1024, 64, 64), (1024, 128, 128), (256, 640, 480))
_OTHER_ENGINES = ("warp", "mujoco")
RL_FAMILIES = ("returns", *ON_POLICY, *OFF_POLICY, "replay", "environments")
_Options = tuple[dict[str, Any], ...]
_SIZES: _Options = ({}, {"width": 320, "height": 200}, {"width": 256, "height": 256})
_MODES: _Options = ({}, {"mode": "meshes"}, {"mode": "splats"})
_SWITCHES = ({"lod": False}, {"shadows": False}, {"lod": False, "shadows": False})
_GROWN = ("nothing", "worlds", "width", "splats", "triangles", "worlds, splats and triangles", "worlds and width")
_SMALL = {"width": 64, "height": 64}


def _jobs(module: str, *choices: Any, cores: int = 0) -> list[Job]:
    """A job for each way to take one dict of options from each of `choices`."""
    combinations = itertools.product(*choices)
    return [Job(module, {name: x for part in parts for name, x in part.items()}, cores) for parts in combinations]


def _values(name: str, *values: Any) -> list[dict[str, Any]]:
    return [{name: value} for value in values]


def suites(splat_files: list[str], on_card: bool = True) -> dict[str, list[Job]]:
    visual, physics = _jobs("visual", [{}, {"lod": False}]), _jobs("physics", [{}, {"at_limits": True}])
    # Physics and isolation compile the programs that later jobs find in the cache.
    gates = [physics[0], Job("isolation"), *visual, physics[1], Job("residency")]
    variants = [{"chunk": 128, "worlds": 4096}, {"lod": False}, *_values("radius_clip", 1, 2), {"sh_degree": 0}]
    return {
        "default": [*gates, Job("throughput"), Job("gaussians"), Job("ppo_step", {"peer": "torch"}, 1)],
        "gates": gates,
        "visual": visual,
        "physics": physics,
        "isolation": _jobs("isolation", [{}, {"physics": "mujoco"}]),
        "residency": [Job("residency")],
        "throughput": [
            *physics,
            *_jobs("visual", _SIZES, _MODES),
            *_jobs("visual", _SWITCHES),
            *_jobs("throughput", [{}, {"worlds": 512}], _SIZES, _MODES),
            *_jobs("throughput", [*_SWITCHES, {"worlds": 4096}]),
        ],
        "gaussians": _jobs("gaussians", [*_values("worlds", 1, 16), {}, {"worlds": 4096}, *variants]),
        "ppo": _jobs("ppo_step", _values("peer", "torch", "torch.compile", "tinygrad"), cores=1),
        "on-policy": _jobs("on_policy", [*_values("seed", 0, 1, 2), {"true_on_policy": False}]),
        "gsplat": [Job("gsplat", cores=1)],
        "peer": [*physics, visual[0], Job("peer", cores=1)],
        "sizes": [
            *physics,
            *_jobs("visual", [_SMALL, *_SIZES[1:]], [{}, {"lod": False}]),
            *_jobs("peer", [_SMALL, *_SIZES[1:]], cores=1),
        ],
        "front": _jobs("peer", [{"camera": "front"}], [{}, {"fixed": True}], cores=1),
        "xla": _jobs("visual", [{"backend": "xla"}], [{}, {"lod": False}]),
        "detail": _jobs("detail", [{}, *_values("splats", *splat_files)]),
        "growth": _jobs("growth", _values("grow", "splats", "triangles"), _values("camera", "wrist", "front"), cores=1),
        "tenfold": _jobs("tenfold", _values("grow", *_GROWN)),
        "rooms": [Job("rooms", cores=1)],
        "cores": _jobs("cores", _values("stage", "render", "physics")),
        "engines": _jobs("engines", _values("physics", "mjx", "mujoco"), cores=1),
        "antialiasing": _jobs("antialiasing", _values("camera", "wrist", "front")),
        "footprint": _jobs("footprint", [{}, {"program": "iteration", "worlds": 1024}], cores=1),
        "rl": _jobs("rl", _values("family", *RL_FAMILIES), cores=1),
        "gpu": _on_a_card() if on_card else _in_the_emulator(),
    }


def _on_a_card() -> list[Job]:
    kernels = [{"backend": "gpu"}]
    gsim = [{"worlds": worlds, "width": width, "height": height} for worlds, width, height in GSIM_ROWS]
    engines = [{"worlds": 4096}, *({"worlds": 4096, "physics": physics} for physics in _OTHER_ENGINES)]
    beside_peers = [{"worlds": worlds, "width": width, "height": height} for worlds, width, height in _PEER_ROWS]
    gated = [{"width": row["width"], "height": row["height"]} for row in (*gsim, *beside_peers)]
    return [
        # The longest first.
        Job("warm_up", {"worlds": 4096, "physics": "warp"}),
        Job("warm_up", {"worlds": 16}),
        *_jobs("warm_up", [{"worlds": row["worlds"], "physics": "mjx"} for row in gsim]),
        Job("kernels"),
        *_jobs("physics", [{}, {"at_limits": True}, *_values("physics", *_OTHER_ENGINES)]),
        *_jobs("isolation", kernels),
        *_jobs("visual", [*gated, {"lod": False}], kernels),
        *_jobs("residency", kernels),
        *_jobs("throughput", [*gsim, *engines], kernels),
        *_jobs("frames", beside_peers, kernels),
        *_jobs("gaussians", [{"worlds": 4096}], kernels),
        Job("startup"),
    ]


def _in_the_emulator() -> list[Job]:
    """A card's jobs with two worlds, and where a size is given, small pictures."""
    tiny = []
    for job in _on_a_card():
        options = job.options | ({"worlds": 2} if job.module not in ("kernels", "physics", "visual") else {})
        if "width" in options or job.module == "throughput":
            options |= _SMALL
        if job.module == "startup":
            options["iterations"] = 3
        if job.module != "warm_up":
            tiny.append(Job(job.module, options))
    return tiny


def chosen(names: list[str], splat_files: list[str], on_card: bool = True) -> list[Job]:
    """The jobs of these suites, each once."""
    known = suites(splat_files, on_card)
    if unknown := [name for name in names if name not in known]:
        raise UserError(f"unknown suite {unknown[0]!r}; use any of {', '.join(known)}")
    jobs = [job for name in names for job in known[name]]
    return [job for i, job in enumerate(jobs) if job not in jobs[:i]]
