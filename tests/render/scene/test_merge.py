"""Levels of detail for splats."""

import numpy as np
from pictures import random_splats

from render.scene.gaussians import to_gaussians
from render.scene.merge import merge

COUNT = 20_000


def small_splats():
    return to_gaussians(random_splats(COUNT, size=0.004, antialiased=True))


def drawn_at(levels, footprint):
    return (levels.finest <= footprint) & (footprint < levels.coarsest)


def test_merged_splats_are_fewer_and_keep_the_centre_of_mass():
    merged, levels = merge(small_splats(), antialiased=True)
    counts = [drawn_at(levels, footprint).sum() for footprint in (0, 0.03, 0.1, 0.3)]
    assert counts[0] == COUNT
    assert counts == sorted(counts, reverse=True)
    assert counts[-1] < 2_000
    assert len(merged.opacity) < 2.5 * COUNT
    assert all(np.isfinite(field).all() for field in merged)
    assert np.abs(merged.mean[:, drawn_at(levels, 0.3)].mean(1)).max() < 0.15


def test_a_merge_that_goes_the_other_way_changes_few_others():
    """Rounding does this on another processor."""

    def centres(splats):
        merged, _ = merge(splats, antialiased=True)
        return set(map(tuple, merged.mean.T.round(3)))

    splats = small_splats()
    ten_faded = splats._replace(opacity=np.where(np.arange(COUNT) < 10, splats.opacity / 100, splats.opacity))
    original = centres(splats)
    changed = original ^ centres(ten_faded)
    assert 0 < len(changed) < 0.25 * (len(original) - COUNT)
