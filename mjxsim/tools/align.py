"""`python -m mjxsim align`: put a scan where it belongs."""

import warnings
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from mjxsim.scene import Scene, load_scene
from mjxsim.tools.placement import Placement, placement, save_placements
from mjxsim.tools.point_pairs import read_pairs
from render.splats import Splats
from render.support import cli
from render.support.errors import UserError
from render.tools.planes import extent, find_planes

_PLANES = 5
_DOMINANT = 0.1  # of the splats
_POOR_FIT = 0.03  # of the points' spread


def main(arguments: list[str]) -> None:
    parser = cli.Parser("mjxsim align", "Move, turn and scale a scan, and write the scene with it in its new place.")
    parser.add_argument("scene", type=Path, help="an MJCF file")
    parser.add_argument("--site", help="the site that carries the scan; needed if there are several")
    parser.add_argument("--out", type=cli.output_file, required=True, help="the new MJCF file")
    way = parser.add_mutually_exclusive_group(required=True)
    way.add_argument("--level", type=cli.finite, metavar="HEIGHT", help="lay the dominant plane level at this height")
    way.add_argument("--pairs", type=Path, metavar="CSV", help="rows of scan x y z, then world x y z in metres")
    parser.add_argument("--plane", type=int, choices=range(1, _PLANES + 1), help="with --level: another listed plane")
    parser.add_argument("--flip", action="store_true", help="with --level: the plane's other side is up")
    parser.add_argument("--scale", type=cli.finite, help="with --level: metres per unit of the scan")
    parser.add_argument("--at", type=cli.finite, nargs=2, metavar=("X", "Y"), help="with --level: the scan's middle")
    options = parser.parse_args(arguments)
    if options.pairs and (options.plane or options.flip or options.at or options.scale is not None):
        raise UserError("--plane, --flip, --scale and --at go with --level; --pairs decides all of those")
    if options.scale is not None and options.scale <= 0:
        raise UserError(f"--scale must be above 0, not {options.scale}")
    cli.check_output(options.out, (".xml",), options.scene)
    pairs = options.pairs and read_pairs(options.pairs)
    scene = load_scene(options.scene)
    site = _scan_site(scene, options.site)
    if pairs:
        new = _from_pairs(*pairs)
    else:
        old = placement(scene.model, site)
        scan, wanted = scene.splats[site].transform(scale=1 / old.scale), old._replace(scale=options.scale or old.scale)
        new = _levelled(scan, wanted, options.level, (options.plane or 1) - 1, options.flip, options.at)
    save_placements(options.scene, options.out, {site: new})
    print(f"wrote {options.out}, with the scan at scale {new.scale:.6g}")


def _scan_site(scene: Scene, site: str | None) -> str:
    sites = [name for name in scene.splats if name != "world"]
    if not sites:
        raise UserError('no site carries a scan; add <custom><text name="SITE:splat" data="FILE"/></custom>')
    if site not in sites and (site or len(sites) > 1):
        raise UserError(f"--site must be a site that carries a scan: {', '.join(map(repr, sites))}")
    return site or sites[0]


def fit(scan: np.ndarray, world: np.ndarray) -> Placement:
    """The similarity that takes the points `scan` closest to `world`, in the least-squares sense."""
    if len(scan) < 3:
        raise UserError(f"three or more pairs of points are needed, and there are {len(scan)}")
    a, b = scan - scan.mean(0)[None], world - world.mean(0)[None]
    for name, points in (("scan", a), ("world", b)):
        if (spread := np.linalg.svd(points, compute_uv=False))[1] <= 0.01 * spread[0]:
            raise UserError(f"the {name} points lie along one line, which leaves a turn open; add one off that line")
    rotation = Rotation.align_vectors(b, a)[0]
    scale = float((rotation.apply(a) * b).sum() / (a**2).sum())
    return Placement(world.mean(0) - scale * rotation.apply(scan.mean(0)), rotation, scale)


def _from_pairs(labels: list[str], scan: np.ndarray, world: np.ndarray) -> Placement:
    found = fit(scan, world)
    residuals = np.linalg.norm(found(scan) - world, axis=1)
    for label, residual in zip(labels, residuals, strict=True):
        print(f"{1e3 * residual:9.2f} mm  {ascii(label) if not label.isprintable() else label}")
    print(f"{1e3 * (rms := np.sqrt((residuals**2).mean())):9.2f} mm  root mean square of {len(labels)} residuals")
    if rms > _POOR_FIT * np.sqrt(world.var(0).sum()):
        warnings.warn("a poor fit; look for a mistyped point, or an axis that is swapped or mirrored", stacklevel=1)
    return found


def _levelled(
    scan: Splats, old: Placement, height: float, choice: int, flip: bool, at: list[float] | None
) -> Placement:
    """Turned as little as will do, about the point of the plane under the scan's middle."""
    if len(planes := find_planes(scan, _PLANES) if len(scan) else []) <= choice:
        raise UserError(f"the scan has {len(planes)} flat surfaces, too few for --level; use --pairs")
    plane, centre = planes[choice], extent(scan)[0]
    up = -plane.normal if flip else plane.normal
    foot = centre - up * ((centre - plane.point) @ up)
    rotation = Rotation.align_vectors([[0, 0, 1]], [old.rotation.apply(up)])[0] * old.rotation
    target = np.r_[at or old(foot)[:2], height]
    new = Placement(target - old.scale * rotation.apply(foot), rotation, old.scale)
    for index, other in enumerate(planes):
        slope = np.degrees(np.arccos(min(abs(other.normal @ up), 1)))
        where = f"slopes {slope:.1f} degrees, around z = {new(other.point)[2]:.3f}"
        print(f"plane {index + 1}: {other.share:.0%} of the splats, {where}" + "  <- levelled" * (index == choice))
    print(f"the scan's lowest splats lie at z = {np.percentile(new(scan.means)[:, 2], 0.5):.3f}")
    if planes[0].share < _DOMINANT:
        warnings.warn("no plane dominates this scan; for an object without its ground, use --pairs", stacklevel=1)
    return new
