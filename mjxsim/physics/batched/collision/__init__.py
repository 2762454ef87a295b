"""Collision detection. Every candidate pair of geoms owns fixed contact slots, laid out as in mjx.Data."""
