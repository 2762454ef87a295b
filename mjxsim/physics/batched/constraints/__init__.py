"""Constraint rows, contact cones and the solver."""
