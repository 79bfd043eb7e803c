"""From a table of one row per patient to ids and features, for the studies that predict."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from hashlib import blake2b

import polars as pl
from pydantic import BaseModel

from omoptwin.attrition import Attrition
from omoptwin.config.patients import Patients
from omoptwin.errors import INPUT, InputError, suggest
from omoptwin.learners.encoding import Encoding, pool_rare
from omoptwin.nn.columns import level_keys, text_columns
from omoptwin.sources.table import numbers, pick
from omoptwin.studies.steps import Dataset

KEY = "(key)"
"""The id, or where there is none a hash of the features. Splits and the rows' order follow it."""
ROW = "(row)"
"""Without an id: the number of the row in the input."""
COHORT_ID = "person_id"
MAX_PATIENTS = 5_000_000


class Described(BaseModel):
    """What a stored model keeps of its table."""

    id: str | None
    encoding: Encoding

    def text_columns(self) -> list[str]:
        return text_columns(self.encoding.columns) + ([self.id] if self.id else [])


def id_column(settings: Patients, rows: pl.DataFrame) -> str | None:
    return settings.id or (COHORT_ID if COHORT_ID in rows.columns else None)


def id_table(settings: Patients, rows: pl.DataFrame) -> pl.DataFrame:
    """The id's name, for `train` to put in the model."""
    return pl.DataFrame({"name": [id_column(settings, rows)]}, {"name": pl.String})


def _feature_names(settings: Patients, data: Dataset, notes: Attrition) -> list[str]:
    taken = {name.casefold() for name in [*settings.roles(), COHORT_ID]}
    names: dict[str, str] = {}
    for wanted in settings.features:
        if "*" not in wanted or wanted in data.rows.columns:
            names[wanted.casefold()] = wanted
            continue
        pattern = wanted.casefold().replace("[", "[[]")
        found = [n for n in data.rows.columns if fnmatchcase(n.casefold(), pattern)]
        if not found:
            raise InputError(f"{data.origin} has no column like '{wanted}'.")
        for name in (name for name in found if name.casefold() not in taken):
            if data.rows[name].dtype.is_temporal() or data.rows[name].dtype.is_nested():
                notes.note(f"'{name}' holds dates or lists, and is left out", data.rows.height)
            else:
                names.setdefault(name.casefold(), name)
    if not names:
        raise InputError(f"{data.origin} has no column to use as a feature.")
    return list(names.values())


def _keyed_by_content(rows: pl.DataFrame, features: list[str]) -> pl.DataFrame:
    """Patients with equal features are numbered, so that each has a key of their own."""
    cells = [level_keys(rows[name]).fill_null("") for name in sorted(features)]
    rows = rows.with_columns(pl.concat_str(cells, separator="\t").alias(KEY))
    rows = rows.with_row_index(ROW, offset=1).sort(KEY, pl.exclude(KEY, ROW))
    texts = rows.select(pl.format("{} {}", KEY, pl.int_range(pl.len()).over(KEY))).to_series()
    keys = [blake2b(text.encode(), digest_size=8).hexdigest() for text in texts]
    # Equal patients were numbered in the order of their labels, which no tie may be broken by.
    return rows.with_columns(pl.Series(KEY, keys)).sort(KEY)


def read_patients(
    settings: Patients, data: Dataset, patients: Attrition
) -> tuple[pl.DataFrame, list[str]]:
    """The study's columns and `KEY`, in an order of their own, and the features' names."""
    if not 0 < data.rows.height <= MAX_PATIENTS:
        raise InputError(f"{data.origin} must have from 1 to {MAX_PATIENTS:,} rows.")
    patients.remaining("Rows read", data.rows.height)
    features, id = _feature_names(settings, data, patients), id_column(settings, data.rows)
    others = [*settings.roles(), *([id] if id else [])]
    for name in settings.types.keys() - {*features, *others}:
        raise InputError(f"'types' names an unused column '{name}'. {suggest(name, features)}")
    rows = pick(data.rows, [*features, *others], data.origin).fill_nan(None)
    if id is None:
        patients.note("Without an 'id' setting, each row is taken for one patient", rows.height)
        return _keyed_by_content(rows, features), features
    rows = patients.keep(rows, "With an id", pl.col(id).is_not_null()).unique()
    patients.remaining("Without exact repeats of a row", rows.height)
    if rows[id].is_duplicated().any():
        raise InputError(
            f"{data.origin} has several rows with the same '{id}', but a {settings.kind} study "
            "takes one row per patient. Keep one for each, such as the first stay."
        )
    # As text, so that the order is the same whether a file spells an id 7 or "7".
    return rows.with_columns(pl.col(id).alias(KEY)).sort(pl.col(KEY).cast(pl.String)), features


def usable_features(
    features: pl.DataFrame, types: Mapping[str, str], origin: str, patients: Attrition
) -> tuple[pl.DataFrame, dict[str, str]]:
    """The columns that vary, without their rarest categories, and the types given for them."""
    kept = []
    for column in features:
        kind = types.get(column.name)
        if kind == "continuous":
            column = numbers(column, origin)
        elif kind or not (column.dtype.is_numeric() or _mostly_numbers(column)):
            pooled = pool_rare(column)
            if lost := pooled.null_count() - column.null_count():
                patients.note(f"Rare categories of '{column.name}' are taken as missing", lost)
            column = pooled
        if level_keys(column).n_unique() > 1:
            kept.append(column)
        else:
            patients.note(f"'{column.name}' does not vary, and is left out", len(column))
    if not kept:
        raise InputError(f"No feature of {origin} varies between patients.")
    return pl.DataFrame(kept), {c.name: types[c.name] for c in kept if c.name in types}


def _mostly_numbers(column: pl.Series) -> bool:
    """Such a column is left whole, for the check that refuses numbers with stray text."""
    known = column.drop_nulls()
    return known.dtype.is_temporal() or (
        known.cast(pl.String).cast(pl.Float64, strict=False).count() > 0.9 * len(known)
    )


def ids_of(given: pl.DataFrame, id: str | None) -> list[pl.Series]:
    """What leads each row of `predict`'s output."""
    return pick(given, [id], INPUT).get_columns() if id else []
