"""Batched physics behind `mjxsim.Sim`. No module here is public; docs/physics.md describes the behaviour.

Start reading at `worlds.py`, which resets and steps the worlds of one device.

    worlds.py       `Physics`: one model on one engine
    choice.py       the engine that physics="auto" takes
    engines/        what each `physics=` runs, behind the `Engine` protocol
    batched/        our own stages, with the worlds on the last axis; `algebra.py` serves them
    substeps.py     the loop over substeps, for the engines that run in JAX
    state.py        `State`, and the handling of worlds that diverge
    model.py        the model that worlds share, and the leaves that differ between them
    tangents.py     derivatives for the engines outside JAX
    contacts.py     `contact_force`
    randomize.py    domain randomisation, with `derived.py` for the constants that follow from it
    allow_list.py   what is proven against C MuJoCo; `unlisted.py` and `features.py` find what else a model uses
    ignored.py      model fields that an engine ignores, which may not be randomised
    sensors.py      `sensordata` for physics="mjx"
    geom_pairs.py   the geoms that may collide
    substitutes.py  meshes that collide in place of cylinders and ellipsoids
    elements.py     the names of a model's elements in messages
    xla_flags.py  XLA's flags for GPUs

`engines/__init__.py` says how to add an engine, and `sensors.py` an MJCF sensor. A sensor that one task needs can be
computed in `Task.observe`, and a new kind of camera output belongs to `render`.
"""
