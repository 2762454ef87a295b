"""Rule behind physics="auto". It reads the model and the kind of device, and times nothing, so it repeats."""

import importlib.util
from typing import NamedTuple

import jax
import mujoco

from mjxsim.physics.model import unproven_features
from mjxsim.physics.model.geom_pairs import candidate_pairs, contacts_disabled

# Our stages test every candidate pair and factor a dense matrix. On a CPU, C MuJoCo is the faster past these sizes.
_MOST_DOFS_ON_A_CPU = 24
_MOST_PAIRS_ON_A_CPU = 24
# Below those sizes they save two cores about 1.5 microseconds a substep, after some 7 s of tracing and compiling.
_SUBSTEPS_THAT_REPAY_COMPILING = 5_000_000


class Choice(NamedTuple):
    """Engines to try, the best first. The next is taken when one refuses the model or its randomisation."""

    engines: list[str]
    reason: str  # why "mjx" is the first of them, or is not


def choose(mj: mujoco.MjModel, expected_substeps: int | None = None) -> Choice:
    """Choose for a job that is to take about so many substeps over all its worlds, or for one with no end."""
    on_cpu = jax.default_backend() == "cpu"
    others = ["warp", "mujoco"] if _can_use_warp() else ["mujoco"]
    unproven = unproven_features.unproven(mj)
    if unproven:
        return Choice(others, f"mjxsim's own stages are not proven on {unproven[0].phrase}")
    pairs = 0 if contacts_disabled(mj) else len(candidate_pairs(mj).geoms)
    if on_cpu and (mj.nv > _MOST_DOFS_ON_A_CPU or pairs > _MOST_PAIRS_ON_A_CPU):
        reason = f"on a CPU, C MuJoCo is the faster with {mj.nv} dofs and {pairs:,} pairs of geoms"
        return Choice([*others, "mjx"], reason)
    if on_cpu and expected_substeps is not None and expected_substeps < _SUBSTEPS_THAT_REPAY_COMPILING:
        return Choice([*others, "mjx"], "on a CPU, C MuJoCo ends so brief a job before our stages repay compiling")
    return Choice(["mjx", *others], "mjxsim's own stages are proven on all that the model uses")


def _can_use_warp() -> bool:
    on_nvidia = "cuda" in jax.devices()[0].client.platform_version.lower()
    return on_nvidia and importlib.util.find_spec("warp") is not None
