"""What physics="mjx" is known to simulate as C MuJoCo does, by the fields of the compiled model.

Every MJCF option, element and attribute that matters ends up in such a field. One that is not listed here must keep
its default, so whatever a later MuJoCo adds is refused until it has been listed. `unproven_fields.py` applies them.

To add an entry, add the feature to tuned.xml in tests/mjxsim/physics/models, or to cables.xml if it runs on MJX's own
stages. test_allow_list.py holds those models to C MuJoCo, and fails for an entry that none of them uses.
"""

from typing import NamedTuple

import mujoco

# Fields that do not enter a step, or only together with a field that is judged below. They are fnmatch patterns.
NO_EFFECT = """
    light_* mat_* tex_* skin_* name_* names_map key_* numeric_* text_* tuple_* *_user *_rgba *_group *_matid cam_*
    geom_castshadow site_type site_size site_dataid tendon_width sensor_noise tree_sleep_policy geom_gap pair_gap
    actuator_ctrlspec actuator_cranklength actuator_lengthrange opt.o_* opt.wind opt.jacobian opt.disableactuator
    opt.noslip_tolerance opt.sleep_tolerance opt.ccd_* opt.sdf_* opt.iterations opt.tolerance opt.ls_iterations
    opt.ls_tolerance
"""

# Ids, addresses and constants that the compiler derives, and the shapes whose pairs are judged below.
STRUCTURE = """
    mesh_* hfield_* bvh_* oct_* B_* M_* D_* map?2? ten_J_* tree_*adr tree_*num body_parentid body_rootid body_weldid
    body_treeid body_jnt* body_dof* body_geom* body_bvh* body_simple body_subtreemass body_margin body_contype
    body_conaffinity *_sameframe *_invweight0 *_bodyid jnt_qposadr jnt_dofadr jnt_actuatorid dof_jntid dof_parentid
    dof_treeid dof_Madr dof_simplenum dof_M0 dof_length geom_type geom_dataid geom_aabb geom_rbound pair_geom?
    pair_signature eq_obj?id tendon_type tendon_adr tendon_num tendon_capadr tendon_capnum tendon_slipadr tendon_tree*
    tendon_actuatorid tendon_length0 wrap_objid cap_tendonid actuator_ctrladr actuator_outadr actuator_actadr
    actuator_actnum actuator_trnid actuator_acc0 actuator_length0 actuator_historyadr sensor_historyadr
    sensor_datatype sensor_needstage sensor_objid sensor_refid sensor_dim sensor_adr sensor_intprm
"""

# Fields that our own stages take with any value.
PROVEN = """
    opt.timestep opt.impratio opt.gravity opt.magnetic
    qpos0 qpos_spring
    body_mocapid body_pos body_quat body_ipos body_iquat body_mass body_inertia body_gravcomp
    jnt_pos jnt_axis jnt_stiffness jnt_limited jnt_range jnt_margin jnt_solref jnt_solimp jnt_actfrclimited
    jnt_actfrcrange jnt_actgravcomp
    dof_armature dof_damping dof_frictionloss dof_solref dof_solimp
    geom_size geom_pos geom_quat geom_contype geom_conaffinity geom_condim geom_priority geom_friction geom_margin
    geom_solref geom_solimp
    site_pos site_quat
    exclude_signature
    pair_dim pair_friction pair_margin pair_solref pair_solreffriction pair_solimp
    eq_objtype eq_active0 eq_data eq_solref eq_solimp
    wrap_prm
    tendon_limited tendon_range tendon_margin tendon_solref_lim tendon_solimp_lim tendon_stiffness tendon_lengthspring
    tendon_damping tendon_armature tendon_frictionloss tendon_solref_fri tendon_solimp_fri
    actuator_gear actuator_dynprm actuator_gainprm actuator_biasprm actuator_ctrllimited actuator_ctrlrange
    actuator_actlimited actuator_actrange actuator_forcelimited actuator_forcerange
    sensor_objtype sensor_reftype sensor_cutoff
"""

# Fields that MJX's own stages take with any value, and ours only at their default.
ON_MJX_STAGES = """
    opt.density opt.viscosity tendon_actfrclimited tendon_actfrcrange wrap_capstan tendon_tensionref
"""

# Fields that change nothing but `data.history`, which stays unfilled.
WITH_A_DIFFERENCE = "actuator_history sensor_history"


class Members(NamedTuple):
    """Members of one of MuJoCo's enums that are allowed, by their names without the prefix."""

    enum: type
    proven: str  # on our own stages, so that "auto" may take them
    on_mjx_stages: str = ""  # run only when "mjx" is asked for by name, and slowly
    with_a_difference: str = ""  # likewise, but on our own stages; docs/physics.md states the difference


ENUMS = {
    "opt.integrator": Members(mujoco.mjtIntegrator, "EULER IMPLICITFAST", "RK4"),
    "opt.solver": Members(mujoco.mjtSolver, "NEWTON", "CG"),
    "opt.cone": Members(mujoco.mjtCone, "PYRAMIDAL ELLIPTIC"),
    "opt.fricmix": Members(mujoco.mjtFricMix, "MAX", "GEOMETRIC MIN"),
    "opt.solmix": Members(mujoco.mjtSolMix, "AVERAGE", "SERIES"),
    "jnt_type": Members(mujoco.mjtJoint, "FREE BALL SLIDE HINGE"),
    "eq_type": Members(mujoco.mjtEq, "CONNECT WELD JOINT TENDON"),
    "wrap_type": Members(mujoco.mjtWrap, "JOINT", "SITE PULLEY SPHERE CYLINDER SPOOL"),
    "actuator_trntype": Members(mujoco.mjtTrn, "JOINT JOINTINPARENT TENDON", "SITE"),
    "actuator_dyntype": Members(mujoco.mjtDyn, "NONE INTEGRATOR FILTER FILTEREXACT", "MUSCLE"),
    "actuator_gaintype": Members(mujoco.mjtGain, "FIXED AFFINE", "MUSCLE"),
    "actuator_biastype": Members(mujoco.mjtBias, "NONE AFFINE", "MUSCLE"),
    "sensor_type": Members(
        mujoco.mjtSensor,
        proven="""
            JOINTPOS JOINTVEL BALLQUAT BALLANGVEL TENDONPOS TENDONVEL ACTUATORPOS ACTUATORVEL ACTUATORFRC JOINTACTFRC
            TENDONACTFRC FRAMEPOS FRAMEQUAT FRAMEXAXIS FRAMEYAXIS FRAMEZAXIS FRAMELINVEL FRAMEANGVEL FRAMELINACC
            FRAMEANGACC SUBTREECOM SUBTREELINVEL SUBTREEANGMOM ACCELEROMETER VELOCIMETER GYRO MAGNETOMETER CLOCK
        """,
        with_a_difference="TOUCH CONTACT FORCE TORQUE RANGEFINDER CAMPROJECTION",
    ),
}

FLAGS = {
    "opt.disableflags": Members(
        mujoco.mjtDisableBit,
        proven="""
            CONSTRAINT EQUALITY FRICTIONLOSS LIMIT CONTACT SPRING DAMPER GRAVITY CLAMPCTRL WARMSTART FILTERPARENT
            REFSAFE SENSOR EULERDAMP MIDPHASE AUTORESET NATIVECCD ISLAND MULTICCD
        """,
        on_mjx_stages="ACTUATION",
    ),
    "opt.enableflags": Members(mujoco.mjtEnableBit, "INVDISCRETE"),
}

# The pairs of shapes whose contacts are C MuJoCo's. The others that MJX takes touch at other points.
PROVEN_PAIRS = {
    ("plane", "sphere"),
    ("plane", "capsule"),
    ("plane", "box"),
    ("sphere", "sphere"),
    ("sphere", "capsule"),
    ("box", "box"),
}

# With fewer solver iterations C MuJoCo stops short of the minimum, and our solver stops somewhere else.
FEWEST_ITERATIONS = 8
