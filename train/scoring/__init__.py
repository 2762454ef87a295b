"""Scoring. An episode follows from the seed and its number, whoever plays it, and every policy gets the same report.

report.py     a row for each episode, and the scores of some rows
trained.py    playing a run's policy, in the program that trained it
policies.py   playing a function, an export or a server, with client.py
pictures.py   showing a policy black or true pictures
trials.py     keeping the rows in a folder as they come, with videos of failures
"""
