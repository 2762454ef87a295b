"""Plumbing that all four packages share. None of it renders; it lies here because every package may import `render`.

commands.py  flags.py   the command tree, and the types of flags
known_flags.py          refusing a mistake in a flag before its command is imported
errors.py    progress.py  what a user is told
files.py     cache.py   writing files safely; arrays and compiled programs that are kept on disk
devices.py   memory.py  spreading worlds over devices; refusing what cannot fit
mjcf.py      names.py   reading a model, and finding its elements
user_code.py            the only place that runs a file of the user's
libraries.py parallel.h our C++ libraries, and their threads
"""
