"""A 0/1 feature for every concept that enough entries have."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from omoptwin.attrition import Attrition
from omoptwin.cdm.cohorts.columns import Batch
from omoptwin.cdm.cohorts.records import in_window
from omoptwin.config.cohorts import Prevalent

FEATURE = ["domain", "feature_id"]


def _present(batch: Batch, concepts: pl.DataFrame, prevalent: Prevalent) -> pl.LazyFrame:
    """The distinct features of each row, which is numbered by its place in the batch."""
    group, rows = batch
    rows = rows.with_columns(row=pl.int_range(pl.len()))
    return pl.concat(
        in_window(rows, group.table(domain), prevalent.window, ongoing=domain == "drug")
        .join(concepts.lazy().filter(domain=domain), on="concept_id")
        .select("row", *FEATURE)
        .unique()
        for domain in dict.fromkeys(prevalent.domains)
    )


def _column_name(domain: str, concept_id: int, name: str) -> str:
    """Such as `drug_1503297_metformin`: the id makes it unique, and the words readable."""
    words = [] if name == str(concept_id) else re.findall(r"\w+", name.lower())[:5]
    return "_".join([domain, str(concept_id), *words])


def prevalent_features(
    batches: Sequence[Batch], concepts: pl.DataFrame, prevalent: Prevalent, flow: Attrition
) -> list[pl.Series]:
    """The columns for all the batches' rows, by domain and concept id."""
    entries = sum(rows.height for _, rows in batches)
    counts = pl.concat(
        _present(batch, concepts, prevalent).group_by(FEATURE).len().collect() for batch in batches
    )
    chosen = counts.group_by(FEATURE).agg(share=pl.sum("len") / entries)
    flow.remaining("Recorded in the window", chosen.height)
    chosen = flow.keep(chosen, "Prevalent enough", pl.col("share") >= prevalent.share)
    chosen = flow.keep(chosen, "Not in every entry", pl.col("share") < 1)
    chosen = chosen.sort(-pl.col("share"), *FEATURE).head(prevalent.top)
    flow.remaining("Among the most prevalent", chosen.height)

    chosen = chosen.join(concepts.select(*FEATURE, "name").unique(), on=FEATURE).sort(FEATURE)
    places = chosen.lazy().select(FEATURE).with_row_index("column")
    concepts = concepts.join(chosen, on=FEATURE, how="semi")
    matrix, first = np.zeros((chosen.height, entries), np.int8), 0
    for batch in batches:
        ones = _present(batch, concepts, prevalent).join(places, on=FEATURE).collect()
        matrix[ones["column"].to_numpy(), first + ones["row"].to_numpy()] = 1
        first += batch[1].height
    names = (_column_name(*feature) for feature in chosen.select(*FEATURE, "name").iter_rows())
    return [pl.Series(name, values) for name, values in zip(names, matrix, strict=True)]
