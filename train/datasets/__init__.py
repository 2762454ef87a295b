"""Datasets: recording episodes, and drawing them again.

    record.py     `train.record`, and the table of formats. Begin here.
    recorder.py   Who acts and what is kept of each step, and the `Writer` that a format supplies.
    npz.py        The format for offline learning, which `train.replay` reads.
    lerobot.py    LeRobot's format, with lerobot_statistics.py; origin.py is what it keeps of the scene, and
                  real_units.py makes it like a real arm's.
    teleop.py     Recording by hand in a browser, with teleop_controls.py.
    redraw.py     `train.redraw`; carrier.py takes an episode into another scene, and observer.py draws it.

A new format is a module with `open_writer(folder, session)`, as npz.py is, and a row of `record.FORMATS`.
"""
