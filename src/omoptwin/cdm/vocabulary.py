"""Concept sets and names. Only the rows needed are read: a vocabulary has 80M ancestor rows."""

import logging
from collections.abc import Collection, Mapping

import polars as pl

from omoptwin.cdm.combinations import ATC_LINKS, combination_codes
from omoptwin.config.concepts import VOCABULARIES, ConceptSet
from omoptwin.errors import InputError, suggest
from omoptwin.sources.cdm import Cdm

log = logging.getLogger(__name__)

CONCEPT = {
    "concept_id": pl.Int64,
    "concept_name": pl.String,
    "vocabulary_id": pl.String,
    "concept_class_id": pl.String,
    "concept_code": pl.String,
    "standard_concept": pl.String,
}
LINK = {"concept_id_1": pl.Int64, "concept_id_2": pl.Int64, "relationship_id": pl.String}
ANCESTRY = {"ancestor_concept_id": pl.Int64, "descendant_concept_id": pl.Int64}
# The only values of invalid_reason. Exports spell "valid" as null, '', 'NA' or 'NULL'.
RETIRED = pl.col("invalid_reason").is_in(["D", "U"]).fill_null(False)
STANDARD = pl.col("standard_concept").is_in(["S", "C"]).fill_null(False)


def _rows(
    cdm: Cdm,
    table: str,
    schema: Mapping[str, type[pl.DataType]],
    where: Mapping[str, Collection[object]],
    optional: Collection[str] = (),
) -> pl.DataFrame:
    """Distinct rows of a vocabulary table; none where the site lacks the table."""
    if cdm.is_empty(table):
        return pl.DataFrame(schema=schema)
    required = [column for column in schema if column not in optional]
    found = cdm.read(table, required, where=where, optional=list(optional))
    return found.select(list(schema)).unique().sort(list(schema))


def concepts(cdm: Cdm, **where: Collection[int] | Collection[str]) -> pl.DataFrame:
    """Rows of `concept` whose columns have the given values."""
    return _rows(cdm, "concept", CONCEPT, where, optional=["standard_concept"])


def links(cdm: Cdm, sources: Collection[int], relationships: Collection[str]) -> pl.DataFrame:
    """The valid rows of `concept_relationship` that lead from `sources`."""
    schema = {**LINK, "invalid_reason": pl.String}
    where = {"concept_id_1": sources, "relationship_id": relationships}
    found = _rows(cdm, "concept_relationship", schema, where, optional=["invalid_reason"])
    return found.filter(~RETIRED, pl.col("concept_id_2") != 0).select(list(LINK))


def rows_below(cdm: Cdm, concept_ids: Collection[int]) -> pl.DataFrame:
    """The rows of `concept_ancestor` below these concepts."""
    return _rows(cdm, "concept_ancestor", ANCESTRY, {"ancestor_concept_id": concept_ids})


def rows_above(cdm: Cdm, descendants: Collection[int]) -> pl.DataFrame:
    """The rows of `concept_ancestor` above `descendants`."""
    return _rows(cdm, "concept_ancestor", ANCESTRY, {"descendant_concept_id": descendants})


def names(cdm: Cdm, concept_ids: Collection[int]) -> dict[int, str]:
    """Each concept's name, or its id where the vocabulary has none."""
    known = concepts(cdm, concept_id=concept_ids).select("concept_id", "concept_name").drop_nulls()
    return {concept_id: str(concept_id) for concept_id in concept_ids} | dict(known.iter_rows())


def _vocabulary_id(cdm: Cdm, written: str) -> str:
    """The site's spelling of a vocabulary that the user wrote in any letter case."""
    known = list(VOCABULARIES.values())
    if written not in known and not cdm.is_empty("vocabulary"):
        known.extend(cdm.read("vocabulary", ["vocabulary_id"])["vocabulary_id"].drop_nulls())
    return next((name for name in known if name.casefold() == written.casefold()), written)


def _coded(
    cdm: Cdm, vocabulary: str, codes: list[str]
) -> list[tuple[str, pl.DataFrame, list[int]]]:
    """For each code: its concepts, and the ids of the longer codes that it heads."""
    nested = vocabulary.startswith(("ICD", "ATC"))
    if nested:
        searched = [vocabulary, "ICD10CM"] if vocabulary == "ICD10" else [vocabulary]
        known = concepts(cdm, vocabulary_id=searched)
        key = pl.col("concept_code").str.replace_all(".", "", literal=True).str.to_uppercase()
    else:
        known = concepts(cdm, vocabulary_id=[vocabulary], concept_code=codes)
        key = pl.col("concept_code")
    known = known.with_columns(key=key)
    found = []
    for code in codes:
        written = code.replace(".", "").upper() if nested else code
        own = known.filter(pl.col("key") == written)
        if vocabulary in own["vocabulary_id"]:
            own = own.filter(pl.col("vocabulary_id") == vocabulary)
        below = known.filter(pl.lit(nested), pl.col("key").str.starts_with(written))
        if below.is_empty() and own.is_empty():
            hint = f" {suggest(code, known['concept_code'])}" if nested and known.height else ""
            raise InputError(
                f"The vocabulary has no {vocabulary} code '{code}'.{hint} Check the code, set "
                f"source.vocabulary_path to a download that includes {vocabulary}, or give "
                "concept_ids."
            )
        found.append((code, own, below["concept_id"].to_list()))
    return found


def _class_members(cdm: Cdm, code: str, own: list[int], below: list[int]) -> set[int]:
    """An ATC class itself if the hierarchy has its drugs, else its ingredients."""
    classes = concepts(cdm, vocabulary_id=["ATC"])
    if set(rows_below(cdm, own)["descendant_concept_id"]) - set(classes["concept_id"]):
        # The hierarchy knows each product's route, which ingredients lose.
        return set(own)
    related = links(cdm, below, ATC_LINKS)
    single = ~pl.col("concept_id_1").is_in(combination_codes(classes, related))
    if not (ingredients := set(related.filter(single)["concept_id_2"])):
        raise InputError(
            f"The vocabulary places no drug under ATC code '{code}'. Set source.vocabulary_path to "
            "an Athena download with ATC, or name the drugs by 'rxnorm' or 'concept_ids'."
        )
    return ingredients


def _from_codes(cdm: Cdm, vocabulary: str, codes: list[str], descendants: bool) -> set[int]:
    """The concepts of the clinical tables that codes stand for, before their descendants."""
    coded = _coded(cdm, vocabulary, codes)
    ids: set[int] = set()
    if vocabulary == "ATC":
        for code, own, below in coded:
            ids |= _class_members(cdm, code, own["concept_id"].to_list(), below)
        return ids
    sources = {i for _, own, below in coded for i in (*own.filter(~STANDARD)["concept_id"], *below)}
    mapped = links(cdm, sources, ["Maps to"])
    # A longer code that maps to two concepts ("diabetes with kidney disease") would bring in
    # everyone who has either. Its patients are found only through what the set has anyway.
    plain = mapped.filter(pl.col("concept_id_1").is_unique())
    for code, own, below in coded:
        targets = mapped.filter(pl.col("concept_id_1").is_in(own["concept_id"].implode()))
        found = {*own.filter(STANDARD)["concept_id"], *targets["concept_id_2"]}
        if descendants:
            found.update(plain.filter(pl.col("concept_id_1").is_in(below))["concept_id_2"])
        if not found:
            raise InputError(
                f"{vocabulary} code '{code}' maps to no standard concept in this vocabulary. "
                "Check that concept_relationship is loaded, or give concept_ids."
            )
        ids |= found
    return ids


def resolve(cdm: Cdm, concept_set: ConceptSet) -> list[int]:
    """The sorted ids that a concept set stands for in the clinical tables. Never concept 0."""
    ids = set(concept_set.concept_ids)
    local = concepts(cdm, concept_id=ids).filter(~STANDARD)["concept_id"]
    ids.update(links(cdm, local, ["Maps to"])["concept_id_2"])
    for vocabulary, codes in concept_set.by_vocabulary().items():
        ids |= _from_codes(cdm, _vocabulary_id(cdm, vocabulary), codes, concept_set.descendants)
    if concept_set.descendants:
        if cdm.is_empty("concept_ancestor"):
            log.warning("No concept_ancestor rows: '%s' is taken without descendants.", concept_set)
        ids.update(rows_below(cdm, ids)["descendant_concept_id"])
    if concept_set.exclude:
        ids.difference_update(resolve(cdm, concept_set.exclude))
        if not ids:
            raise InputError(f"'exclude' leaves nothing of the concept set '{concept_set}'.")
    return sorted(ids - {0})
