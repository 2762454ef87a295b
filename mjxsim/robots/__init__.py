"""From a maker's file to a scene that the built-in tasks run in, and fitting its servos to a real arm.

`mjxsim robot` is assembly.py, which calls these in order:

    parts.py       which joints are the arm's, and which is the gripper's
    actuators.py   servos for joints that have none
    colliders.py   convex pieces for the fingers, and what touches what
    hand.py        how the fingers close, and the point between them
    home.py        the home pose, and the size of the workspace
    stage.py       the table, the object, cameras and light; or a place in a scanned room

`mjxsim identify`:

    recordings.py  a real arm's commands and angles
    fitting.py     the servos that move as it did
"""
