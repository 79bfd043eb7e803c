"""Which values of an outcome's column mean the event."""

from collections.abc import Sequence

import polars as pl

from omoptwin.errors import InputError, suggest
from omoptwin.nn.columns import FEW_VALUES, NO, YES, keys_of, level_keys


def choices(found: set[str]) -> str:
    """Many values may be a patient's own, and are not shown."""
    return suggest("", sorted(found)) if len(found) <= FEW_VALUES else ""


def events(
    column: pl.Series, event_values: Sequence[str], where: str, remedy: str = ""
) -> pl.Series:
    """Boolean, and null where the cell is empty. `remedy` is a further one, for the message."""
    keys, wanted = level_keys(column), keys_of(event_values)
    found = set(keys.drop_nulls())
    if not wanted and not found <= YES | NO:
        raise InputError(
            f"{where} is not 0 and 1, or no and yes. Say under 'event_values' which of its values "
            f"mean the event{remedy}. {choices(found)}"
        )
    if absent := wanted - found:
        raise InputError(
            f"{where} has no value '{min(absent)}' of 'event_values'. {choices(found)}"
        )
    return keys.is_in(wanted or YES)
