"""Episodes, and the datasets that hold them.

episodes.py    playing numbered episodes, which are the same for every policy
views.py       the cameras and the prompt that a user chose
recorder.py    recording; by_hand.py and controls.py record from a browser
rows.py        the writer of recordings for offline learning
lerobot.py     a LeRobot dataset's files, with statistics.py; layouts.py names their columns' entries
redrawing.py   drawing episodes again; painter.py draws from stored states
"""
