"""Finds the header among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence

from omoptwin.errors import InputError

SAMPLE_ROWS = 200
_NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?|\d{4}-\d\d-\d\d.*")


def find_header(rows: Sequence[Sequence[str]], origin: str) -> tuple[int, list[str]]:
    """How many rows come before the data, and the columns' names, some of which may be empty.

    Titles and notes fill few cells. The header is the first row that fills more than half as many
    as the fullest, unless it has gaps and a full row of words soon follows.
    """
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = [[cell for cell in row if cell] for row in rows]
    if not any(filled):
        raise InputError(f"{origin} is empty: it needs at least a row of column names.")
    widths = Counter(len(row) for row, cells in zip(rows, filled, strict=True) if cells)
    usual = max(widths, key=lambda width: (widths[width], width))
    fullest = max(len(cells) for cells in filled if len(cells) <= usual)
    at = next(i for i, cells in enumerate(filled) if 2 * len(cells) > fullest)
    # An index column, as pandas and R write it, has no name.
    if len(filled[at]) < fullest - (not rows[at][0]) or len(rows[at]) > usual + 1:
        for later in range(at + 1, min(at + 8, len(rows))):
            if len(filled[later]) == fullest and not any(map(_NUMBER.fullmatch, filled[later])):
                at = later
            if at == later or 0 < 2 * len(filled[later]) <= fullest:
                break
    if all(map(_NUMBER.fullmatch, filled[at])):
        if any(filled[:at]):
            raise InputError(f"{origin}: no row names all the columns. Put the names in row 1.")
        return at, [f"column_{i + 1}" for i in range(len(rows[at]))]
    if repeated := [name for name, n in Counter(filled[at]).items() if n > 1]:
        raise InputError(f"{origin}: two columns are named '{repeated[0]}'. Rename one.")
    return at + 1, list(map(not_a_pattern, rows[at]))


def not_a_pattern(name: str) -> str:
    """Polars would take `*` and `^...$` for patterns."""
    return re.sub(r"^(\*|\^.*\$)$", r"\1_", name)
