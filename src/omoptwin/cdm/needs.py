"""The CDM tables that each extraction reads. Light, so that the Snakefile can import it."""

VOCABULARY_TABLES = ("concept", "concept_ancestor", "concept_relationship", "vocabulary")
DRUG_TABLES = ("drug_exposure", "drug_era", "observation_period", *VOCABULARY_TABLES)
LAB_TABLES = (
    "cdm_source",
    "measurement",
    "visit_occurrence",
    "person",
    "condition_occurrence",
    *VOCABULARY_TABLES,
)
SURVEY_TABLES = ("measurement", "visit_occurrence", "concept")
