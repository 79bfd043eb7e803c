import polars as pl
import pytest

from omoptwin.cdm.exposure import available_levels, exposures
from omoptwin.cdm.vocabulary import resolve
from omoptwin.config.concepts import ConceptSet
from omoptwin.errors import InputError

# The codes and names are invented, in ATC's shape.
CLASSES = {
    100: ("Q01A", "sugar lowerers"),
    110: ("Q01AA", "the first kind, excl. combinations"),
    111: ("Q01AA01", "alpha; oral and rectal"),
    120: ("Q01AB", "the second kind"),
    121: ("Q01AB01", "beta"),
    130: ("Q01AC", "Combinations of sugar lowerers"),
    131: ("Q01AC01", "alpha"),
    141: ("Q01AA51", "alpha and beta"),
    211: ("T01AA01", "beta; topical"),
}
ALPHA, BETA, ALPHA_PILL, BETA_PILL, BETA_GEL, BOTH = 1, 2, 11, 12, 13, 14


def stock(site, route, products=False):
    for id, (code, name) in CLASSES.items():
        site.concept(id, name, "ATC", code, standard="C")
    members = {ALPHA: [111, 131, 141], BETA: [121, 141, 211]}
    for ingredient, classes in members.items():
        site.ingredient(ingredient, below=classes if route == "ancestors" else [])
        for class_id in classes if route != "ancestors" else []:
            site.link(class_id, route, ingredient)
    own = {ALPHA_PILL: [111, 141], BETA_PILL: [121], BETA_GEL: [211], BOTH: [141]}
    contents = {ALPHA_PILL: [ALPHA], BETA_PILL: [BETA], BETA_GEL: [BETA], BOTH: [ALPHA, BETA]}
    for drug, ingredients in contents.items():
        site.concept(drug, "product", "RxNorm", below=ingredients + own[drug] * products)
        site.exposure(drug, 1, 9, person=drug)


def codes(tables):
    grouped = tables["drug_classes"].group_by("drug_concept_id").agg(pl.col("code").sort())
    return dict(grouped.iter_rows())


@pytest.mark.parametrize("route", ["ATC - RxNorm pr lat", "ancestors", "Maps to"])
def test_no_route_puts_a_single_ingredient_among_combinations(site, counts, route):
    stock(site, route)
    tables = site.eras()
    assert codes(tables)[ALPHA_PILL] == ["Q01AA01"]
    assert codes(tables)[BETA_GEL] == ["Q01AB01", "T01AA01"]
    assert counts(tables)["ATC class taken from the ingredient, whatever the route"] == 4
    assert route.replace("ATC - RxNorm pr lat", "principal") in tables["facts"]["value"][1]


def test_a_companion_link_marks_a_combination_whatever_its_name(site):
    stock(site, "ATC - RxNorm pr lat")
    site.concept(122, "duo", "ATC", "Q01AB02", standard="C")
    site.link(122, "ATC - RxNorm pr lat", ALPHA)
    site.link(122, "ATC - RxNorm sec up", BETA)
    site.link(121, "ATC - RxNorm pr lat", ALPHA, invalid="D")
    assert codes(site.eras())[ALPHA_PILL] == ["Q01AA01"]


def test_products_keep_their_route(site, counts):
    stock(site, "ATC - RxNorm pr lat", products=True)
    site.ingredient(3)
    site.exposure(3, 1, 2)
    tables = site.eras()
    assert codes(tables) == {
        ALPHA_PILL: ["Q01AA01"],
        BETA_PILL: ["Q01AB01"],
        BETA_GEL: ["T01AA01"],
        BOTH: ["Q01AA01", "Q01AA51", "Q01AB01"],
    }
    assert tables["class_era"].filter(person_id=BETA_GEL)["drug_concept_id"].to_list() == [211]
    assert counts(tables)["ATC class taken from the product"] == 4
    assert counts(tables)["Reaching no ATC class"] == 1


def test_a_class_is_present_once_when_any_member_is(site):
    stock(site, "ATC - RxNorm pr lat", products=True)
    site.visit(1, 1, 9, person=BOTH)
    site.measure([(2, 1), (3, 1), (4, 1)], person=BOTH)
    tables = site.series(drugs={})
    found = {
        level: sorted(exposures(tables["series"], tables["drug_concepts"], level)["concept_id"])
        for level in available_levels(tables)
    }
    assert found == {"rxnorm": [1, 2], "atc3": [100], "atc4": [110, 120], "atc5": [111, 121, 141]}


def test_an_atc_code_resolves_by_route_where_the_hierarchy_allows(site):
    stock(site, "Maps to", products=True)
    with site.open() as cdm:
        assert resolve(cdm, ConceptSet(atc="T01AA01")) == [BETA_GEL, 211]
        assert resolve(cdm, ConceptSet(concept_ids=211)) == [BETA_GEL, 211]


def test_an_atc_code_resolves_through_ingredients_without_a_hierarchy(site):
    stock(site, "Maps to")
    with site.open() as cdm:
        assert resolve(cdm, ConceptSet(atc="q01aa")) == [ALPHA, ALPHA_PILL, BOTH]
        with pytest.raises(InputError, match="no drug under ATC code 'Q01AC'"):
            resolve(cdm, ConceptSet(atc="Q01AC"))


def test_real_atc_keeps_metformin_out_of_the_combinations(site, mimic):
    tables = site.eras(mimic)
    assert codes(tables)[1503297] == ["A10BA02"]
    assert tables["drug_era"].height == 7_931
