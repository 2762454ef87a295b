"""`mjxsim deploy`: an export on a real arm. But for the stand-in, it imports neither JAX nor MuJoCo.

description.py  what an export says of its robot
arm.py          LeRobot's robot and cameras, in the export's units
driver.py       going home, playing an episode, and stopping safely
timing.py       the rate and the delays that were met
stand_in.py     an arm and a camera in C MuJoCo, behind feetech.py's simulated serial port
"""
