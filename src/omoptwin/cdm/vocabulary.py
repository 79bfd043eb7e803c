"""Concept sets and names. Only the rows needed are read: a vocabulary has 80M ancestor rows."""

import logging
from collections.abc import Collection

import polars as pl

from omoptwin.config.concepts import ConceptSet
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


def _rows(
    cdm: Cdm,
    table: str,
    schema: dict[str, type[pl.DataType]],
    where: dict[str, Collection[int] | Collection[str]],
    optional: Collection[str] = (),
) -> pl.DataFrame:
    """Distinct rows of a vocabulary table; none where the site lacks the table."""
    if not cdm.has(table) or not all(len(values) for values in where.values()):
        return pl.DataFrame(schema=schema)
    required = [column for column in schema if column not in optional]
    wanted = {column: list(values) for column, values in where.items()}
    found = cdm.read(table, required, where=wanted, optional=list(optional))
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


def ancestry(cdm: Cdm, concept_ids: Collection[int]) -> pl.DataFrame:
    """The rows of `concept_ancestor` below these concepts."""
    return _rows(cdm, "concept_ancestor", ANCESTRY, {"ancestor_concept_id": concept_ids})


def ancestors(cdm: Cdm, descendants: Collection[int]) -> pl.DataFrame:
    """The rows of `concept_ancestor` above `descendants`."""
    return _rows(cdm, "concept_ancestor", ANCESTRY, {"descendant_concept_id": descendants})


def names(cdm: Cdm, concept_ids: Collection[int]) -> dict[int, str]:
    """Each concept's name, or its id where the vocabulary has none."""
    known = concepts(cdm, concept_id=concept_ids).select("concept_id", "concept_name").drop_nulls()
    return {concept_id: str(concept_id) for concept_id in concept_ids} | dict(known.iter_rows())


def _vocabulary_id(cdm: Cdm, written: str) -> str:
    """The site's spelling of a vocabulary that the user wrote in any letter case."""
    if cdm.has("vocabulary"):
        for name in cdm.read("vocabulary", ["vocabulary_id"])["vocabulary_id"].drop_nulls():
            if name.casefold() == written.casefold():
                return str(name)
    return written


def _coded(
    cdm: Cdm, vocabulary: str, codes: list[str]
) -> list[tuple[str, pl.DataFrame, list[int]]]:
    """For each code: its concepts, and the ids of the longer codes that it heads."""
    vocabulary = _vocabulary_id(cdm, vocabulary)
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


def _from_codes(cdm: Cdm, vocabulary: str, codes: list[str], descendants: bool) -> set[int]:
    """The standard concepts, and classes, that codes stand for."""
    coded = _coded(cdm, vocabulary, codes)
    sources = {i for _, own, below in coded for i in (*own["concept_id"], *below)}
    mapped = links(cdm, sources, ["Maps to"])
    # A longer code that maps to two concepts ("diabetes with kidney disease") would bring in
    # everyone who has either. Its patients are found through the one that the set already has.
    plain = mapped.filter(pl.col("concept_id_1").is_unique())
    ids: set[int] = set()
    for code, own, below in coded:
        standard = own.filter(pl.col("standard_concept").is_in(["S", "C"]))["concept_id"].to_list()
        if vocabulary == "ATC" and descendants and _has_members(cdm, standard):
            # The hierarchy knows each product's route; 'Maps to' reaches whole ingredients.
            ids.update(standard)
            continue
        targets = mapped.filter(pl.col("concept_id_1").is_in(own["concept_id"].implode()))
        found = {*standard, *targets["concept_id_2"]}
        if descendants:
            found.update(plain.filter(pl.col("concept_id_1").is_in(below))["concept_id_2"])
        if not found:
            raise InputError(
                f"{vocabulary} code '{code}' maps to no standard concept in this vocabulary. "
                "Check that concept_relationship is loaded, or give concept_ids."
            )
        ids |= found
    return ids


def _has_members(cdm: Cdm, classes: list[int]) -> bool:
    below = ancestry(cdm, classes)["descendant_concept_id"].to_list()
    return bool(set(below) - set(concepts(cdm, vocabulary_id=["ATC"])["concept_id"]))


def resolve(cdm: Cdm, concept_set: ConceptSet) -> list[int]:
    """The sorted ids that a concept set stands for in the clinical tables. Never concept 0."""
    ids = set(concept_set.concept_ids)
    ids.update(links(cdm, ids, ["Maps to"])["concept_id_2"])
    for vocabulary, codes in concept_set.by_vocabulary().items():
        ids |= _from_codes(cdm, vocabulary, codes, concept_set.descendants)
    if concept_set.descendants:
        if not cdm.has("concept_ancestor") or cdm.is_empty("concept_ancestor"):
            log.warning("No concept_ancestor rows: '%s' is taken without descendants.", concept_set)
        ids.update(ancestry(cdm, ids)["descendant_concept_id"])
    if concept_set.exclude:
        ids.difference_update(resolve(cdm, concept_set.exclude))
        if not ids:
            raise InputError(f"'exclude' leaves nothing of the concept set '{concept_set}'.")
    return sorted(ids - {0})
