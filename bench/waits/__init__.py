"""What a user waits for, as the suite `waits` times it.

lines.py      the command lines
calls.py      the calls from Python
stopwatch.py  the process that runs one of those, and says where its time went
"""
