"""Treatments, outcomes and bands, from the ways in which tables spell them."""

from collections.abc import Mapping, Sequence

import polars as pl

from omoptwin.errors import InputError
from omoptwin.nn.columns import NO, YES, keys_of, level_keys
from omoptwin.sources.table import numbers
from omoptwin.studies.events import choices


def treated(column: pl.Series, untreated_values: Sequence[str], origin: str) -> pl.Series:
    """Boolean, and null where the cell is empty."""
    keys = level_keys(column)
    if not untreated_values and not (found := set(keys.drop_nulls())) <= YES | NO:
        raise InputError(
            f"{origin}: treatment '{column.name}' is not 0 and 1, or no and yes. Say under "
            f"'untreated_values' which values mean that it was not given. {choices(found)}"
        )
    return ~keys.is_in(NO | keys_of(untreated_values))


def unbanded(name: str) -> str:
    """The column that keeps a banded feature's numbers."""
    return f"{name} (value)"


def banded(
    frame: pl.DataFrame, ranges: Mapping[str, tuple[float, float]], origin: str
) -> pl.DataFrame:
    """Both ends of a range are normal. The numbers stay too, as they confound within a band."""
    for name, (low, high) in ranges.items():
        values = numbers(frame[name], origin)
        band = (values >= low).cast(pl.UInt32) + (values > high).cast(pl.UInt32)
        if unbanded(name) in frame.columns:
            raise InputError(f"{origin}: rename '{unbanded(name)}'; 'reference_ranges' needs it.")
        words = pl.Series(name, ["low", "normal", "high"]).gather(band)
        frame = frame.with_columns(words, values.alias(unbanded(name)))
    return frame
