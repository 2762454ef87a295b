"""Each stage of the xla backend alone, against closed forms and plain NumPy.

The camera is at the origin and looks along +z, unless a test says otherwise.
"""

import dataclasses
import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from render.backends.protocol import EXACT, quality
from render.backends.xla.composite import Background, composite
from render.backends.xla.folds import fold_at_once, fold_differentiably, fold_in_turns
from render.backends.xla.meshes.coverage import Fragments, find_coverage
from render.backends.xla.meshes.meshlets import choose_meshlets
from render.backends.xla.meshes.rasterize import Surface, rasterize
from render.backends.xla.meshes.shade import shade
from render.backends.xla.meshes.shadows import Shadow, cast_shadows, lit
from render.backends.xla.sky import add_sky
from render.backends.xla.splats.blend import Blended, blend, no_splats
from render.backends.xla.splats.clusters import choose_clusters
from render.backends.xla.splats.project import Ellipse, Projected, project
from render.backends.xla.splats.sort import sort
from render.backends.xla.texture import sample
from render.backends.xla.tiles import Cover, Grid, bin_tiles, compact, cover
from render.maths.constants import HUGE
from render.scene import Scene
from render.scene.cloud import Cloud
from render.scene.meshes import Meshes
from render.scene.textures import MIP_LEVELS, Textures
from render.view.types import Camera, Lights, Parts, Sites, Sky, View

GRID = Grid(16, 12)  # 2 x 2 tiles, of which the lower ones are half outside
FOCAL = 10.0
X, Y = np.meshgrid(np.arange(GRID.width) + 0.5, np.arange(GRID.height) + 0.5)
RAYS = np.dstack([(X - 8) / FOCAL, (Y - 6) / FOCAL, np.ones_like(X)])
NO_TEXTURES = Textures(np.zeros(0, np.int32), np.zeros((0, MIP_LEVELS, 4), np.int32))

close = functools.partial(assert_allclose, rtol=1e-4, atol=1e-5)


def record(kind, **fields):
    return kind(**{name: np.array(value, np.float32) for name, value in fields.items()})


def stack(*records):
    return jax.tree.map(lambda *fields: np.stack(fields), *records)


def camera(**changes):
    fields = dict(rotation=np.eye(3), position=[0, 0, 0], focal=[FOCAL] * 2, centre=[8, 6], near=0.1, far=100)
    return record(Camera, **fields | changes)


def part(**changes):
    pose = dict(rotation=np.eye(3), position=[0, 0, 0], scale=[1, 1, 1], casts=1, coarsest=9)
    material = dict(rgba=[1, 1, 1, 1], specular=0, shininess=1, emission=0)
    texture = dict(texture=-1, mapping=0, texture_scale=[1, 1, 1], texture_offset=0)
    return record(Parts, **pose | material | texture | changes)


def light(**changes):
    beam = dict(position=[0, 0, 0], direction=[0, 0, 1], directional=1, cos_cutoff=0, exponent=0, attenuation=[1, 0, 0])
    colours = dict(ambient=[0] * 3, diffuse=[0] * 3, specular=[0] * 3, share=[0] * 3, shelter=np.zeros((5, 4)))
    return record(Lights, **beam | colours | changes)


def site(**changes):
    return record(Sites, **dict(rotation=np.eye(3), position=[0, 0, 0], visible=1, color=np.eye(3, 4)) | changes)


def sky(**changes):
    fields = dict(texture=-1, radius=50, up=[0, 0, 1], elevation=0, haze_depth=0, haze_peak=0, haze_color=[0] * 3)
    return record(Sky, **fields | changes)


def view(**changes):
    no_cameras = jax.tree.map(lambda field: field[:0], stack(camera()))
    plain = View(camera(), stack(part()), stack(light()), no_cameras, no_cameras, stack(site()), sky())
    return plain._replace(**changes)


def total_shadow():
    """From a light at the camera, with an occluder right in front of it. It reaches to x = 2.67 z."""
    return Shadow(np.full((16, 16), 5, np.float32), camera(focal=[3, 3], centre=[8, 8]), False)


def run(function, *arrays, **static):
    """Jitted without optimisation, which compiles sooner than running each operation alone."""
    options = {"xla_backend_optimization_level": 0}
    return jax.device_get(jax.jit(functools.partial(function, **static), compiler_options=options)(*arrays))


def meshes(*triangles, normals=(0, 0, -1)):
    """A part of one meshlet for each triangle. The other triangles of a meshlet are points."""
    count = len(triangles)
    corners = np.zeros((count, 9, 32), np.float32)
    corners[:, :, 0] = np.reshape(triangles, (count, 9))
    return Meshes(
        corners=corners,
        attributes=np.tile(np.broadcast_to(np.float32(normals), (3, 3)).ravel(), (32 * count, 1)),
        spheres=np.tile(np.float32([0, 0, 0, 50]), (count, 1)),
        levels=np.int32([[[i, 1]] for i in range(count)]),
        errors=np.zeros((count, 1), np.float32),
        slots=np.int32([[i, 0, i] for i in range(count)]),
    )


def trace(triangle, rays=RAYS):
    """Where rays from the origin meet a triangle: the inverse depth, or 0, and the barycentric weights."""
    amounts = rays @ np.linalg.inv(np.array(triangle, float))  # ray = amounts @ corners
    w = np.where((amounts > 0).all(-1), amounts.sum(-1), 0)
    return w, amounts / amounts.sum(-1, keepdims=True)


def test_choose_meshlets_culls_and_takes_the_coarsest_level_within_the_tolerance():
    """Spheres of radius 0.2, whose coarse level strays by 0.05 m: half a pixel at a depth of 1 m."""
    positions = [[0, 0, 1.05], [0, 0, 1.15], [0, 0, -1], [0, 0, 101], [1.8, 0, 2], [1.9, 0, 2], [0, 0, 2]]
    positions.insert(2, [0, 0, 3])  # whose lighting needs its fine level
    count = len(positions)
    two_levels = meshes(np.eye(3))._replace(
        spheres=np.float32([[0, 0, 0, 0.2]] * 2),
        errors=np.float32([[0, 0.05]] * count),
        slots=np.int32([[i, level, level] for i in range(count) for level in range(2)]),
    )
    parts = stack(*(part(position=position) for position in positions))
    parts.coarsest[2] = 0
    shown = np.arange(count) < count - 1
    chosen = run(choose_meshlets, two_levels, parts, shown, camera(), grid=GRID, tolerance=0.5)
    fine, coarse, culled = [1, 0], [0, 1], [0, 0]
    # At a depth of 2 m, a sphere leaves the frustum at x = 1.6 + 0.2 * hypot(1, 0.8) = 1.856.
    assert_array_equal(chosen.reshape(count, 2), [fine, coarse, fine, culled, culled, coarse, culled, culled])


def test_rasterize_finds_the_nearest_front_face_beyond_the_limit():
    slanted = [[-1.51, -1.03, 2], [-0.23, 1.57, 3], [2.93, -0.71, 4]]
    small = [[-0.31, -0.33, 1], [-0.29, 0.32, 1], [0.43, 0.01, 1]]
    through_near_plane = [[0.53, 0.21, -1], [0.91, 0.43, 1.5], [0.11, 0.83, 1.5]]
    back_face = [[-9, -9, 0.5], [9, 0, 0.5], [-9, 9, 0.5]]
    triangles = [slanted, small, through_near_plane, back_face]
    behind = np.where(Y < 5, 0.9, HUGE).astype(np.float32)

    def draw(meshes, parts, camera):
        return rasterize(meshes, parts, camera, GRID, -1.0, 512, fold_in_turns, behind)

    surface = run(draw, meshes(*triangles), stack(*[part()] * 4), camera())
    each = np.array([trace(triangle)[0] for triangle in triangles[:3]])
    each[each >= behind] = 0
    hit = each.max(0) > 0
    assert set(each.argmax(0)[hit]) == {0, 1, 2} and not surface.overflow
    close(surface.w[0], each.max(0))
    assert_array_equal(surface.part[0, hit], each.argmax(0)[hit])
    assert_array_equal(surface.triangle[0, hit], 32 * each.argmax(0)[hit])


def test_coverage_gives_a_pixel_at_most_two_fragments():
    """Five pixels: empty; one triangle; its centre missed; two triangles of a part; those and another part."""
    triangles = np.array([[0, 0, 0, 0, 0], [1, 1, 1, 1, 1], [0, 0, 1, 1, 0], [1, 2, 1, 2, 1], [1, 2, 0, 40, 40]]).T
    surface = Surface(np.float32(triangles[:, None]), triangles[:, None] // 32, triangles[:, None], False)
    offsets = quality(lod=True, side=128).coverage_offsets
    fragments, w, open_share = run(find_coverage, surface, offsets=offsets)
    close(open_share[0], [1, 0, 0.6, 0, 0.2])
    close([*fragments.w[:, 0], w[0]], [[0, 1, 1, 1, 1], [0, 0, 0, 2, 40], [0, 1, 1, 1, 1]])
    close(fragments.share[:, 0], [[0, 1, 0.4, 0.6, 0.4], [0, 0, 0, 0.4, 0.4]])
    close([fragments.right[0, 0, 2], fragments.down[0, 0, 2]], offsets[2:4].mean(0))


def test_shadow_maps_hold_the_casters_as_the_light_sees_them():
    triangle = np.array([[-0.51, -0.53, 2], [-0.47, 0.62, 2], [0.73, 0.01, 3]])
    lamp = camera(position=[0.2, 0, -1], centre=[4, 4])
    parts = stack(part(casts=2), part(casts=0, position=[0, 0, -1]))
    small = dataclasses.replace(EXACT, shadow_size=8)
    two_sided_back_face = triangle[::-1]
    scene = meshes(two_sided_back_face, triangle), view(parts=parts, shadows=stack(lamp))
    (shadow,) = run(cast_shadows, *scene, quality=small, capacity=64, fold=fold_in_turns)
    expected, _ = trace(triangle - lamp.position, RAYS[2:10, 4:12])
    assert expected.any()
    close(shadow.w, expected)


def test_a_shadow_has_an_edge_one_texel_wide_and_a_wide_map_beyond_its_own():
    """An occluder at a depth of 1 m fills the left half of the close map."""
    occluder = np.where(np.arange(16) < 8, 1, 0) * np.ones((16, 1), np.float32)
    shadow = Shadow(occluder, camera(centre=[8, 8]), False, wide=total_shadow())
    points = np.float32([[[-1, 0, 2], [1, 0, 2], [0.05, 0, 2], [-0.25, 0, 0.5], [4, 0, 2], [40, 0, 2]]])
    close(run(lit, shadow, camera(), points, np.zeros_like(points), antialiased=False)[0], [0, 1, 0.75, 1, 0, 1])


def test_choose_clusters_culls_by_frustum_distance_and_visibility():
    def bounds(centre, sigma=0.0, finest=-HUGE, coarsest=HUGE):
        return [*centre, 0.1, 0.1, 0.1, sigma, finest, coarsest, 0]

    cases = [
        (bounds([0, 0, 2]), True),
        (bounds([0, 0, -2]), False),
        (bounds([3, 0, 2]), False),
        (bounds([3, 0, 2], sigma=0.4), True),  # its splats reach into the picture
        (bounds([0, 3, 2]), False),
        (bounds([0, 0, 2], finest=0.205), True),  # drawn from a depth of finest * FOCAL
        (bounds([0, 0, 2], finest=0.215), False),
        (bounds([0, 0, 2], coarsest=0.195), True),  # drawn up to a depth of coarsest * FOCAL
        (bounds([0, 0, 2], coarsest=0.185), False),
    ]
    group = np.float32([row for row, _ in cases]).T
    cloud = Cloud(None, None, None, np.stack([group, group]), None, owners=np.int32([[0, 1, 0], [1, 1, 0]]))
    chosen = run(choose_clusters, cloud, view(sites=stack(site(), site(visible=0))), grid=GRID, dilation=0.3).reshape(
        2, -1
    )
    assert_array_equal(chosen[0], [expected for _, expected in cases])
    assert not chosen[1].any()


def test_project_gives_the_ewa_ellipse_its_depth_plane_and_its_colour():
    rng = np.random.default_rng(0)
    means = rng.uniform(-0.4, 0.4, (32, 3))
    means[-1] = [0, 0, -5]  # behind the camera
    axes = rng.normal(0, 0.1, (32, 3, 3))
    covariances = axes @ axes.swapaxes(1, 2)
    opacities = rng.uniform(0.3, 1, 32)
    sh = rng.normal(0, 1.5, (32, 3))
    geometry = np.c_[means, covariances[:, *np.triu_indices(3)], opacities, means, np.zeros(32)].T
    bounds = np.zeros((1, 10, 32), np.float32)
    bounds[:, 8] = HUGE
    owners = np.int32([[0, 1, 1], [0, 1, 0]])  # of an antialiased group, then of a plain one
    groups = [np.repeat(np.float32(cluster)[None], 64, 0) for cluster in (geometry, sh.T)]
    cloud = Cloud(*groups, np.arange(64 * 32).reshape(64, 32), np.repeat(bounds, 2, 0), None, owners)
    turn = np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, 1]])
    tint = np.c_[np.diag([1, 0.5, 2]), [0, 0.1, 0]]
    posed = view(sites=stack(site(rotation=turn, position=[0.1, 0, 2], color=tint)))
    splats = run(project, cloud, np.int32([0, 32]), np.ones(2, bool), posed, grid=GRID, quality=EXACT)

    for i in range(31):
        x, y, z = turn @ means[i] + [0.1, 0, 2]
        jacobian = np.array([[FOCAL / z, 0, -FOCAL * x / z**2], [0, FOCAL / z, -FOCAL * y / z**2], [0, 0, 1]])
        joint = jacobian @ turn @ covariances[i] @ turn.T @ jacobian.T  # of pixel x, pixel y and depth
        dilated = joint[:2, :2] + 0.3 * np.eye(2)
        depth_slopes = np.linalg.solve(joint[:2, :2] + 1e-4 * np.eye(2), joint[:2, 2])
        antialiased = Ellipse._make(splats.rows[i])
        plain = Ellipse._make(splats.rows[32 + i])
        close([plain.x, plain.y], [8 + FOCAL * x / z, 6 + FOCAL * y / z])
        close([[-2 * plain.a, -plain.b], [-plain.b, -2 * plain.c]], np.linalg.inv(dilated))
        close([plain.w, plain.wx, plain.wy], [1 / z, *(-depth_slopes / z**2)])
        close([plain.red, plain.green, plain.blue], tint @ [*np.maximum(sh[i] / (2 * np.pi**0.5) + 0.5, 0), 1])
        close([plain.opacity, splats.depth[32 + i]], [opacities[i], z])
        close(antialiased.opacity, opacities[i] * np.sqrt(np.linalg.det(joint[:2, :2]) / np.linalg.det(dilated)))
    assert splats.covers.length[63] == 0 and splats.depth[63] == np.inf


def test_sort_goes_by_depth_and_then_by_rank():
    labels = np.arange(6, dtype=np.int32)
    depth = np.float32([2, np.inf, 0.5, 2, 300, 2])
    splats = run(sort, Projected(labels, Cover(labels, labels, labels, labels), depth, np.int32([7, 0, 9, 3, 1, 5])))
    for field in (splats.rows, *splats.covers):
        assert_array_equal(field, [2, 3, 5, 0, 4, 1])


@pytest.mark.parametrize("spare", [0, -1], ids=["just enough room", "one pair too many"])
def test_tiles_list_in_order_the_boxes_that_hold_one_of_their_pixel_centres(spare):
    rng = np.random.default_rng(0)
    left, top = rng.uniform(-6, 16, (2, 40)).astype(np.float32)
    right, bottom = rng.uniform(0, 9, (2, 40)).astype(np.float32) + np.array([left, top])
    valid = np.arange(40) % 7 > 0
    expected = [[], [], [], []]
    for i in np.flatnonzero(valid):
        inside = (left[i] <= X) & (right[i] >= X) & (top[i] <= Y) & (bottom[i] >= Y)
        for tile in np.unique((Y // 8 * 2 + X // 8)[inside]):
            expected[int(tile)].append(i)
    capacity = sum(map(len, expected)) + spare
    bins = run(lambda *boxes: bin_tiles(GRID, cover(GRID, *boxes), capacity), valid, left, right, top, bottom)
    assert bins.overflow == (spare < 0)
    if not bins.overflow:
        assert [list(bins.items[a : a + n]) for a, n in zip(bins.start, bins.length, strict=True)] == expected


def test_compact_pads_its_list_or_flags_what_it_left_out():
    wanted = np.array([0, 1, 0, 1, 1], bool)
    assert [field.tolist() for field in run(compact, wanted, capacity=4)] == [[1, 3, 4, 0], [1, 1, 1, 0], False]
    assert [field.tolist() for field in run(compact, wanted, capacity=2)] == [[1, 3], [1, 1], True]


@pytest.mark.parametrize(("fold", "fill"), [(fold_in_turns, True), (fold_at_once, False), (fold_differentiably, False)])
def test_blend_is_front_to_back_alpha_compositing(fold, fill):
    count = 20  # more than one stride of a fold
    rng = np.random.default_rng(0)
    centres = rng.uniform(0, [16, 12], (count, 2))
    opacities = rng.uniform(0.3, 0.9, count)
    colours = rng.random((count, 3))
    w = 1 / np.linspace(1, 3, count)
    ones = np.ones(count)
    rows = np.c_[centres, np.outer(ones, [-0.05, 0.02, -0.08]), opacities, w, 0 * w, 0 * w, w, colours, range(count)]
    cut = 0.02
    rows = np.c_[rows, cut * ones, np.zeros((count, 4))]
    every_tile = Cover(*(np.full(count, value) for value in (0, 0, 2, 4)))
    triangle_w = np.where(X < 4, 0.5, 0).astype(np.float32)
    behind = np.where(Y > 1, HUGE, 0).astype(np.float32)
    early = dataclasses.replace(EXACT, stop=0.1, fill=fill)

    def draw(splats):
        return blend(splats, no_splats(triangle_w, behind), GRID, early, 4 * count, fold)

    blended, overflow = run(draw, Projected(np.float32(rows), every_tile, None, None))
    assert not overflow and not blended.transmittance[0].any() and not np.any(np.array(blended.color)[:, 0])
    stopped = 0
    for row, column in np.argwhere(behind):
        transmittance = 1.0
        colour = np.zeros(3)
        for i in np.flatnonzero(w > triangle_w[row, column]):
            dx, dy = np.array([column, row]) + 0.5 - centres[i]
            alpha = opacities[i] * np.exp(-0.05 * dx**2 + 0.02 * dx * dy - 0.08 * dy**2)
            if alpha < cut:
                continue
            if transmittance > 0.5 >= transmittance * (1 - alpha):
                assert blended.site[row, column] == i
            if transmittance * (1 - alpha) <= early.stop:
                if fill:
                    colour += (transmittance - early.stop) * colours[i]
                transmittance = 0
                stopped += 1
                break
            colour += transmittance * alpha * colours[i]
            transmittance *= 1 - alpha
        if fill and transmittance < 2 * early.stop:
            faded = np.interp(transmittance, [early.stop, 2 * early.stop], [0, 2 * early.stop])
            colour *= (1 - faded) / (1 - max(transmittance, early.stop))
            transmittance = faded
        close([image[row, column] for image in (*blended.color, blended.transmittance)], [*colour, transmittance])
    assert stopped > 10


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@pytest.mark.parametrize("alpha", [1.0, 0.5], ids=["opaque", "transparent, which takes no shadow"])
def test_shade_interpolates_blinn_phong_from_the_corners(alpha):
    triangle = np.array([[-1.51, -1.03, 2], [-0.23, 1.57, 3], [2.93, -0.71, 4]])
    normals = unit(np.array([[0.3, 0, -1], [0, -0.4, -1], [-0.5, 0.2, -1]]))
    albedo = np.array([0.9, 0.5, 0.2])
    parts = stack(part(rgba=[*albedo, alpha], specular=0.5, shininess=8, emission=0.1))
    blocked_sun = light(diffuse=[0.2] * 3)
    colours = dict(ambient=[0.1] * 3, diffuse=[0.8] * 3, specular=[0.6] * 3)
    spot = light(position=[0.5, 0, 0], directional=0, cos_cutoff=0.7, exponent=2, attenuation=[1, 0.1, 0.05], **colours)
    w, weights = trace(triangle)
    first = np.zeros(w.shape, np.int32)
    scene = Scene(meshes(triangle, normals=normals), NO_TEXTURES, None)
    lights = stack(blocked_sun, spot)
    surface = Fragments(np.float32(w), first, first, right=0.0, down=0.0, share=None)
    shaded = run(
        shade, scene, view(parts=parts, lights=lights), surface, [total_shadow()], grid=GRID, antialiased=False
    )

    distance = np.linalg.norm(spot.position - triangle, axis=1)
    to_light = unit(spot.position - triangle)
    in_cone = -to_light[:, 2] >= 0.7
    strength = np.where(in_cone, to_light[:, 2] ** 2 / (1 + 0.1 * distance + 0.05 * distance**2), 0)
    diffuse = 0.1 + 0.8 * np.sum(normals * to_light, 1)
    highlight = 0.6 * 0.5 * np.sum(normals * unit(to_light - unit(triangle)), 1) ** 8
    corners = 0.1 * albedo + strength[:, None] * (np.outer(diffuse, albedo) + highlight[:, None])
    if alpha < 1:
        corners += 0.2 * np.outer(-normals[:, 2], albedo)
    assert in_cone.tolist() == [False, True, True]
    close(shaded[..., :3], np.where(w[..., None] > 0, weights @ corners, 0))
    close(shaded[..., 3], np.where(w > 0, alpha, 1))


def textures(*levels):
    """One texture, from its mip levels as (faces, height, width, 3) bytes."""
    mips = np.zeros((1, MIP_LEVELS, 4), np.int32)
    texels = []
    for index, level in enumerate(map(np.int32, levels)):
        _, height, width, _ = level.shape
        mips[0, index:] = len(texels), width, height, width * height
        texels.extend(level.reshape(-1, 3) @ [1, 1 << 8, 1 << 16])
    return Textures(np.int32(texels), mips)


def test_a_texture_is_bilinear_repeats_and_mixes_mip_levels_by_the_footprint():
    red, green, blue, black = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255], [0, 0, 0]])
    grey = np.full(3, 100)
    cases = [  # texture, (s, t), the step in s to the next pixel, colour
        (0, (0.75, 0.25), 0, green),
        (0, (0.25, 0.75), 0, blue),
        (0, (0.375, 0.5), 0, 0.375 * (red + blue) + 0.125 * (green + black)),
        (0, (-2, 0.25), 0, (red + green) / 2),
        (0, (0.25, 0.25), 2**-0.5, (red + grey) / 2),
        (0, (0.25, 0.25), 4, grey),
        (-1, (0.25, 0.25), 0, [255] * 3),
    ]
    index, st, step, colours = (np.float32([column]) for column in zip(*cases, strict=True))
    at = np.dstack([st, 0 * step])
    right = at + np.dstack([step, 0 * st])
    image = textures([[[red, green], [blue, black]]], [[[grey]]])
    close(run(sample, image, index, np.zeros(index.shape, bool), at, right, at)[..., :3], colours / 255)


def test_a_cube_map_has_opengls_faces_and_orientations():
    """Each texel holds (face, row, column). The directions are those of OpenGL's table, for s = 3/4 and t = 1/4."""
    cube = textures(np.moveaxis(np.indices((6, 2, 2)), 0, -1))
    at = np.float32([[[2, 1, -1], [-2, 1, 1], [1, 2, -1], [1, -2, 1], [1, 1, 2], [-1, 1, -2]]])
    colours = run(sample, cube, np.zeros((1, 6)), np.ones((1, 6), bool), at, at, at)
    close(255 * colours[0, :, :3], [[face, 0, 1] for face in range(6)])


def test_the_sky_shows_beyond_its_radius_and_haze_lies_under_the_horizon():
    """The camera looks along +y, from 5 m over the ground, at the cube's face -z."""
    cube = textures(np.arange(18).reshape(6, 1, 1, 3) * 10)
    level = camera(rotation=[[1, 0, 0], [0, 0, -1], [0, 1, 0]])
    hazy = sky(texture=0, radius=20, elevation=5, haze_depth=0.3, haze_peak=0.4, haze_color=[1, 0, 1])
    distance = np.select([X < 4, X < 8], [3.0, 30.0], np.inf)
    before = np.full(RAYS.shape, 0.25, np.float32)
    after = run(add_sky, cube, view(camera=level, sky=hazy), before, np.float32(1 / distance), grid=GRID)

    # At a share f of its height from the top, the cone has a radius of 20 (1 - 0.3 f) and lies 5 f under the camera.
    slope = RAYS[..., 1] / np.hypot(RAYS[..., 0], 1)
    share = 20 * slope / (5 + 6 * slope)
    alpha = np.where(slope > 0, np.interp(share, [0, 0.6, 1], [0, 1, 0]), 0)[..., None]
    expected = (1 - alpha) * np.array([150, 160, 170]) / 255 + alpha * [1, 0, 1]
    assert alpha.max() > 0.8
    close(after, np.where((X < 4)[..., None], before, expected))


def test_composite_puts_shadowed_splats_over_triangles_and_picks_the_surface():
    """Four pixels: nothing, a triangle, faint splats over it, and solid splats at 2 m. All are in shadow."""

    def row(*values):
        return np.float32([values])

    splat_colour = row(0, 0, 0.2, 0.8)
    transmittance = row(1, 1, 0.6, 0.3)
    weighted_w = np.maximum(0.75 - transmittance, 0) / 2
    triangle_w = row(0, 0.25, 0.25, 0.25)
    blended = Blended(transmittance, (splat_colour,) * 3, weighted_w, row(0, 0, 1, 1), triangle_w)
    surface = Surface(triangle_w[None], part=np.ones((1, 1, 4), np.int32), triangle=None, overflow=False)
    shaded = np.float32([[[0] * 3, [0.5, 0.5, 2], [0.5] * 3, [0.5] * 3]])
    background = Background(shaded, sky=0 * shaded, alpha=row(1, 0.7, 0.7, 0.7))
    world = view(parts=stack(part(), part(rgba=[1, 1, 1, 0.7])), lights=stack(light(share=[0.5, 0.25, 0])))
    layer = run(composite, blended, surface, background, [total_shadow()], world, grid=Grid(4, 1), antialiased=False)
    close(layer.color[0], [[0, 0, 0], [0.5, 0.5, 1], [0.5, 0.5, 0.5], [0.55, 0.75, 0.95]])
    assert_array_equal(layer.rgb[0, 3], [140, 191, 242])
    close(layer.depth[0], [0, 4, 4, 2])
    assert_array_equal(layer.owner[0], [-1, 1, 1, 3])
    close(layer.surface[0], [[0, 1], [0.25, 0.7], [0.25, 0.7], [0.25, 0.7]])
