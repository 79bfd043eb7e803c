"""Chooses the patients and columns of a `labels` study."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from omoptwin.attrition import Attrition, combine
from omoptwin.config.base import Run
from omoptwin.config.labels import Labels
from omoptwin.errors import InputError
from omoptwin.learners.encoding import Encoding
from omoptwin.nn.columns import level_keys
from omoptwin.splits import position
from omoptwin.studies.patients import KEY, ROW, id_table, read_patients, usable_features
from omoptwin.studies.steps import Dataset, Prepared

FEWEST_PATIENTS = 50
FEWEST_LABELS = 5
MAX_CLASSES = 20
HELD_OUT, FEWEST_HELD_OUT = 0.1, 5


def _require_classes(labels: pl.Series, origin: str) -> None:
    counts = level_keys(labels).drop_nulls().alias("class").value_counts().sort("count", "class")
    where = f"{origin}: column '{labels.name}'"
    if labels.dtype.is_temporal() or not 2 <= counts.height <= MAX_CLASSES:
        raise InputError(
            f"{where} must hold from 2 to {MAX_CLASSES} classes, but has {counts.height:,} "
            "different values. An empty cell is unlabelled."
        )
    if counts["count"][0] < FEWEST_LABELS:
        raise InputError(
            f"{where} has fewer than {FEWEST_LABELS} charts of the class '{counts['class'][0]}'. "
            "Label more of them, merge the class with another, or empty those cells."
        )


def prepare(settings: Labels, inputs: Mapping[str, Dataset], run: Run) -> Prepared:
    data, flow = inputs["data"], Attrition("patients")
    rows, names = read_patients(settings, data, flow)
    if rows.height < FEWEST_PATIENTS:
        raise InputError(f"{data.origin} has fewer than {FEWEST_PATIENTS} patients.")
    # A seed of its own, so that this is unrelated to any split that the user made.
    place = position(rows[KEY], run.seed + 2**32)
    # Equally near neighbours are taken in row order, which must not follow ids given out by class.
    rows, place = rows[place.argsort(kind="stable")], np.sort(place)
    labels = rows[settings.label]
    if labels.dtype == pl.String:
        labels = labels.str.strip_chars().replace("", None)
    elif labels.dtype.is_float() and (labels % 1 == 0).all():
        labels = labels.cast(pl.Int64)
    _require_classes(labels, data.origin)
    flow.note("With a label", labels.count())
    in_graph = pl.Series(place >= max(HELD_OUT, place[FEWEST_HELD_OUT]))
    flow.note("Held out of the graph and the generator, to audit them", int((~in_graph).sum()))

    features, types = usable_features(rows.select(names), settings.types, data.origin, flow)
    training = {
        "people": pl.DataFrame({"key": rows[KEY], "in_graph": in_graph}),
        "labels": labels.to_frame(),
        "features": features,
        "encoding": Encoding.fit(features, types).table(),
        "id": id_table(settings, data.rows),
    }
    id = training["id"].item()
    context = {
        "attrition": combine([data.attrition, flow.frame()]),
        "ids": rows.select(id) if id else pl.DataFrame({"row": rows[ROW], "key": rows[KEY]}),
    }
    return Prepared(training, context)
