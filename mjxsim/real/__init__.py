"""What a policy meets on a real robot, for any task: `real=true`. Its settings are in ../real_settings.py.

servos.py         what a scene says of its servos, and varying them
joint_targets.py  a task whose actions and "proprio" are those of a real arm
delays.py         late commands, backlash and late pictures
camera.py         noise, blur, white balance, and an exposure that adapts
"""
