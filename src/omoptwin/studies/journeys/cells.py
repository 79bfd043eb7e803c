"""The table in which the networks look up what a normal score stands for."""

REACH = 3.3
"""Scores lie between -REACH and REACH."""
CELLS = 1024
MIDDLE, LOW, HIGH, VALUE = range(4)
"""Its rows: the score of the value that a cell rounds to, its interval of scores, the value."""
