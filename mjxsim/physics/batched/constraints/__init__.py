"""Constraints: scalar rows (equalities, friction loss and limits), contacts, and the Newton solver."""
