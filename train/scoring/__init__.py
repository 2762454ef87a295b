"""Scoring. An episode follows from the seed and its number, whoever plays it, and every policy gets the same report.

    score.py      `train.score` and `Run.evaluate`. Begin here.
    policies.py   Policies that are not runs: a function, an export, or a server, which client.py talks to.
    pictures.py   Showing a policy black or true pictures.
    report.py     A row for each episode, and the scores of some rows.
    folder.py     Keeping the rows in a folder as they come, with videos of failures.

A new kind of policy is a branch of `policies.open_policy`, which gives its callable and a hash of its weights.
"""
