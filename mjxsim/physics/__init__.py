"""Batched physics behind `mjxsim.Sim`. No module here is public; docs/physics.md describes the behaviour.

    step.py       `Physics`, which resets and steps the worlds of one device. Begin here.
    state.py      `State`, and the handling of worlds that diverge
    contacts.py   `contact_force`
    model/        what a model holds, and which engine takes it
    randomize.py  domain randomisation, with `derived.py` for the constants that follow from it
    engines/      what each `physics=` runs, behind the `Engine` protocol
    batched/      our own stages, with the worlds on the last axis; `algebra.py` serves them
    substeps.py   the loop over substeps, and `sensors.py` the sensors, of the engines that run in JAX
    xla_flags.py  the flags of XLA that the physics needs

`engines/__init__.py` says how to add an engine, and `sensors.py` an MJCF sensor. A sensor that one task needs can be
computed in `Task.observe`, and a new kind of camera output belongs to `render`.
"""
