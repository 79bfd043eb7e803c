import pytest
from pydantic import ValidationError

from omoptwin.cdm.vocabulary import names, resolve
from omoptwin.config.concepts import ConceptSet
from omoptwin.errors import InputError


@pytest.fixture
def cdm(site):
    site.concept(1, "diabetes", "SNOMED", "0010")
    site.concept(2, "diabetes, plain", "SNOMED", below=[1])
    site.concept(3, "diabetic cataract", "SNOMED")
    site.concept(4, "kidney disease", "SNOMED")
    site.concept(5, "NA", "CPT4", "99213")
    site.add("vocabulary", vocabulary_id="CPT4")
    maps = {"E11": [1], "E11.9": [2], "E11.36": [3], "E11.22": [2, 4], "R69": [0]}
    for id, (code, targets) in enumerate(maps.items(), 50):
        site.concept(id, code, "ICD10CM", code, standard=None)
        for target in targets:
            site.link(id, "Maps to", target)
    site.link(50, "Maps to", 4, invalid="D")
    site.link(50, "Is a", 4)
    with site.open() as cdm:
        yield cdm


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ({"snomed": "0010"}, [1, 2]),
        ({"snomed": "0010", "descendants": False}, [1]),
        ({"icd10cm": "E11"}, [1, 2, 3]),
        ({"icd10": "e119"}, [2]),
        ({"icd10cm": "E11", "descendants": False}, [1]),
        ({"icd10cm": "E11.22"}, [2, 4]),
        ({"icd10cm": "E11", "exclude": {"concept_ids": 3}}, [1, 2]),
        ({"concept_ids": 52}, [3, 52]),
        ({"codes": {"cpt4": 99213}}, [5]),
    ],
)
def test_concept_sets(cdm, written, expected):
    assert resolve(cdm, ConceptSet(**written)) == expected


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"icd10cm": "E11.8"}, "no ICD10CM code 'E11.8'. Did you mean"),
        ({"loinc": "1-1"}, "no LOINC code '1-1'.*vocabulary_path"),
        ({"icd10cm": "R69"}, "maps to no standard concept"),
        ({"concept_ids": 2, "exclude": {"concept_ids": 1}}, "leaves nothing"),
    ],
)
def test_sets_that_would_match_nothing_are_refused(cdm, written, message):
    with pytest.raises(InputError, match=message):
        resolve(cdm, ConceptSet(**written))


@pytest.mark.parametrize("written", [{}, {"concept_ids": [0, 1]}, {"codes": {"CPT4": []}}])
def test_empty_sets_and_concept_zero_are_refused(written):
    with pytest.raises(ValidationError):
        ConceptSet(**written)


def test_ids_need_no_vocabulary(site):
    site.visit(1, 1, 2)
    with site.open() as cdm:
        assert resolve(cdm, ConceptSet(concept_ids=[2**60, -3])) == [-3, 2**60]
        assert names(cdm, [7]) == {7: "7"}


def test_names_fall_back_to_ids(cdm):
    assert names(cdm, [5, 99]) == {5: "NA", 99: "99"}
