"""Extracts what drug eras need: the exposures or the site's eras, and what each drug is.

Tables written: `drug_exposure` or `drug_era`, and `observation_period` (in buckets);
`contents` (each drug's ingredients), `drug_classes`, `drug_concepts` (names at each level)
and `facts`.
"""

import logging
from pathlib import Path

import polars as pl

from omoptwin.cdm import atc, vocabulary
from omoptwin.cdm.extract import write_buckets
from omoptwin.config.source import Source
from omoptwin.errors import InputError
from omoptwin.sources.cdm import Cdm
from omoptwin.tables import write_tables

log = logging.getLogger(__name__)

# Shares of exposures that reach an ingredient. Supplies reach none even in a whole vocabulary.
ENOUGH_REACH, LEAST_REACH = 0.8, 0.2
DRUG = "drug_concept_id"


def _recorded(cdm: Cdm, table: str) -> pl.DataFrame:
    """The number of rows of each mapped drug."""
    counts = cdm.count(table, by=DRUG)
    return counts.filter(pl.col(DRUG) != 0)


def ingredients_of(cdm: Cdm, drugs: pl.Series, ancestors: pl.DataFrame) -> pl.DataFrame:
    """Each drug_concept_id's ingredient_ids, given its ancestors. RxNorm Extension's count too."""
    known = vocabulary.concepts(
        cdm, concept_class_id=["Ingredient"], vocabulary_id=["RxNorm", "RxNorm Extension"]
    )
    if "S" in known["standard_concept"]:
        known = known.filter(standard_concept="S")
    pairs = ancestors.select(
        drug_concept_id="descendant_concept_id", ingredient_id="ancestor_concept_id"
    )
    return (
        pl.concat([pairs, _themselves(drugs)])
        .filter(pl.col("ingredient_id").is_in(known["concept_id"].implode()))
        .unique()
    )


def _themselves(drugs: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({DRUG: drugs, "ingredient_id": drugs})


def _buildable(cdm: Cdm, source: Source) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """The drugs' contents and ancestors if eras are to be built; None to read the site's."""
    supplied = source.drug_eras != "build" and not cdm.is_empty("drug_era")
    if source.drug_eras == "table":
        if not supplied:
            raise InputError("The drug_era table is missing or empty. Set source.drug_eras: build.")
        return None
    otherwise = "; or give the study 'drugs: none'"
    if cdm.is_empty("drug_exposure"):
        if supplied:
            return None
        raise InputError(
            "The drug_exposure table is missing or empty. Add it, or a filled drug_era table with "
            f"source.drug_eras: auto{otherwise}."
        )
    recorded = _recorded(cdm, "drug_exposure")
    ancestors = vocabulary.rows_above(cdm, recorded[DRUG])
    contents = ingredients_of(cdm, recorded[DRUG], ancestors)
    reached = int(recorded.join(contents, on=DRUG, how="semi")["count"].sum())
    # Vaccines in CVX have no ingredient, and their lack of one says nothing of the vocabulary.
    vaccines = vocabulary.concepts(cdm, vocabulary_id=["CVX"])["concept_id"].implode()
    expected = int(recorded.filter(~pl.col(DRUG).is_in(vaccines))["count"].sum())
    problem = (
        f"{reached / max(expected, 1):.0%} of the mapped drug exposures reach an RxNorm ingredient "
        "through concept and concept_ancestor."
    )
    if reached < ENOUGH_REACH * expected:
        log.warning(problem)
        if supplied:
            return None
    if supplied and reached < cdm.count("drug_era").item() / 2:
        log.warning("The site's drug_era table holds far more than drug_exposure could give.")
        return None
    if not reached or (source.drug_eras == "auto" and reached < LEAST_REACH * expected):
        accept = "; or accept the loss with source.drug_eras: build" if reached else ""
        raise InputError(
            f"{problem} Set source.vocabulary_path to an Athena download with RxNorm; or add a "
            f"filled drug_era table{accept}{otherwise}."
        )
    return contents, ancestors


def _copy_tables(cdm: Cdm, build: bool, folder: Path) -> None:
    if build:
        table, start = "drug_exposure", "drug_exposure_start_date"
        optional = ["drug_exposure_end_date", "days_supply"]
    else:
        table, start = "drug_era", "drug_era_start_date"
        optional = ["drug_era_end_date", "drug_exposure_count", "gap_days"]
    write_buckets(cdm.batches(table, ["person_id", DRUG, start], optional=optional), folder, table)
    if not cdm.is_empty(table := "observation_period"):
        columns = ["person_id", f"{table}_start_date", f"{table}_end_date"]
        write_buckets(cdm.batches(table, columns), folder, table)


def extract_drugs(cdm: Cdm, source: Source, folder: Path) -> None:
    if found := _buildable(cdm, source):
        contents, ancestors = found
        origin = f"built from drug_exposure, bridging gaps of up to {source.persistence_days} days"
    else:
        contents = _themselves(_recorded(cdm, "drug_era")[DRUG])
        ancestors = pl.DataFrame(schema=vocabulary.ANCESTRY)
        origin = "the site's drug_era table"
    _copy_tables(cdm, found is not None, folder)

    ingredients = contents["ingredient_id"].unique()
    classes = vocabulary.concepts(cdm, vocabulary_id=["ATC"])
    if classes.height:
        ancestors = pl.concat([ancestors, vocabulary.rows_above(cdm, ingredients)]).unique()
    mapping = atc.classify(cdm, classes, contents, ancestors)
    named = pl.DataFrame(
        list(vocabulary.names(cdm, ingredients).items()),
        {"concept_id": pl.Int64, "name": pl.String},
        orient="row",
    ).select(member_id="concept_id", level=pl.lit("rxnorm"), concept_id="concept_id", name="name")
    facts = {
        "Drug eras": origin,
        "ATC route": "; ".join(mapping["route"].unique().sort()) or "none",
    }
    tables = {
        "contents": contents.sort(DRUG, "ingredient_id"),
        "drug_classes": mapping,
        "drug_concepts": pl.concat([named, atc.levels(classes, mapping)]).sort(pl.all()),
        "facts": pl.DataFrame({"fact": list(facts), "value": list(facts.values())}),
    }
    write_tables(tables, folder)
