"""A set of concepts, by id or by code."""

from omoptwin.config.base import Id, Many, Section


class ConceptSet(Section):
    """Concepts named by id or by their codes in a vocabulary."""

    concept_ids: Many[Id] = []
    """OMOP concept ids."""
    loinc: Many[str] = []
    """LOINC codes."""
