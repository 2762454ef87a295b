"""The tree of merged splats, before it is fitted."""

import numpy as np
import pytest
from pictures import plain_splats, random_splats

from render.levels.merge import build_tree
from render.levels.tree import ROOT, with_later_start
from render.scene.gaussians import projected_area, to_gaussians

COUNT = 20_000


@pytest.fixture(scope="module")
def tree():
    return build_tree(to_gaussians(random_splats(COUNT, size=0.004, antialiased=True)), antialiased=True)


def drawn_at(tree, footprint):
    return (tree.finest <= footprint) & (footprint < tree.coarsest)


def test_levels_are_fewer_and_keep_the_mass_and_its_centre(tree):
    cuts = [drawn_at(tree, footprint) for footprint in (0, 0.03, 0.1, 0.3)]
    counts = [cut.sum() for cut in cuts]
    assert counts[0] == COUNT and counts[-1] < 2_000 and counts == sorted(counts, reverse=True)
    assert len(tree.finest) < 2.5 * COUNT
    mass = tree.splats.opacity * projected_area(tree.splats.covariance * 1e6)
    for cut in cuts:
        # Splats that overlap hide each other, so a merged one is a little fainter than their sum.
        assert 0.98 < mass[cut].sum() / mass[:COUNT].sum() < 1.001
        centre, expected = (np.average(tree.splats.mean[:, some], 1, mass[some]) for some in (cut, cuts[0]))
        np.testing.assert_allclose(centre, expected, atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_any_footprint_draws_each_original_once_whichever_splats_start_later(tree, seed):
    rng = np.random.default_rng(seed)
    revised = with_later_start(tree, tree.is_merged & (rng.random(len(tree.finest)) < 0.4), 2.0)
    for footprint in np.exp(rng.uniform(-6, 1, 10)):
        is_drawn = np.append(drawn_at(revised, footprint), False)  # the last is for ROOT
        times = np.zeros(COUNT, int)
        ancestor = np.arange(COUNT)
        while (ancestor != ROOT).any():
            times += is_drawn[ancestor]
            ancestor = np.append(revised.parent, ROOT)[ancestor]
        assert (times == 1).all()


def test_the_two_faces_of_a_thin_wall_stay_apart():
    means = np.random.default_rng(0).uniform(-1, 1, (COUNT, 3))
    side = np.sign(means[:, 2:])
    wall = plain_splats(np.c_[means[:, :2], 0.002 * side], 0.01, 0.5 + 0.4 * side)
    tree = build_tree(to_gaussians(wall), antialiased=False)
    cut = drawn_at(tree, 0.05)
    assert cut.sum() < COUNT / 10
    np.testing.assert_allclose(np.abs(tree.splats.mean[2, cut]), 0.002, rtol=0.01)
