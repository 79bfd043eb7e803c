import numpy as np
import polars as pl
import pytest
from scipy.stats import ttest_ind

from omoptwin.config.base import Run
from omoptwin.metrics.headcounts import headcounts
from omoptwin.report.findings import Findings, verdict
from omoptwin.studies.labs.conditions import Conditions
from omoptwin.studies.labs.contrasts import contrast, marginal, share_missed
from omoptwin.studies.labs.realism import audit, judge
from omoptwin.studies.labs.samples import Sample


def patients(n, seed):
    rng = np.random.default_rng(seed)
    drugs = (rng.random((n, 2)) < 0.25).astype(np.float32)
    level = rng.lognormal(4.9, 0.2, n) + drugs @ [25, -15]
    values = (level[:, None] * rng.lognormal(0, 0.12, (n, 6))).round()
    return Sample(values, drugs, drugs, np.arange(n))


SEEN, TEST, OTHER = patients(1200, 0), patients(600, 1), patients(3000, 2)
RNG = np.random.default_rng(3)
GENERATORS = {
    "an independent real sample": (OTHER.values, OTHER.conditions, set()),
    "shuffled columns": (RNG.permuted(OTHER.values, axis=0), OTHER.conditions, {"Classifier AUC"}),
    "conditions ignored": (OTHER.values[::-1], OTHER.conditions, {"Share of differences missed"}),
    "copies": (SEEN.values, SEEN.conditions, {"Exact copies", "Near copies"}),
    "noisy copies": (SEEN.values + RNG.normal(0, 2, (1200, 6)), SEEN.conditions, {"Near copies"}),
    "a few noisy copies": (
        np.r_[SEEN.values[:150] + RNG.normal(0, 0.5, (150, 6)), OTHER.values],
        np.r_[SEEN.conditions[:150], OTHER.conditions],
        {"Very near copies"},
    ),
    "a few copies": (
        np.r_[SEEN.values[:60], OTHER.values],
        np.r_[SEEN.conditions[:60], OTHER.conditions],
        {"Exact copies"},
    ),
}


@pytest.mark.parametrize("name", GENERATORS)
def test_only_a_faithful_generator_is_usable(name):
    values, conditions, failing = GENERATORS[name]
    findings, samples = Findings(), {"real": SEEN, "default": Sample.simulated(values, conditions)}
    judge(findings, samples, TEST, Run(effort="quick"))
    checks = findings.tables()["checks"]
    assert verdict(checks) == ("do not use" if failing else "usable")
    assert failing <= set(checks.filter(outcome="fail")["check"])


def test_a_contrast_of_independent_series_is_welchs():
    exposed, means = SEEN.conditions[:, 0] > 0, SEEN.values.mean(1)
    found = contrast(SEEN, exposed, ~exposed)
    welch = ttest_ind(means[exposed], means[~exposed], equal_var=False)
    assert found.value / found.error == pytest.approx(welch.statistic)


def test_repeated_stays_of_one_person_add_no_precision():
    repeated = SEEN.rows(np.arange(len(SEEN)).repeat(4))
    assert marginal(repeated)[0] == pytest.approx(marginal(SEEN)[0], rel=0.01)


def test_cells_are_masked_by_people_and_not_by_values():
    cells = np.array([[0, 0, 1], [0, 0, 0], [2, 2, 0]])
    assert headcounts(cells, np.array([7, 7, 9]), 4).tolist() == [2, 1, 1, 0]


def test_one_ignored_drug_is_noticed_and_a_null_one_is_no_fault():
    def planted(seed, shifts):
        rng = np.random.default_rng(seed)
        drugs = (rng.random((8000, 3)) < 0.3).astype(np.float32)
        values = rng.normal(0, 25, (8000, 1)) + (drugs @ shifts)[:, None]
        return Sample(values, drugs, drugs, np.arange(8000))

    seen, test = (planted(seed, [60, 10, 0]) for seed in (0, 1))
    assert share_missed(seen, test, planted(2, [60, 10, 0])) == 0
    assert share_missed(seen, test, planted(2, [60, 0, 0])) > 0.8
    assert share_missed(seen, test, planted(2, [60, 10, 10])) > 0.8


def test_blurred_conditions_keep_their_frequencies_and_single_out_nobody():
    rng, ids = np.random.default_rng(0), list(range(20, 10, -1))
    conditions = Conditions(
        level="", drug_ids=ids, drug_names=list("abcdefghij"), further=["age", "sex"]
    )

    def cohort(n):
        drugs = [[d for d in sorted(ids) if rng.random() < 0.2] for _ in range(n)]
        return pl.DataFrame(
            {
                "drugs": drugs,
                "age": rng.integers(20, 90, n) * 1.0,
                "sex": rng.integers(2, size=n) * 1.0,
            }
        )

    def with_values(mix):
        given = conditions.encode(mix)
        return Sample(rng.normal(size=(mix.height, 6)), given, given, np.arange(mix.height))

    mix = cohort(1000)
    blurred, seen, test = conditions.blurred(mix, 1), with_values(mix), with_values(cohort(1000))
    assert blurred.schema == mix.schema
    assert conditions.encode(blurred).mean(0) == pytest.approx(seen.conditions.mean(0), abs=0.01)
    assert set(conditions.blurred(mix, 1, exact_age=True)["age"][::1000]) == {mix["age"][0]}
    for drawn, outcome in ((pl.concat([mix] * 30), "fail"), (blurred, "pass")):
        findings = Findings()
        audit(findings, seen, test, with_values(drawn), 1)
        checks = findings.tables()["checks"]
        assert checks.filter(check="Membership inference")["outcome"].item() == outcome


def test_an_age_alone_is_blurred_within_the_cohorts_range():
    conditions = Conditions(level="", drug_ids=[], drug_names=[], further=["age"])
    mix = conditions.mix(pl.DataFrame({"age": [40.5, 50.0, 60.2]}))
    ages = {*range(40, 44), *range(47, 54), *range(57, 61)}
    assert set(conditions.blurred(mix, 1)["age"]) == ages
