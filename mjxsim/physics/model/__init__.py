"""Models: what one holds, and which engine takes it.

shared.py             the model that worlds share, and the leaves that differ between them
ignored_fields.py     the fields that an engine ignores, which may not be randomised
engine_choice.py      the engine that physics="auto" takes
allow_list.py         what is proven against C MuJoCo; `unproven_*.py` find what else a model uses
geom_pairs.py         the geoms that may collide
convex_meshes.py      meshes that collide in place of cylinders and ellipsoids
elements.py           the names of a model's elements in messages
"""
