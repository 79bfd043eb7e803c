"""Extracts one lab, with the visits, people and diagnoses that its series need.

Tables written: `measurement`, `visit`, `person` and `diagnosis` (in buckets; the last two where
configured); `factors` (the units kept), `lab` (name, unit, advice on visits), `clinical_range`
and `facts`.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from omoptwin.cdm import vocabulary
from omoptwin.cdm.extract import count_rows, write_buckets
from omoptwin.cdm.measurements import LABELS, read_measurements, read_visits, unit_wording, usable
from omoptwin.config.labs import Series
from omoptwin.errors import InputError
from omoptwin.sources.cdm import Cdm
from omoptwin.tables import write_tables

RANGE = ["range_low", "range_high"]
ONLY_TALLIED = [*LABELS, *RANGE]
TIME_ORDER = ["measurement_datetime", "measurement_id"]


def _tallied(
    batches: Iterable[pl.DataFrame], tallies: list[pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    """Passes batches on, counting their usable values by lab, unit and reference range."""
    for batch in batches:
        counted = batch.lazy().filter(usable().values()).group_by("unit", *ONLY_TALLIED)
        tallies.append(counted.agg(count=pl.len().cast(pl.Int64)).collect())
        yield batch.drop(ONLY_TALLIED)


def by_frequency(tally: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """The values of `columns` with their summed `count`, the most frequent first."""
    summed = tally.group_by(columns).agg(pl.sum("count"))
    return summed.sort(pl.col("count").cast(pl.Int64).neg(), *columns)


def _listed(cdm: Cdm, table: str, column: str) -> str:
    """The most frequent concepts in a column, for a message."""
    counts = by_frequency(cdm.count(table, by=column).filter(pl.col(column) != 0), [column])
    names = vocabulary.names(cdm, counts[column].head(8))
    listed = [name if name == str(i) else f"{i} ({name})" for i, name in names.items()]
    return ", ".join(listed) or "none"


def _unit(units: pl.DataFrame, settings: Series) -> int:
    """The concept of the series' unit, given the lab's units by frequency."""
    found = units["unit_concept_id"].unique(maintain_order=True).to_list()
    listed = ", ".join(map(str, found[:8]))
    wanted, factors = settings.unit_concept_id, settings.unit_factors
    if wanted is None:
        # With factors, values would be converted into an unmapped unit only by accident.
        targets = [unit for unit in found if factors.get(unit, 1) == 1 and (unit or not factors)]
        if not targets:
            raise InputError(
                f"Set unit_concept_id to the unit that unit_factors convert to. The lab's units "
                f"are {listed}."
            )
        return int(targets[0])
    if factors.get(wanted, 1) != 1:
        raise InputError(
            f"unit_factors converts the series' own unit, {wanted}. Remove that entry."
        )
    if not {wanted, *factors} & set(found):
        raise InputError(
            f"No value of the lab has unit_concept_id {wanted}. Its units, the most frequent "
            f"first, are {listed}: choose one, or give it a factor in unit_factors."
        )
    return wanted


def _factors(units: pl.DataFrame, unit: int, settings: Series) -> pl.DataFrame:
    """The units to keep, with their factors. Of the unmapped ones, the most frequent wording."""
    factors = pl.DataFrame(
        list((settings.unit_factors | {unit: 1.0}).items()),
        {"unit_concept_id": pl.Int64, "factor": pl.Float64},
        orient="row",
    )
    usual = pl.col("wording") == pl.col("wording").first().over("unit_concept_id")
    # Labs that state no unit at all are pooled only if the user has given unit 0 a factor.
    pooled = pl.col("unit_concept_id").is_first_distinct() | (0 in settings.unit_factors)
    return units.filter(usual, pooled).join(factors, on="unit_concept_id")


def unit_name(cdm: Cdm, unit: int, tally: pl.DataFrame) -> str:
    """A unit's UCUM code, such as mg/dL; else its name, or what the lab most often wrote."""
    known = vocabulary.concepts(cdm, concept_id=[unit] if unit else [])
    ucum = pl.when(pl.col("vocabulary_id") == "UCUM").then("concept_code")
    names = [
        *known.select(pl.coalesce(ucum, "concept_name")).to_series(),
        *by_frequency(tally, ["unit_source_value"])["unit_source_value"],
    ]
    return next((name.strip() for name in names if name), f"unit {unit}" if unit else "")


def _copy_visits(cdm: Cdm, settings: Series, folder: Path) -> pl.DataFrame:
    """Writes the wanted visits. Returns the advice for when they give no series."""
    kinds = settings.visit_concept_ids
    where = {} if kinds == "any" else {"visit_concept_id": list(kinds)}
    write_buckets(read_visits(cdm, where), folder, "visit")
    advice = ""
    if where:
        advice = (
            "Set visit_concept_ids to 'any', or to some of the site's kinds of visit, the most "
            f"frequent first: {_listed(cdm, 'visit_occurrence', 'visit_concept_id')}."
        )
    if not count_rows(folder, "visit"):
        raise InputError(
            f"No visit has visit_concept_id {' or '.join(map(str, kinds))}. {advice}"
            if where
            else "The visit_occurrence table is empty. A series is the values of one visit."
        )
    return pl.DataFrame({"advice": [advice]})


def _diagnoses(cdm: Cdm, settings: Series) -> Iterator[pl.DataFrame]:
    sets = pl.concat(
        pl.DataFrame({"condition_concept_id": vocabulary.resolve(cdm, concepts), "name": name})
        for name, concepts in settings.conditions.items()
    )
    columns = ["person_id", "condition_concept_id", "condition_start_date"]
    where = {"condition_concept_id": sets["condition_concept_id"].unique().to_list()}
    for batch in cdm.batches("condition_occurrence", columns, where=where):
        yield batch.join(sets, on="condition_concept_id").select(
            "person_id", "name", day=pl.col("condition_start_date").to_physical()
        )


def _copy_people(cdm: Cdm, settings: Series, folder: Path) -> None:
    if settings.demographics:
        needed = {"age": "year_of_birth", "sex": "gender_concept_id"}
        columns = ["person_id", *{needed[name] for name in settings.demographics}]
        optional = ["month_of_birth", "day_of_birth"]
        write_buckets(cdm.batches("person", sorted(columns), optional=optional), folder, "person")
    if settings.conditions:
        write_buckets(_diagnoses(cdm, settings), folder, "diagnosis")


def extract_lab(cdm: Cdm, settings: Series, folder: Path) -> None:
    assert settings.measurement is not None
    where = {"measurement_concept_id": vocabulary.resolve(cdm, settings.measurement)}
    extra = RANGE + (TIME_ORDER if settings.sampling == "each" else [])
    tallies: list[pl.DataFrame] = []
    write_buckets(_tallied(read_measurements(cdm, where, extra), tallies), folder, "measurement")
    tally = pl.concat(tallies)
    if tally.is_empty():
        rows = "no row with a number" if count_rows(folder, "measurement") else "no rows"
        raise InputError(
            f"The measurement table has {rows} for {settings.measurement}. Set 'measurement' to "
            "another lab. The site's most frequent concept_ids are: "
            f"{_listed(cdm, 'measurement', 'measurement_concept_id')}."
        )
    advice = _copy_visits(cdm, settings, folder)
    _copy_people(cdm, settings, folder)

    wording = unit_wording(pl.when(pl.col("unit") < 0).then("unit_source_value"))
    units = by_frequency(
        tally.with_columns(wording=wording), ["unit_concept_id", "wording", "unit"]
    )
    unit = _unit(units, settings)
    factors = _factors(units, unit, settings)
    own = tally.join(factors.filter(unit_concept_id=unit), on="unit", how="semi")
    ranges = own.filter(pl.col("range_low") < pl.col("range_high"))
    concept = by_frequency(
        tally.join(factors, on="unit", how="semi"), ["measurement_concept_id"]
    ).item(0, 0)
    lab = {
        "name": vocabulary.names(cdm, [concept])[concept],
        "unit": unit_name(cdm, unit, own),
    }
    facts = {"Unit": lab["unit"] or "unknown", "Vocabulary": cdm.vocabulary_version() or "unknown"}
    tables = {
        "factors": factors.select("unit", "factor").sort("unit"),
        "lab": advice.with_columns(**{key: pl.lit(text) for key, text in lab.items()}),
        "clinical_range": by_frequency(ranges, RANGE).select(low=RANGE[0], high=RANGE[1]).head(1),
        "facts": pl.DataFrame({"fact": list(facts), "value": list(facts.values())}),
    }
    write_tables(tables, folder)
