"""Kinematics, inertia, smooth forces and the integrators."""
