"""The columns of the CDM 5.4 tables that the demo hospital has."""

import polars as pl

# A `~` stands for the table's own prefix.
_COLUMNS = {
    ("person", ""): """person_id gender_concept_id year_of_birth month_of_birth day_of_birth
        birth_datetime race_concept_id ethnicity_concept_id location_id provider_id care_site_id
        person_source_value gender_source_value gender_source_concept_id race_source_value
        race_source_concept_id ethnicity_source_value ethnicity_source_concept_id""",
    ("observation_period", "observation_period"): """~_id person_id ~_start_date ~_end_date
        period_type_concept_id""",
    ("visit_occurrence", "visit"): """~_occurrence_id person_id ~_concept_id ~_start_date
        ~_start_datetime ~_end_date ~_end_datetime ~_type_concept_id provider_id care_site_id
        ~_source_value ~_source_concept_id admitted_from_concept_id admitted_from_source_value
        discharged_to_concept_id discharged_to_source_value preceding_visit_occurrence_id""",
    ("condition_occurrence", "condition"): """~_occurrence_id person_id ~_concept_id ~_start_date
        ~_start_datetime ~_end_date ~_end_datetime ~_type_concept_id ~_status_concept_id
        stop_reason provider_id visit_occurrence_id visit_detail_id ~_source_value
        ~_source_concept_id ~_status_source_value""",
    ("drug_exposure", "drug"): """~_exposure_id person_id ~_concept_id ~_exposure_start_date
        ~_exposure_start_datetime ~_exposure_end_date ~_exposure_end_datetime verbatim_end_date
        ~_type_concept_id stop_reason refills quantity days_supply sig route_concept_id lot_number
        provider_id visit_occurrence_id visit_detail_id ~_source_value ~_source_concept_id
        route_source_value dose_unit_source_value""",
    ("procedure_occurrence", "procedure"): """~_occurrence_id person_id ~_concept_id ~_date
        ~_datetime ~_end_date ~_end_datetime ~_type_concept_id modifier_concept_id quantity
        provider_id visit_occurrence_id visit_detail_id ~_source_value ~_source_concept_id
        modifier_source_value""",
    ("measurement", "measurement"): """~_id person_id ~_concept_id ~_date ~_datetime ~_time
        ~_type_concept_id operator_concept_id value_as_number value_as_concept_id unit_concept_id
        range_low range_high provider_id visit_occurrence_id visit_detail_id ~_source_value
        ~_source_concept_id unit_source_value unit_source_concept_id value_source_value ~_event_id
        meas_event_field_concept_id""",
    ("observation", "observation"): """~_id person_id ~_concept_id ~_date ~_datetime
        ~_type_concept_id value_as_number value_as_string value_as_concept_id qualifier_concept_id
        unit_concept_id provider_id visit_occurrence_id visit_detail_id ~_source_value
        ~_source_concept_id unit_source_value qualifier_source_value value_source_value ~_event_id
        obs_event_field_concept_id""",
    ("death", "death"): """person_id ~_date ~_datetime ~_type_concept_id cause_concept_id
        cause_source_value cause_source_concept_id""",
    ("concept", "concept"): """~_id ~_name domain_id vocabulary_id ~_class_id standard_concept
        ~_code valid_start_date valid_end_date invalid_reason""",
    ("concept_relationship", "concept"): """~_id_1 ~_id_2 relationship_id valid_start_date
        valid_end_date invalid_reason""",
    ("concept_ancestor", ""): """ancestor_concept_id descendant_concept_id
        min_levels_of_separation max_levels_of_separation""",
    ("vocabulary", "vocabulary"): "~_id ~_name ~_reference ~_version ~_concept_id",
    ("cdm_source", "cdm"): """~_source_name ~_source_abbreviation ~_holder source_description
        source_documentation_reference ~_etl_reference source_release_date ~_release_date
        ~_version ~_version_concept_id vocabulary_version""",
}


def _type(column: str) -> pl.DataType:
    if column in ("domain_id", "vocabulary_id", "concept_class_id", "relationship_id"):
        return pl.String()
    if column.endswith(("_id", "_id_1", "_id_2", "_of_birth", "_separation", "supply", "refills")):
        return pl.Int64()
    if column.endswith(("_as_number", "quantity", "range_low", "range_high")):
        return pl.Float64()
    if column.endswith("_datetime"):
        return pl.Datetime("us")
    return pl.Date() if column.endswith("_date") else pl.String()


SCHEMAS = {
    table: pl.Schema({column: _type(column) for column in text.replace("~", prefix).split()})
    for (table, prefix), text in _COLUMNS.items()
}


def conform(table: str, frame: pl.DataFrame) -> pl.DataFrame:
    """`frame` with all of the table's columns, in their order and types. Days become dates."""
    schema = SCHEMAS[table]
    typed = frame.cast({column: schema[column] for column in frame.columns})
    return typed.match_to_schema(schema, missing_columns="insert")
