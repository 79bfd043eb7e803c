"""The privacy audit, as every generator's page shows it."""

import polars as pl

from omoptwin.report.charts import table
from omoptwin.report.page import Figures, Section

COPIES = {
    "exact_copies": "Equal to a training row",
    "very_near_copies": "As close to one as the closest held-out person",
    "near_copies": "Closer to one than 95% of held-out people",
    "singling_out": "With a lower neighbour-distance ratio than 95% of held-out people",
    "closest_distance": "Median distance to the closest training row, in SDs",
    "distance_ratio": "Median neighbour-distance ratio: closest over second closest",
}
ATTACKS = {
    "membership_auc": "Telling training from held-out people, AUC (0.5 is chance)",
    "attributes_guessed": "Hidden values guessed, of training people",
    "attributes_guessed_held_out": "Hidden values guessed, of held-out people",
}
SHARES = {*COPIES, *ATTACKS} - {"closest_distance", "distance_ratio", "membership_auc"}


def privacy_section(figures: Figures) -> Section:
    words = COPIES | ATTACKS | {"real": "held-out people"}
    copies, attacks = (
        table(rows, "metric", "model", corner=corner, labels=words, percent=SHARES)
        for corner, rows in (
            ("Copies", pl.concat(map(figures.rows, COPIES))),
            ("Attacks", pl.concat(map(figures.rows, ATTACKS)).filter(pl.col("model") != "real")),
        )
    )
    return Section(
        "Privacy audit",
        "Held-out people show how close to the training rows one comes by chance, and how much "
        "can be guessed about anyone. A generator that comes closer, or tells more about training "
        "people, has memorised patients, and its fidelity then counts for nothing. Passing is "
        "evidence, and no guarantee.",
        [copies, attacks],
    )
