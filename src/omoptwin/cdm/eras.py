"""Drug eras: unbroken spells of exposure to an ingredient, or to a fifth-level ATC class.

Boundaries, counts and the fallback for a missing end follow OHDSI's script. gap_days follows the
CDM's definition, the days of an era without the drug, which the script overstates.

Tables written: `drug_era`, `class_era` (in buckets), `attrition`, and the extract's small tables.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from omoptwin.attrition import Attrition, combine
from omoptwin.cdm.counting import keep_all, note_all
from omoptwin.cdm.extract import (
    BucketWriter,
    bucket_groups,
    count_rows,
    has_table,
    in_parallel,
    scan,
)
from omoptwin.config.source import Source
from omoptwin.tables import Tables, write_tables

PERSON, DRUG = "person_id", "drug_concept_id"
START, END = "drug_era_start_date", "drug_era_end_date"
ERA = pl.Schema(
    {
        PERSON: pl.Int64,
        DRUG: pl.Int64,
        START: pl.Date,
        END: pl.Date,
        "drug_exposure_count": pl.Int64,
        "gap_days": pl.Int64,
    }
)
CLINICAL = ("drug_exposure", "drug_era", "observation_period")
# No product lasts longer than ten years; 9999 is a common way to write "unknown".
LONGEST_SUPPLY = 3660
_SUPPLY = pl.col("days_supply")
_DAYS = pl.when(_SUPPLY.is_between(1, LONGEST_SUPPLY)).then(_SUPPLY).otherwise(1).cast(pl.Int32)
EXPOSURE_END = pl.col("drug_exposure_end_date").fill_null(
    (pl.col("drug_exposure_start_date").to_physical() + _DAYS).cast(pl.Date)
)
"""The end date; failing that the start plus the days supply; failing that the next day."""


def _ranks(ids: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ids in order, and each row's place among them."""
    # Hashing first leaves only the distinct ids to sort.
    encoded = ids.rechunk().to_arrow().dictionary_encode()
    distinct, places = np.unique(encoded.dictionary.to_numpy(), return_inverse=True)
    return distinct, places[encoded.indices.to_numpy()]


def merge_eras(exposures: pl.DataFrame, members: pl.DataFrame, window: int) -> pl.DataFrame:
    """Eras, in order, of the concepts that `members` (drug_concept_id, member_id) gives drugs.

    `exposures` has person_id, drug_concept_id, start and end, none null and no end before its
    start. Person, concept and day are packed into one integer, and starts and ends are sorted
    apart. The k-th smallest end then lies before the next start exactly where no exposure
    covers the days between, so neither a running maximum nor a window per group is needed.
    """
    if exposures.is_empty() or members.is_empty():
        return pl.DataFrame(schema=ERA)
    concepts, concept_places = _ranks(members["member_id"])
    people, person_places = _ranks(exposures[PERSON])
    start, end = (exposures[name].to_physical().to_numpy() for name in ("start", "end"))
    origin = int(start.min())
    # The spare days keep the eras of different people or concepts from ever touching.
    day_bits = (int(end.max()) - origin + window + 1).bit_length()
    person_shift = day_bits + len(concepts).bit_length()
    assert person_shift + len(people).bit_length() < 64, "too many people for one group"
    base = (person_places << person_shift) - origin
    packed = pl.DataFrame({DRUG: exposures[DRUG], "start": base + start, "end": base + end}).join(
        pl.DataFrame({DRUG: members[DRUG], "concept": concept_places << day_bits}), on=DRUG
    )
    if packed.is_empty():
        return pl.DataFrame(schema=ERA)
    starts, ends = in_parallel(
        lambda name: np.sort((packed[name] + packed["concept"]).to_numpy()), ["start", "end"]
    )

    pause = starts[1:] - ends[:-1]
    last = np.append(np.flatnonzero(pause > window), len(starts) - 1)
    first = np.append(0, last[:-1] + 1)
    # In place, as fresh memory costs more than the arithmetic does.
    pause -= 1
    free_days = np.zeros(len(starts), np.int64)
    pause.clip(0, window, out=pause).cumsum(out=free_days[1:])
    starts, ends = starts[first], ends[last]
    day = (1 << day_bits) - 1
    columns = [
        people[starts >> person_shift],
        concepts[(starts & ((1 << person_shift) - 1)) >> day_bits],
        ((starts & day) + origin).astype(np.int32),
        ((ends & day) + origin).astype(np.int32),
        last - first + 1,
        free_days[last] - free_days[first],
    ]
    return pl.DataFrame(dict(zip(ERA, columns, strict=True))).cast(ERA)


def dated_exposures(rows: pl.DataFrame, contents: pl.DataFrame, flow: Attrition) -> pl.DataFrame:
    """The exposures that can form eras, each with a start and an end."""
    start, recorded = pl.col("drug_exposure_start_date"), pl.col("drug_exposure_end_date")
    rows = rows.with_columns(
        pl.col("days_supply").clip(-1, LONGEST_SUPPLY + 1).cast(pl.Int32).fill_null(0),
        length=recorded.to_physical() - start.to_physical(),
    )
    supply, length = pl.col("days_supply"), pl.col("length")
    flow.remaining("In drug_exposure", rows.height)
    rows = keep_all(
        flow,
        rows,
        {
            "With a person and a start date": pl.col(PERSON).is_not_null() & start.is_not_null(),
            "Mapped to a concept (not 0)": pl.col(DRUG) != 0,
            "Reaching an ingredient": pl.col(DRUG).is_in(contents[DRUG].unique().implode()),
            "Without a negative days supply": supply >= 0,
            "Not ending before the start": (length >= 0).fill_null(True),
        },
    )
    missing, usable = recorded.is_null(), supply.is_between(1, LONGEST_SUPPLY)
    note_all(
        flow,
        rows,
        {
            "End taken from the end date": ~missing,
            "End taken from days supply": missing & usable,
            "End set to the day after the start": missing & ~usable,
            "Days supply of over ten years ignored": missing & (supply > LONGEST_SUPPLY),
            "End date used although days supply differs": usable & ((length - supply).abs() > 1),
            "End date over ten years after the start (kept)": length > LONGEST_SUPPLY,
        },
    )
    return rows.select(PERSON, DRUG, start=start, end=EXPOSURE_END)


def _supplied_eras(rows: pl.DataFrame, flow: Attrition) -> pl.DataFrame:
    flow.remaining("In the site's drug_era table", rows.height)
    start, end = pl.col(START), pl.col(END)
    rows = keep_all(
        flow,
        rows,
        {
            "With a person and a start date": pl.col(PERSON).is_not_null() & start.is_not_null(),
            "Mapped to a concept (not 0)": pl.col(DRUG) != 0,
            "Not ending before the start": end.fill_null(start) >= start,
        },
    )
    flow.note("End set to the day after the start", rows[END].null_count())
    rows = rows.with_columns(end.fill_null(start.dt.offset_by("1d")))
    return rows.select(ERA.names()).cast(ERA).sort(ERA.names())


def _note_classes(rows: pl.DataFrame, classes: pl.DataFrame, flow: Attrition) -> None:
    if classes.height:
        by_product = pl.col(DRUG).is_in(classes.filter(route="product")[DRUG].implode())
        classified = pl.col(DRUG).is_in(classes[DRUG].implode())
        notes = {
            "ATC class taken from the product": by_product,
            "ATC class taken from the ingredient, whatever the route": classified & ~by_product,
            "Reaching no ATC class": ~classified,
        }
        note_all(flow, rows, notes)


def _unobserved(eras: pl.DataFrame, periods: pl.DataFrame) -> int:
    """How many eras lie in no single observation period."""
    within = (
        eras.lazy()
        .with_row_index()
        .join(periods.lazy(), on=PERSON)
        .filter(
            pl.col(START) >= pl.col("observation_period_start_date"),
            pl.col(END) <= pl.col("observation_period_end_date"),
        )
    )
    return eras.height - int(within.select(pl.n_unique("index")).collect().item())


def _eras_of_group(group: Tables, small: Tables, window: int) -> Tables:
    classes = small["drug_classes"].rename({"class_id": "member_id"})
    exposures, flow = Attrition("drug exposures"), Attrition("drug eras")
    if "drug_exposure" in group:
        contents = small["contents"].rename({"ingredient_id": "member_id"})
        rows = dated_exposures(group["drug_exposure"], contents, exposures)
        _note_classes(rows, classes, exposures)
        eras = merge_eras(rows, contents, window)
        flow.remaining("Built from the exposures", eras.height)
        class_eras = merge_eras(rows, classes, window)
    else:
        eras = _supplied_eras(group["drug_era"], flow)
        _note_classes(eras, classes, flow)
        class_eras = eras.join(classes, on=DRUG).with_columns(pl.col("member_id").alias(DRUG))
    if "observation_period" in group:
        outside = _unobserved(eras, group["observation_period"])
        flow.note("Not within one observation period (kept)", outside)
    return {
        "drug_era": eras,
        "class_era": class_eras.select(PERSON, DRUG, START, END),
        "attrition": combine([exposures.frame(), flow.frame()]),
    }


def build_eras(extract: Path, source: Source, part: int, parts: int, folder: Path) -> None:
    """The eras of job `part` (from 0) of `parts`."""
    passed_on = ("drug_classes", "drug_concepts", "facts")
    small = {name: scan(extract, name).collect() for name in ("contents", *passed_on)}
    clinical = [name for name in CLINICAL if has_table(extract, name)]
    ranges = bucket_groups(sum(count_rows(extract, name) for name in clinical), part, parts)

    def build(buckets: range) -> Tables:
        group = {name: scan(extract, name, buckets).collect() for name in clinical}
        return _eras_of_group(group, small, source.persistence_days)

    counts = []
    with BucketWriter(folder, "drug_era") as eras, BucketWriter(folder, "class_era") as classes:
        for built in in_parallel(build, ranges):
            eras.write(built["drug_era"])
            classes.write(built["class_era"])
            counts.append(built["attrition"])
    write_tables({name: small[name] for name in passed_on} | {"attrition": combine(counts)}, folder)


def write_drug_eras(folders: Sequence[Path], file: Path) -> None:
    """All eras as one file, given the jobs' folders in order.

    People come in the order of their buckets, which no setting changes, and each person's eras
    by drug and start.
    """
    file.parent.mkdir(parents=True, exist_ok=True)
    scan(folders, "drug_era").sink_parquet(file, compression="lz4")
