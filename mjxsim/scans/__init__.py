"""Scans that can be touched: colliders, free space, and objects and links cut from a scan.

These files compute. The commands that read and write scenes with them are in `mjxsim.commands`.
"""
