"""The site's most frequent numeric labs and the series that each would give, to choose one by."""

import polars as pl

from omoptwin.attrition import Attrition
from omoptwin.cdm import vocabulary
from omoptwin.cdm.extract import SEED
from omoptwin.cdm.labs import by_frequency, unit_name
from omoptwin.cdm.measurements import (
    PERSON,
    in_visits,
    read_measurements,
    read_visits,
    usable,
)
from omoptwin.cdm.windows import Points, daily_means
from omoptwin.sources.cdm import Cdm
from omoptwin.splits import position

LABS = 10
LENGTHS = (5, 10, 15)
MOST_ROWS, MOST_PEOPLE = 1_000_000, 50_000
CONCEPT = "measurement_concept_id"
LAB = [CONCEPT, "unit_concept_id", "unit"]
SCHEMA = pl.Schema(
    {
        "concept_id": pl.Int64,
        "name": pl.String,
        "unit": pl.String,
        "measurements": pl.Int64,
        "sampling": pl.String,
        "length": pl.Int64,
        "series": pl.Int64,
        "dispersion": pl.Float64,
        "share_of_people": pl.Float64,
    }
)


def _sample(cdm: Cdm) -> tuple[dict[str, list[int]], float]:
    """A filter for the people to survey, chosen by a hash of their ids, and their share of all."""
    people = cdm.count("measurement", by=PERSON).drop_nulls()
    people = people.with_columns(place=position(people[PERSON], SEED)).sort("place")
    before = pl.col("count").cum_sum() - pl.col("count")
    chosen = people.filter(before < MOST_ROWS).head(MOST_PEOPLE)
    if chosen.height == people.height:
        return {}, 1.0
    return {PERSON: chosen[PERSON].to_list()}, chosen.height / people.height


def _dispersion(series: pl.DataFrame) -> float | None:
    """The mean over series of SD / mean, which only a series with a positive mean has."""
    values = pl.col("values").list
    ratios = series.filter(values.mean() > 0).select(values.std() / values.mean()).to_numpy()
    return float(ratios.mean()) if ratios.size else None


def survey_labs(cdm: Cdm) -> pl.DataFrame:
    """One row per lab, sampling and length, over visits of any kind, in the lab's usual unit.

    Counts are of the people surveyed, `share_of_people` of those with a measurement.
    """
    if cdm.is_empty("measurement") or cdm.is_empty("visit_occurrence"):
        return pl.DataFrame(schema=SCHEMA)
    where, share = _sample(cdm)
    batches = read_measurements(cdm, where)
    rows = pl.concat(batch.filter(*usable().values(), pl.col(CONCEPT) != 0) for batch in batches)
    visits = pl.concat(read_visits(cdm, where))
    tally = rows.group_by(*LAB, "unit_source_value").len("count")
    labs = by_frequency(tally, LAB).filter(pl.col(CONCEPT).is_first_distinct()).head(LABS)
    rows = in_visits(rows.join(labs, on=LAB, how="semi"), visits, Attrition("measurements"))
    names = vocabulary.names(cdm, labs[CONCEPT])
    found = []
    for one in labs.iter_slices(1):
        concept, unit, _, count = one.row(0)
        lab = (concept, names[concept], unit_name(cdm, unit, tally.join(one, on=LAB)), count)
        daily = daily_means(rows.filter(pl.col(CONCEPT) == concept))
        for sampling in ("irregular", "regular"):
            points = Points(daily, consecutive=sampling == "regular")
            for length in LENGTHS:
                series = points.series(length)
                found.append((*lab, sampling, length, series.height, _dispersion(series), share))
    return pl.DataFrame(found, SCHEMA, orient="row")
