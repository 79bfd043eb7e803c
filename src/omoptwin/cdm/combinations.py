"""Tells the ATC codes of combinations from those of single ingredients."""

import polars as pl

PRINCIPAL = "ATC - RxNorm pr lat"
COMPANIONS = ["ATC - RxNorm sec lat", "ATC - RxNorm pr up", "ATC - RxNorm sec up"]
ATC_LINKS = [PRINCIPAL, *COMPANIONS, "Maps to"]


def combination_codes(classes: pl.DataFrame, links: pl.DataFrame) -> list[int]:
    """The fifth-level concepts that a companion link, their name or their parent's marks as such.

    `classes` are rows of `concept`, and `links` the rows of `concept_relationship` from them.
    """
    code = pl.col("concept_code")
    name = pl.col("concept_name").str.to_lowercase().str.replace(r"(ex|in)cl\.? combinations?", "")
    parents = classes.filter(code.str.len_chars() == 5, name.str.contains("combin"))
    under = code.str.head(5).is_in(parents["concept_code"].implode())
    # What follows a semicolon lists routes.
    joined = name.str.replace(";.*", "").str.contains(r"\band\b|\bwith\b|combin|\+")
    named = classes.filter(code.str.len_chars() == 7, joined | under)
    accompanied = links.filter(pl.col("relationship_id").is_in(COMPANIONS))
    return sorted({*named["concept_id"], *accompanied["concept_id_1"]})
