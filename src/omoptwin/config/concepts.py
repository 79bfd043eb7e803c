"""A set of concepts, by id or by code."""

from typing import Self

from pydantic import model_validator

from omoptwin.config.base import Id, Many, Section

# The settings that stand for a vocabulary, with its vocabulary_id.
VOCABULARIES = {
    "loinc": "LOINC",
    "snomed": "SNOMED",
    "icd10": "ICD10",
    "icd10cm": "ICD10CM",
    "icd9cm": "ICD9CM",
    "rxnorm": "RxNorm",
    "atc": "ATC",
}


class ConceptSet(Section):
    """Concepts named by id or by their codes in a vocabulary."""

    concept_ids: Many[Id] = []
    """OMOP concept ids. These need no vocabulary."""
    loinc: Many[str] = []
    """LOINC codes, such as `2345-7`."""
    snomed: Many[str] = []
    """SNOMED CT codes."""
    icd10: Many[str] = []
    """ICD-10 codes, with or without the dot. ICD-10-CM is searched for those not in WHO's."""
    icd10cm: Many[str] = []
    """ICD-10-CM codes, with or without the dot."""
    icd9cm: Many[str] = []
    """ICD-9-CM diagnosis codes, with or without the dot."""
    rxnorm: Many[str] = []
    """RxNorm codes (RXCUIs)."""
    atc: Many[str] = []
    """ATC codes of any level."""
    codes: dict[str, Many[str]] = {}
    """Codes of any other vocabulary, by its vocabulary_id, such as `{CPT4: [99213]}`."""
    descendants: bool = True
    """Also take everything below these concepts, such as the products of an ingredient."""
    exclude: "ConceptSet | None" = None
    """Concepts to leave out, written in the same way."""

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if 0 in self.concept_ids:
            raise ValueError("concept 0 means 'unmapped' and cannot be in a concept set")
        if not self.concept_ids and not self.by_vocabulary():
            raise ValueError("name at least one concept, by 'concept_ids' or by a code")
        return self

    def by_vocabulary(self) -> dict[str, list[str]]:
        """All the codes, by vocabulary_id."""
        codes = {name: list(listed) for name, listed in self.codes.items()}
        for key, name in VOCABULARIES.items():
            codes.setdefault(name, []).extend(getattr(self, key))
        return {name: listed for name, listed in codes.items() if listed}

    def __str__(self) -> str:
        named: dict[str, list[int] | list[str]] = {
            "concept": self.concept_ids,
            **self.by_vocabulary(),
        }
        return "; ".join(f"{k} {', '.join(map(str, v))}" for k, v in named.items() if v)
