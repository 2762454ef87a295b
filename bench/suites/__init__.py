"""Measurements, one to a module. The module's name is that of its section in the JSON.

Each has `run(work, **options)`, which yields rows. `bench/__init__.py` says how to add one.
"""
