"""Flags --site and --box, which choose a scan and a part of it."""

import numpy as np

import render
from mjxsim.scene import Scene
from render.common.errors import UserError
from render.tools.pruning import in_box


def scan_site(scene: Scene, sites: list[str], given: str | None) -> str:
    """Find the one of these sites that --site names, or the only one."""
    if not sites:
        raise UserError('no site carries a scan; add <custom><text name="SITE:splat" data="FILE"/></custom>')
    listed = ", ".join(map(repr, sites))
    if not given and len(sites) > 1:
        raise UserError(f"several scans could be meant; choose one with --site: {listed}")
    site = given or sites[0]
    if site not in sites:
        raise UserError(f"--site must be a site that carries a scan: {listed}")
    if len(scene.splats[site]) == 0:
        raise UserError(f"the scan on site {site!r} holds no splats")
    return site


def box_around_splats(corners: tuple[float, ...], splats: render.Splats) -> np.ndarray:
    """Sort a --box into its lowest and highest corners (2, 3). It must hold some of these splats of the world."""
    if not in_box(splats, corners).any():
        spans = zip("xyz", *np.percentile(splats.means, [1, 99], axis=0), strict=True)
        extent = ", ".join(f"{axis} {low:.3g} to {high:.3g}" for axis, low, high in spans)
        raise UserError(f"--box holds no splats; it is in the world's frame, in metres, where the scan spans {extent}")
    return np.sort(np.reshape(corners, (2, 3)), 0)
