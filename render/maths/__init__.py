"""The numbers that define a picture, rotations and spherical harmonics."""
