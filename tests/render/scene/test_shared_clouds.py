"""The cameras of a scene share its splats and their compiled program, and each still draws its own picture."""

import gc
import weakref

import jax
import mujoco
import numpy as np
from pictures import random_splats

import render

XML = '<mujoco><worldbody><camera pos="0 0 3"/><camera pos="0.5 0 3" fovy="60"/></worldbody></mujoco>'
MODEL = mujoco.MjModel.from_xml_string(XML)
DATA = mujoco.MjData(MODEL)
mujoco.mj_forward(MODEL, DATA)


def renderer_of(splats, camera=0):
    return render.Renderer(MODEL, {"world": splats}, camera, width=16, height=16, lod=False)


def test_two_cameras_are_one_cloud_and_one_program():
    splats = random_splats(20)
    first, second = renderer_of(splats, 0), renderer_of(splats, 1)
    assert first._scene.cloud.sh.unsafe_buffer_pointer() == second._scene.cloud.sh.unsafe_buffer_pointer()
    assert jax.tree.structure(first) == jax.tree.structure(second)
    assert not np.array_equal(first(MODEL, DATA).rgb, second(MODEL, DATA).rgb)


def test_splats_that_changed_in_place_are_built_again():
    splats = jax.tree.map(np.array, random_splats(20))
    assert renderer_of(splats)(MODEL, DATA).rgb.any()
    splats.opacities[:] = 0
    assert not renderer_of(splats)(MODEL, DATA).rgb.any()


def test_a_cloud_goes_with_its_splats():
    cloud = weakref.ref(renderer_of(random_splats(20))._scene.cloud.sh)
    gc.collect()
    assert cloud() is None
