"""The CDM's table names, and the type of any of its columns, from its naming convention."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


VOCABULARY_TABLES = _words(
    """concept concept_ancestor concept_class concept_relationship concept_synonym domain
    drug_strength relationship source_to_concept_map vocabulary"""
)
CDM_TABLES = VOCABULARY_TABLES | _words(
    """care_site cdm_source condition_era condition_occurrence cost death device_exposure dose_era
    drug_era drug_exposure episode episode_event fact_relationship location measurement metadata
    note note_nlp observation observation_period payer_plan_period person procedure_occurrence
    provider specimen visit_detail visit_occurrence"""
)

_FROM_53_TO_54 = {
    "admitting_source_concept_id": "admitted_from_concept_id",
    "admitting_source_value": "admitted_from_source_value",
    "discharge_to_concept_id": "discharged_to_concept_id",
    "discharge_to_source_value": "discharged_to_source_value",
    "visit_detail_parent_id": "parent_visit_detail_id",
}
ALIASES = _FROM_53_TO_54 | {new: old for old, new in _FROM_53_TO_54.items()}
"""A column's name in the other CDM version. Either name may be asked for."""

CODED_FLAGS = _words("standard_concept invalid_reason")
"""Text of one letter, so that `NA` can only mean that it is missing."""

_TEXT_IDS = ("domain_id", "vocabulary_id", "concept_class_id", "relationship_id")
_DEVICE_IDS = ("unique_device_id", "production_id", "specimen_source_id")
_WHOLE = ("_id", "_id_1", "_id_2", "_of_birth", "_count", "_levels_of_separation")
_COUNTS = _words("days_supply refills gap_days box_size episode_number")
_NUMBERS = _words(
    """value_as_number range_low range_high quantity dose_value amount_value numerator_value
    denominator_value latitude longitude total_charge total_cost total_paid amount_allowed"""
)


def column_type(name: str) -> pl.DataType:
    """The type in which a column is delivered, however it is stored."""
    import polars as pl  # Not at the top: fingerprints need only the names above.

    if name.endswith(_TEXT_IDS + _DEVICE_IDS):
        return pl.String()
    if name.endswith(_WHOLE) or name in _COUNTS:
        return pl.Int64()
    if name.endswith("_date"):
        return pl.Date()
    if name.endswith("_datetime"):
        return pl.Datetime("us")
    if name in _NUMBERS or name.startswith("paid_"):
        return pl.Float64()
    return pl.String()
