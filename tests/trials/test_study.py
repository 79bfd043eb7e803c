import numpy as np
import polars as pl
import pytest
from lifelines import CoxPHFitter
from polars.testing import assert_frame_equal
from scipy.special import expit

import omoptwin
from omoptwin.config.base import Run
from omoptwin.demo import trials as demo
from omoptwin.errors import InputError
from omoptwin.metrics.survival import cox
from omoptwin.report.findings import verdict
from omoptwin.report.masking import mask_figures
from omoptwin.report.page import Figures
from omoptwin.sources.table import read_table
from omoptwin.studies.trials import evaluate, train
from omoptwin.studies.trials.report import report


def figure(tables, metric, model="default", subset="target", **equal):
    return tables["figures"].filter(metric=metric, model=model, subset=subset, **equal).to_dicts()


def outcome(checks, name):
    return checks.filter(pl.col("check").str.starts_with(name))["outcome"].item()


def hazard_ratio(frame, treated="drug", event="died"):
    arm, time = (frame["arm"] == treated).to_numpy()[:, None] * 1.0, frame["days"].to_numpy()
    fit = cox(arm, time, frame[event].to_numpy() == 1, np.ones((1, frame.height)), np.zeros(1))
    return np.exp(fit[0].item())


def page(done, tables):
    figures = Figures(mask_figures(tables["figures"], 5), dict(tables["facts"].rows()))
    made = report(done.settings, figures)
    shown = [s.title for s in made.sections if any(block is not None for block in s.blocks)]
    return made.answer, shown


def test_the_transported_effect_is_the_targets_and_not_the_trials(kit, survival):
    truth = hazard_ratio(kit.follow(kit.patients(100_000, 9, age=68), 9))
    for model in ("default", "weighting", "standardisation"):
        (found,) = figure(survival.tables, "hazard_ratio", model)
        assert found["low"] < truth < found["high"] < 1.5 * found["low"]
    (own,) = figure(survival.tables, "hazard_ratio", "real", "trial")
    assert own["high"] < truth
    assert verdict(survival.tables["checks"]) == "usable"
    chances = {
        row["item"]: row["value"] for row in figure(survival.tables, "modifier_chance", subset="")
    }
    assert chances["age"] > 0.8 > 0.4 > chances["sex"]


def test_twins_have_the_trials_columns_ratio_and_missingness(survival):
    trial, twins = survival.prepared.training["patients"], survival.samples["synthetic"]
    assert twins.drop("replicate", "population").schema == trial.schema
    own, theirs = twins.filter(population="trial"), twins.filter(population="target", replicate=3)
    for share in (pl.col("arm") == "drug", pl.col("crp").is_null(), pl.col("days") == 1000):
        assert own.select(share.mean()).item() == pytest.approx(
            trial.select(share.mean()).item(), abs=0.02
        )
    assert_frame_equal(theirs.select("age", "sex"), survival.prepared.context["target"])
    # GFR is not conditioned on, but has to follow age.
    assert theirs["gfr"].mean() == pytest.approx(80 - 1.2 * (theirs["age"].mean() - 60), abs=1)


def shuffled(twins, names):
    return twins.with_columns(
        pl.col(name).shuffle(seed).over("population", "replicate")
        for seed, name in enumerate(names)
    )


def as_twins(make):
    return pl.concat(
        make(population, k).with_columns(replicate=k, population=pl.lit(population))
        for population in ("trial", "target")
        for k in range(1, 5)
    )


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("shuffles columns", "Associations kept"),
        ("erases the effect", "Effect kept"),
        ("ignores conditions", "Conditions"),
        ("only pastes conditions on", "Response to conditions"),
        ("copies rows", "Exact copies"),
    ],
)
def test_broken_generators_are_not_to_be_used(survival, fault, check):
    twins, trial = survival.samples["synthetic"], survival.prepared.training["patients"]
    target, own = survival.prepared.context["target"], twins.filter(population="trial")
    unmoved = own.with_columns(population=pl.lit("target"))
    pasted = unmoved.group_by("replicate", maintain_order=True).head(target.height)
    copied = trial.sample(own.height, with_replacement=True, seed=0)
    broken = {
        "shuffles columns": [shuffled(twins, trial.columns)],
        "erases the effect": [shuffled(twins, ["arm"])],
        "ignores conditions": [own, unmoved],
        "only pastes conditions on": [own, pasted.with_columns(*pl.concat([target] * 4))],
        "copies rows": [own.with_columns(*copied), twins.filter(population="target")],
    }[fault]
    checks = survival.findings(synthetic=pl.concat(broken, how="diagonal"))["checks"]
    assert verdict(checks) == "do not use"
    assert outcome(checks, check) == "fail"


def test_an_independent_real_sample_is_usable(kit, survival):
    def real(population, k):
        people = (
            kit.patients(2000, 10 + k) if population == "trial" else kit.patients(1500, 20 + k, 68)
        )
        return kit.follow(people, 30 + k)

    assert verdict(survival.findings(synthetic=as_twins(real))["checks"]) == "usable"


def test_poor_overlap_changes_the_verdict(kit):
    done = kit.study(kit.follow(kit.patients(400, 1), 1), kit.patients(400, 2, age=92), twins=2)
    checks = done.findings()["checks"]
    for name in ("Beyond overlap", "Effective sample size", "Out of range"):
        assert outcome(checks, name) == "fail"


def test_three_arms_and_a_binary_outcome(kit):
    rng, people = np.random.default_rng(0), kit.patients(4000, 1)
    target = kit.patients(1000, 2, age=67).select("age")

    def risk(frame, dose):
        older = (frame["age"].to_numpy() - 60) / 10
        return expit(-0.3 + 0.5 * older + (dose == 1) * -0.4 + (dose == 2) * (0.7 * older - 1))

    dose = rng.choice(3, 4000, p=[0.25, 0.25, 0.5])
    trial = people.with_columns(
        arm=dose + 10, y=np.where(rng.random(4000) < risk(people, dose), "Yes", "No")
    )
    done = kit.study(trial, target, outcome="y", control="10", twins=2)
    tables = done.findings()
    for found, arm in zip(figure(tables, "risk_difference"), (1, 2), strict=True):
        truth = (risk(target, arm) - risk(target, 0)).mean()
        assert found["item"] == str(10 + arm) and abs(found["value"] - truth) < 0.05
    assert set(done.samples["synthetic"]["y"]) == {"Yes", "No"}
    assert "risk ratio" in page(done, tables)[0]


def test_a_continuous_outcome_with_a_users_graph_and_the_papers_model(kit):
    rng, people = np.random.default_rng(0), kit.patients(1500, 1)
    older, drug = (people["age"].to_numpy() - 60) / 10, rng.random(1500) < 0.5
    pressure = 140 + 8 * older + drug * (6 * older - 10) + rng.normal(0, 6, 1500)
    trial = people.with_columns(arm=np.where(drug, "drug", "placebo"), sbp=pressure.round(1))
    target, run = (
        kit.patients(800, 2, age=67).select("age"),
        Run(effort="quick", compare=True, device="cpu"),
    )
    done = kit.study(trial, target, run, outcome="sbp", dag=[["sex", "age"]], twins=2)
    tables, truth = done.findings(), 0.6 * (done.prepared.context["target"]["age"].mean() - 60) - 10
    (found,) = figure(tables, "mean_difference")
    (linear,) = figure(tables, "mean_difference", "standardisation")
    # The standard error is 0.4, and the trial's own effect lies ten of them away.
    assert found["value"] == pytest.approx(truth, abs=1.2)
    assert found["value"] == pytest.approx(linear["value"], abs=0.25)
    assert 1 < found["high"] - found["low"] < 2.5
    assert figure(tables, "twin_median")[0]["value"] == pytest.approx(truth, abs=2)
    twins = done.samples["synthetic"].filter(population="trial", arm="drug")
    assert (twins["sbp"] - 1.4 * twins["age"]).std() == pytest.approx(6, abs=0.7)
    assert figure(tables, "suggested_edge", "real", "spearman")[0]["item"] == "[age, gfr]"
    assert figure(tables, "twin_median", "paper")
    assert "Kaplan-Meier curves" not in page(done, tables)[1]


def test_full_effort_adds_the_sensitivity_analysis(kit, monkeypatch):
    for effort in ("standard", "full"):
        monkeypatch.setitem(train.DEFAULT, effort, train.DEFAULT["quick"])
    monkeypatch.setitem(evaluate.BUDGETS, "full", evaluate.BUDGETS["quick"])
    monkeypatch.setattr(train, "EPOCHS", (1,))
    monkeypatch.setattr(train, "BATCHES", (32,))
    trial = kit.follow(kit.patients(300, 1), 1).with_columns(died=1)
    done = kit.study(trial, None, Run(effort="full", device="cpu"), covariates="age", twins=2)
    tables = done.findings()
    widths = {r["x"]: r["high"] / r["low"] for r in figure(tables, "sensitivity", subset="percent")}
    assert widths[25] > widths[100]
    assert "Sensitivity" in page(done, tables)[1]
    assert done.samples["synthetic"]["died"].min() == 1


def test_awkward_columns_and_a_tiny_target(kit):
    row, rng = pl.int_range(pl.len()), np.random.default_rng(0)
    trial = kit.follow(kit.patients(300, 1), 1).with_columns(
        pl.col("sex").cast(pl.Categorical),
        pl.col("crp").cast(pl.Decimal(8, 1)),
        same=1,
        rare=pl.when(row < 3).then(row * 1.5),
        site=rng.integers(0, 120, 300).astype(str),
        died=pl.col("died") == 1,
        days=pl.col("days") // 250 / 2,
    )
    covariates, target = ["age", "sex", "crp", "same", "rare", "site"], kit.patients(30, 2)
    done = kit.study(trial, target, covariates=covariates, horizon=1.5, twins=2)
    twins = done.samples["synthetic"]
    assert twins["days"].is_in([0.0, 0.5, 1.0, 1.5]).mean() > 0.95 and set(twins["same"]) == {1}
    # A site with two patients does tell that they took part.
    assert done.findings()["checks"].filter(outcome="fail")["check"].to_list() == [
        "Membership inference"
    ]


def test_a_small_cell_cannot_be_found_from_the_other_arm(kit):
    drug, row = np.arange(450) < 300, np.arange(450)
    trial = kit.patients(450, 1).with_columns(
        arm=np.where(drug, "drug", "placebo"),
        y=(row < 30) | (row >= 447),
        crp=pl.when(pl.Series((row >= 40) & (row < 448))).then(pl.col("age") / 7),
    )
    figures = mask_figures(kit.study(trial, outcome="y", twins=2).findings()["figures"], 5)
    real = figures.filter(model="real")
    for rows in (
        real.filter(metric="arm_outcome"),
        real.filter(metric="share", item="crp: missing"),
        real.filter(metric="spearman", item="arm", subset="y"),
    ):
        assert rows.height and rows["masked"].all()
    assert not real.filter(metric="mean", item="age")["masked"].any()


def test_a_horizon_beyond_follow_up_is_owned_up_to(survival):
    tables = survival.tables
    figures = Figures(mask_figures(tables["figures"], 5), dict(tables["facts"].rows()))
    for horizon, said in ((1000.0, False), (1825.0, True)):
        made = report(survival.settings.model_copy(update={"horizon": horizon}), figures)
        assert (made.sections[0].blocks[0] is not None) == said


def test_the_page_shows_every_part_and_no_patients_time(survival):
    answer, shown = page(survival, survival.tables)
    assert "within the trial's range, the twin gives a hazard ratio" in answer
    assert {"Table 1", "Overlap", "Kaplan-Meier curves", "The graph", "Privacy audit"} <= set(shown)
    curves = survival.tables["figures"].filter(metric="survival")
    assert (curves["x"] % 50 == 0).all()


@pytest.fixture(scope="module")
def twin(survival, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    survival.trained.model.save(folder / "model")
    return omoptwin.load(folder)


def test_simulate_keeps_conditions_and_flags_those_out_of_range(twin):
    people = pl.DataFrame({"AGE": [45, 75, 130, None], "sex": ["F", "m", "M", "F"]})
    twins = twin.simulate(people, replicates=2000, seed=3)
    assert_frame_equal(twins, twin.simulate(people, replicates=2000, seed=3))
    last = twins.filter(replicate=2000)
    assert last.select("age", "sex").rows() == people.rows()
    assert last["in_range"].to_list() == [True, True, False, True]
    assert twins.filter(age=75)["died"].mean() > twins.filter(age=45)["died"].mean() + 0.4
    assert twin.simulate().height == 2000 and twin.simulate(n=7, replicates=2).height == 14


@pytest.mark.parametrize(
    ("people", "message"),
    [
        (pl.DataFrame({"age": [50]}), "no column 'sex'"),
        (pl.DataFrame({"age": [600, 700], "sex": ["F", "M"]}), "trial's unit"),
        (pl.DataFrame(schema=["age", "sex"]), "no rows"),
    ],
)
def test_simulate_refuses_unfit_input(twin, people, message):
    with pytest.raises(InputError, match=message):
        twin.simulate(people)


def test_without_named_conditions_any_covariates_can_be_given(kit, tmp_path):
    done = kit.study(kit.follow(kit.patients(1500, 1), 1), twins=2)
    done.trained.model.save(tmp_path / "model")
    twins = omoptwin.load(tmp_path).simulate(pl.DataFrame({"gfr": [60.0]}), replicates=1000)
    # Age is drawn before GFR, yet must be what goes with it: 60 + 20 * 120 / 244.
    assert twins["age"].mean() == pytest.approx(69.8, abs=1.5)


def test_each_demo_trial_finds_the_others_effect(kit, tmp_path):
    demo.write_trials(tmp_path, 1)
    frames = {name: pl.read_parquet(tmp_path / f"{name}.parquet") for name in demo.TRIALS}
    rng = np.random.default_rng(0)
    for name, other in zip(frames, reversed(frames), strict=True):
        endless = demo.run_trial(demo.draw_patients(demo.TRIALS[other], 150_000, rng), rng)
        truth = demo.HAZARD_RATIOS[other]
        assert hazard_ratio(endless, "intensive", "event") == pytest.approx(truth, abs=0.02)
        roles = {"control": "standard", "event": "event", "covariates": frames[name].columns[:-3]}
        tables = kit.study(frames[name], frames[other], twins=2, **roles).findings()
        (found,) = figure(tables, "hazard_ratio")
        assert demo.HAZARD_RATIOS[name] < found["low"] or found["high"] < demo.HAZARD_RATIOS[name]
        assert found["low"] < truth < found["high"]


def test_twins_of_a_real_trial_keep_its_effect(kit, public_data):
    trial = read_table(public_data / "trials/gbsg_rotterdam/gbsg.csv")
    roles = {"arm": "hormon", "control": "0", "time": "rfstime", "event": "status"}
    covariates = ["age", "meno", "size", "grade", "nodes", "pgr", "er"]
    done = kit.study(trial, covariates=covariates, twins=50, **roles)
    tables = done.findings()
    (own,) = figure(tables, "hazard_ratio", "real", "trial")
    assert [own[key] for key in ("value", "low", "high")] == pytest.approx(
        [0.695, 0.544, 0.888], abs=1e-3
    )
    twins = done.samples["synthetic"].select("hormon", "rfstime", "status").to_pandas()
    pooled = CoxPHFitter().fit(twins, "rfstime", "status").hazard_ratios_.item()
    assert pooled == pytest.approx(0.71, abs=0.04)
    # Not everyone in this study was randomised, and it shows.
    assert outcome(tables["checks"], "Randomisation") == "care"
