"""Small mathematics that NumPy and JAX code share: rendering constants, rotations and spherical harmonics."""
