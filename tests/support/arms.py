"""Arms as makers publish them: URDF in a ROS package, with meshes of several formats and no actuators."""

import numpy as np
import trimesh

MOTORS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")


def box(low, high):
    return trimesh.creation.box(bounds=np.array([low, high], float))


def link(name, mass, centre, *shapes):
    inertia = f'ixx="{mass * 1e-3}" iyy="{mass * 1e-3}" izz="{mass * 1e-3}" ixy="0" ixz="0" iyz="0"'
    inertial = f'<inertial><origin xyz="{centre}"/><mass value="{mass}"/><inertia {inertia}/></inertial>'
    return f'<link name="{name}">{inertial}{"".join(shapes)}</link>'


def shape(geometry, xyz="0 0 0", kinds=("visual", "collision")):
    return "".join(f'<{kind}><origin xyz="{xyz}"/><geometry>{geometry}</geometry></{kind}>' for kind in kinds)


def mesh(file, **named):
    return shape(f'<mesh filename="package://toy_description/meshes/{file}"/>', **named)


def bar(size, xyz):
    return shape(f'<box size="{size}"/>', xyz)


def joint(name, parent, child, xyz, axis, low, high, effort, kind="revolute", more=""):
    return (
        f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/><origin xyz="{xyz}"/>'
        f'<axis xyz="{axis}"/><limit lower="{low}" upper="{high}" effort="{effort}" velocity="3"/>{more}</joint>'
    )


def package(folder, body):
    """Write a package whose folder is not named after it. Returns its URDF."""
    for part in ("urdf", "meshes"):
        (folder / "checkout" / part).mkdir(parents=True, exist_ok=True)
    (folder / "checkout/package.xml").write_text("<package><name>toy_description</name></package>")
    (folder / "checkout/urdf/toy.urdf").write_text(f'<robot name="toy">{body}</robot>')
    return folder / "checkout/urdf/toy.urdf"


def small_arm(folder):
    """The SO-101's layout: five joints, and one jaw that closes on a concave fixed finger."""
    file = package(
        folder,
        link("base", 0.15, "0 0 .03", bar(".08 .08 .06", "0 0 .03"))
        + link("shoulder", 0.1, "0 0 .03", bar(".04 .04 .05", ".015 0 .025"))
        + link("upper", 0.1, "0 0 .07", bar(".03 .03 .115", "0 0 .057"))
        + link("lower", 0.1, ".08 0 0", bar(".135 .03 .03", ".067 0 0"))
        + link("wrist", 0.08, ".03 0 0", bar(".06 .03 .03", ".03 0 0"))
        + link("palm", 0.09, ".025 0 0", mesh("palm.stl"))
        + link("jaw", 0.012, ".03 0 0", bar(".08 .008 .015", ".04 0 0"))
        + joint(MOTORS[0], "base", "shoulder", "0 0 .06", "0 0 -1", -1.92, 1.92, 3)
        + joint(MOTORS[1], "shoulder", "upper", ".03 0 .055", "0 1 0", -1.75, 1.75, 3)
        + joint(MOTORS[2], "upper", "lower", "0 0 .115", "0 1 0", -1.69, 1.69, 3)
        + joint(MOTORS[3], "lower", "wrist", ".135 0 0", "0 1 0", -1.66, 1.66, 3)
        + joint(MOTORS[4], "wrist", "palm", ".06 0 0", "1 0 0", -2.8, 2.8, 3)
        + joint(MOTORS[5], "palm", "jaw", ".022 .016 0", "0 0 1", -0.3, 1.6, 3),
    )
    # An L, whose hull would fill the jaws.
    outline = np.array([[0, -0.024], [0.1, -0.024], [0.1, -0.012], [0.02, -0.012], [0.02, 0.024], [0, 0.024]])
    palm = trimesh.creation.extrude_triangulation(
        outline, np.array([[0, 1, 2], [0, 2, 3], [0, 3, 4], [0, 4, 5]]), 0.016
    )
    palm.apply_translation([0, 0, -0.008]).export(folder / "checkout/meshes/palm.stl")
    return file


def large_arm(folder):
    """Six joints with odd names, and two sliding fingers, of which one mimics the other."""
    sizes = [".1 .1 .15", ".08 .08 .4", ".4 .06 .06", ".08 .05 .05", ".06 .05 .05", ".04 .12 .05"]
    centres = ["0 0 .075", "0 0 .2", ".2 0 0", ".04 0 0", ".03 0 0", ".02 0 0"]
    origins = ["0 0 .05", "0 0 .15", "0 0 .4", ".4 0 0", ".08 0 0", ".06 0 0"]
    axes = ["0 0 1", "0 1 0", "0 1 0", "1 0 0", "0 1 0", "1 0 0"]
    body = link("l0", 2, "0 0 0", bar(".15 .15 .05", "0 0 .025"))
    for n, (size, centre, origin, axis) in enumerate(zip(sizes, centres, origins, axes, strict=True), 1):
        body += link(f"l{n}", 2 if n < 4 else 0.4, centre, bar(size, centre))
        body += joint(f"a{n}", f"l{n - 1}", f"l{n}", origin, axis, -2.6, 2.6, 90 if n < 4 else 12)
    for name, side, more in (("p", 1, ""), ("q", -1, '<mimic joint="p" multiplier="-1"/>')):
        body += link(name, 0.02, ".03 0 0", bar(".07 .01 .02", f".035 {0.005 * side} 0"))
        body += joint(name, "l6", name, ".04 0 0", "0 1 0", *sorted((0, 0.04 * side)), 40, "prismatic", more)
    return package(folder, body)
