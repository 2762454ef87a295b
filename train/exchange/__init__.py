"""Exchange with other tools: LeRobot datasets go out, and other people's policies come in to be scored.

episodes.py         playing numbered episodes, which are the same for every policy
views.py            the cameras and the prompt that a user chose
painter.py          drawing an episode from its stored states
lerobot.py          the dataset's files, with statistics.py; layouts.py names their columns' entries
demonstrations.py   recording, and drawing a dataset again; by_hand.py and controls.py record from a browser
policies.py         a function, an export or a server as a policy, with client.py
trials.py           scoring one
"""
