"""Stages for triangles, in order: `meshlets`, `rasterize`, `coverage`, `shadows` and `shade`."""
