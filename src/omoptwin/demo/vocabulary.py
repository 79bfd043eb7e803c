"""The demo hospital's vocabulary tables."""

from collections.abc import Iterator
from datetime import date
from itertools import pairwise

import polars as pl

from omoptwin.demo import concepts as c
from omoptwin.demo.schema import conform
from omoptwin.tables import Tables

VERSION = "demo 1"
ATC_LEVELS = {1: "ATC 1st", 3: "ATC 2nd", 4: "ATC 3rd", 5: "ATC 4th", 7: "ATC 5th"}
REVERSE = {
    "Maps to": "Mapped from",
    "Subsumes": "Is a",
    "ATC - RxNorm": "RxNorm - ATC",
    "ATC - RxNorm pr lat": "RxNorm - ATC pr lat",
    "ATC - RxNorm sec lat": "RxNorm - ATC sec lat",
}
VALID = {"valid_start_date": date(1970, 1, 1), "valid_end_date": date(2099, 12, 31)}


class _Vocabulary:
    def __init__(self) -> None:
        self.concepts: dict[int, tuple[str, str, str, str, str | None, str]] = {}
        self.links: list[tuple[int, int, str]] = []
        self.children: dict[int, set[int]] = {}

    def add(
        self, id_: int, name: str, kind: tuple[str, str, str], code: str, standard: str | None = "S"
    ) -> None:
        """`kind` is the domain, the vocabulary and the concept class."""
        self.concepts[id_] = (name, *kind, standard, code)
        if standard == "S":
            self.links.append((id_, id_, "Maps to"))

    def beneath(self, parent: int, child: int, relationship: str | None = None) -> None:
        self.children.setdefault(parent, set()).add(child)
        if relationship:
            self.links.append((parent, child, relationship))

    def descendants(self, id_: int, depth: int = 0) -> Iterator[tuple[int, int]]:
        yield id_, depth
        for child in self.children.get(id_, ()):
            yield from self.descendants(child, depth + 1)


def _add_clinical(v: _Vocabulary) -> None:
    v.add(0, "Unmapped", ("Metadata", "None", "Undefined"), "Unmapped", None)
    v.add(c.EHR, "Health record", ("Type Concept",) * 3, "EHR")
    for domain, members in {
        "Gender": {c.FEMALE: ("FEMALE", "F"), c.MALE: ("MALE", "M")},
        "Race": {c.WHITE: ("White", "5"), c.BLACK: ("Black", "3"), c.ASIAN: ("Asian", "2")},
        "Visit": {
            c.INPATIENT: ("Inpatient stay", "IP"),
            c.OUTPATIENT: ("Outpatient visit", "OP"),
            c.EMERGENCY_ADMISSION: ("Emergency admission", "ERIP"),
        },
    }.items():
        for id_, (name, code) in members.items():
            v.add(id_, name, (domain, domain, domain), code)
    for unit, id_ in c.UNITS.items():
        v.add(id_, unit, ("Unit", "UCUM", "Unit"), unit)
    for name, lab in c.LABS.items():
        v.add(lab.concept_id, name, ("Measurement", "LOINC", "Lab Test"), lab.loinc)
    for domain, events in {"Procedure": c.PROCEDURES, "Observation": c.OBSERVATIONS}.items():
        for code, name in events.items():
            v.add(c.EVENTS[code], name, (domain, "Demo", domain), code)
    for family, codes in c.CONDITIONS.items():
        for code, name in codes.items():
            id_ = c.STANDARD_CONDITIONS[name]
            v.add(id_, name, ("Condition", "Demo", "Disorder"), str(id_))
            v.add(c.ICD10CM[code], name, ("Condition", "ICD10CM", "ICD10 code"), code, None)
            v.links.append((c.ICD10CM[code], id_, "Maps to"))
            if name != family:
                v.beneath(c.STANDARD_CONDITIONS[family], id_, "Subsumes")


def _add_drugs(v: _Vocabulary) -> None:
    def vocabulary_of(*ingredients: str) -> str:
        return "RxNorm Extension" if c.EXTENSION_INGREDIENTS & {*ingredients} else "RxNorm"

    for name, id_ in c.INGREDIENTS.items():
        v.add(id_, name, ("Drug", vocabulary_of(name), "Ingredient"), str(id_))
    for name, ingredients in c.PRODUCT_INGREDIENTS.items():
        id_ = c.PRODUCTS[name]
        v.add(id_, name, ("Drug", vocabulary_of(*ingredients), "Clinical Drug"), str(id_))
        for ingredient in ingredients:
            v.beneath(c.INGREDIENTS[ingredient], id_)


def _add_classes(v: _Vocabulary) -> None:
    ids: dict[str, int] = {}

    def add(code: str, name: str) -> int:
        if code not in ids:
            ids[code] = c.FIRST_CLASS_ID + len(ids)
            v.add(ids[code], name, ("Drug", "ATC", ATC_LEVELS[len(code)]), code, "C")
            for above, length in pairwise(ATC_LEVELS):
                if length == len(code):
                    v.beneath(ids[code[:above]], ids[code], "Subsumes")
        return ids[code]

    for code, (name, members) in c.DRUG_CLASSES.items():
        group = c.DRUG_GROUPS[code[0]]
        add(code[0], group)
        add(code[:3], f"{group}, part {int(code[1:3])}")
        add(code[:4], f"{name} and their kin")
        add(code, name)
        for number, member in enumerate(members, 1):
            ingredients = (member,) if isinstance(member, str) else member
            fifth = add(f"{code}{number:02}", " and ".join(ingredients))
            # As in the real vocabulary, a combination's class is an ancestor of each ingredient,
            # and so of that ingredient's plain products too.
            for ingredient, role in zip(ingredients, ("pr lat", "sec lat"), strict=False):
                v.beneath(fifth, c.INGREDIENTS[ingredient], f"ATC - RxNorm {role}")
            v.links += [
                (fifth, c.PRODUCTS[product], "ATC - RxNorm")
                for product, contents in c.PRODUCT_INGREDIENTS.items()
                if contents == ingredients
            ]


def vocabulary_tables() -> Tables:
    """`concept`, `concept_ancestor`, `concept_relationship`, `vocabulary` and `cdm_source`."""
    v = _Vocabulary()
    _add_clinical(v)
    _add_drugs(v)
    _add_classes(v)
    concept = pl.DataFrame(
        [(id_, *fields) for id_, fields in v.concepts.items()],
        schema=[
            *("concept_id", "concept_name", "domain_id", "vocabulary_id"),
            *("concept_class_id", "standard_concept", "concept_code"),
        ],
        orient="row",
    )
    links = pl.DataFrame(
        [*v.links, *((second, first, REVERSE[kind]) for first, second, kind in v.links)],
        schema=["concept_id_1", "concept_id_2", "relationship_id"],
        orient="row",
    )
    in_hierarchy = concept.filter(pl.col("standard_concept").is_not_null())["concept_id"]
    pair = ["ancestor_concept_id", "descendant_concept_id"]
    paths = pl.DataFrame(
        [(id_, *found) for id_ in in_hierarchy for found in v.descendants(id_)],
        schema=[*pair, "depth"],
        orient="row",
    )
    ancestors = paths.group_by(pair).agg(
        min_levels_of_separation=pl.min("depth"), max_levels_of_separation=pl.max("depth")
    )
    vocabularies = concept.select(pl.col("vocabulary_id").unique().sort()).with_columns(
        vocabulary_name="vocabulary_id", vocabulary_version=pl.lit(VERSION), vocabulary_concept_id=0
    )
    source = {
        "cdm_source_name": "omoptwin demo hospital",
        "cdm_source_abbreviation": "demo",
        "cdm_holder": "omoptwin",
        "source_release_date": date(2026, 1, 1),
        "cdm_release_date": date(2026, 1, 1),
        "cdm_version": "5.4",
        "cdm_version_concept_id": 756265,
        "vocabulary_version": VERSION,
    }
    tables = {
        "concept": concept.with_columns(**VALID).sort("concept_id"),
        "concept_relationship": links.with_columns(**VALID).sort(links.columns),
        "concept_ancestor": ancestors.sort(pair),
        "vocabulary": vocabularies,
        "cdm_source": pl.DataFrame([source]),
    }
    return {name: conform(name, frame) for name, frame in tables.items()}
