"""Run folders: what is stored, and how what earlier releases stored is read.

stored.py        config.json and identity.json. Begin here.
checkpoints.py   Checkpoints on disk, with the names of schema.py; best.py keeps the best parameters.
migrations.py    Older checkpoints and pickles.
logs.py          Metrics, and wandb_log.py; curves.py plots them.
identity.py      Whether a scene or a task has changed, by fingerprints.py.
objects.py       A task, scene or network that was given from Python.
paths.py         The flags that name files.
"""
