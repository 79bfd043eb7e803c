"""ATC classes of drugs, by route where the vocabulary knows it, without combination leakage.

A plain join of concept_ancestor puts metformin into every class of combinations that contains
it, and diclofenac gel among the systemic anti-inflammatories. Here a drug takes a combination
code only if it is a combination, and a product's own codes come before its ingredients'.
"""

import polars as pl

from omoptwin.cdm import vocabulary
from omoptwin.cdm.combinations import ATC_LINKS, PRINCIPAL, combination_codes
from omoptwin.sources.cdm import Cdm

CODE_LENGTHS = {"atc3": 4, "atc4": 5, "atc5": 7}
MAPPING = pl.Schema(
    {"drug_concept_id": pl.Int64, "class_id": pl.Int64, "code": pl.String, "route": pl.String}
)
PAIR = ["class_id", "ingredient_id"]


def _coded(classes: pl.DataFrame) -> pl.DataFrame:
    name = pl.coalesce("concept_name", "concept_code")
    return classes.select(class_id="concept_id", code="concept_code", name=name).drop_nulls()


def _ingredient_links(
    related: pl.DataFrame, above: pl.DataFrame, ingredients: pl.Series
) -> pl.DataFrame:
    """Ingredients' fifth-level classes, by the first kind of link that reaches any of them."""
    related = related.rename({"concept_id_1": "class_id", "concept_id_2": "ingredient_id"})
    routes = {
        "principal ingredient": related.filter(relationship_id=PRINCIPAL),
        "ingredient's ancestors": above.rename({"drug_concept_id": "ingredient_id"}),
        "ingredient's 'Maps to'": related.filter(relationship_id="Maps to"),
    }
    for route, pairs in routes.items():
        found = pairs.filter(pl.col("ingredient_id").is_in(ingredients.implode()))
        found = found.select(*PAIR, route=pl.lit(route))
        if found.height:
            break
    return found


def classify(
    cdm: Cdm, classes: pl.DataFrame, contents: pl.DataFrame, ancestors: pl.DataFrame
) -> pl.DataFrame:
    """The fifth-level classes of drugs: drug_concept_id, class_id, code, route.

    `classes` are the ATC concepts. `contents` has each drug_concept_id's ingredient_ids, and
    `ancestors` the rows of concept_ancestor above all of those.
    """
    fifth = _coded(classes).filter(pl.col("code").str.len_chars() == 7).select("class_id", "code")
    related = vocabulary.links(cdm, fifth["class_id"], ATC_LINKS)
    above = ancestors.select(
        class_id="ancestor_concept_id", drug_concept_id="descendant_concept_id"
    ).join(fifth, on="class_id", how="semi")
    combined = pl.col("class_id").is_in(combination_codes(classes, related))

    links = _ingredient_links(related, above, contents["ingredient_id"].unique())
    inherited = (
        links.filter(~combined)
        .join(fifth, on="class_id")
        .with_columns(sole=pl.col("ingredient_id").is_unique())
        .join(contents, on="ingredient_id")
    )
    sizes = (
        contents.filter(pl.col("drug_concept_id") != pl.col("ingredient_id"))
        .group_by("drug_concept_id")
        .len("ingredients")
    )
    own = (
        above.join(sizes, on="drug_concept_id")
        .filter(~combined | (pl.col("ingredients") > 1))
        .join(fifth, on="class_id")
        .with_columns(route=pl.lit("product"))
    )
    # A combination also exposes to each ingredient. Of an ingredient's several classes, those
    # in the product's own anatomical group are the ones for its route.
    group = pl.col("code").str.head(1)
    parts = inherited.join(
        own.filter(pl.col("ingredients") > 1).select("drug_concept_id", group=group),
        on="drug_concept_id",
    ).filter(pl.col("sole") | (group == pl.col("group")))
    unclassified = inherited.join(own, on="drug_concept_id", how="anti")
    columns = MAPPING.names()
    return (
        pl.concat([frame.select(columns) for frame in (own, parts, unclassified)])
        .unique(["drug_concept_id", "class_id"], keep="first", maintain_order=True)
        .sort(columns)
    )


def levels(classes: pl.DataFrame, mapping: pl.DataFrame) -> pl.DataFrame:
    """For each fifth-level class in use (member_id), its concept_id and name at each level."""
    used = mapping.select("code", member_id="class_id").unique()
    # A code that was retired and issued again has two concepts, and is still one class.
    named = _coded(classes).sort("class_id").unique("code", keep="last")
    return pl.concat(
        used.with_columns(pl.col("code").str.head(length))
        .join(named, on="code")
        .select("member_id", level=pl.lit(level), concept_id="class_id", name="name")
        for level, length in CODE_LENGTHS.items()
    )
