"""The paper's variants side by side: no drugs, and five or ten drugs at each level of grouping."""

from dataclasses import replace

from omoptwin.arrays import in_turn
from omoptwin.config.base import Run
from omoptwin.config.labs import Labs
from omoptwin.metrics.fidelity import frechet
from omoptwin.nn.training import generator
from omoptwin.report.findings import Findings
from omoptwin.studies.labs.conditions import Conditions, matrix
from omoptwin.studies.labs.effort import BUDGETS
from omoptwin.studies.labs.forecast import linear_errors, trained_on_each
from omoptwin.studies.labs.model import SeriesModel
from omoptwin.studies.labs.recipes import Member, cohort_of, default_recipe
from omoptwin.studies.labs.samples import Sample, real_samples
from omoptwin.studies.labs.search import winner
from omoptwin.studies.steps import Prepared, Trained
from omoptwin.tables import Tables

LEVELS = {"rxnorm": "RxNorm", "atc5": "ATC 5", "atc4": "ATC 4", "atc3": "ATC 3"}
FEWEST_SERIES = 20
DRAWS = 20_000


def _variants(training: Tables) -> dict[str, Conditions]:
    variants = {"No drugs": Conditions.top(training, "", 0)}
    for level, words in LEVELS.items():
        for count in (5, 10):
            conditions = Conditions.top(training, level, count)
            # With five significant drugs or fewer, the two variants are one.
            if found := len(conditions.drug_ids):
                variants[f"{words}, {found} drug{'s' * (found > 1)}"] = conditions
    return variants


def _score(
    findings: Findings, name: str, model: SeriesModel, seen: Sample, test: Sample, run: Run
) -> None:
    conditions = seen.conditions[in_turn(len(seen), DRAWS, run.seed)]
    fake = Sample.simulated(model.draw(conditions, generator(run.seed)), conditions)
    budget, tasks = BUDGETS[run.effort], [seen.task, fake.task]
    errors = trained_on_each(tasks, test.task, budget.forecaster_steps, budget.repeats, run.seed)
    for source, sample, mlp in zip(("real", "default"), (seen, fake), errors, strict=True):
        scores = {
            "frechet": frechet(test.values, sample.values).total,
            "mlp_mse": (mlp**2).mean(),
            "linear_mse": (linear_errors(sample.task, test.task) ** 2).mean(),
        }
        for metric, value in scores.items():
            findings.add(f"variant_{metric}", source, value, item=name, people=test.headcount)


def variants(
    settings: Labs, prepared: Prepared, trained: Trained, samples: Tables, run: Run
) -> Findings:
    training, findings = prepared.training, Findings()
    candidate, runs = winner(settings, training), {}
    for name, conditions in _variants(training).items():
        member = Member(cohort_of(training["series"], conditions), conditions, candidate)
        runs[name] = member, *real_samples(prepared, conditions)

    regular, held_out = training["regular"], prepared.context["test_regular"]
    enough = min(regular.height, held_out.height) >= FEWEST_SERIES
    if settings.sampling != "regular" and enough and regular["split"].n_unique() == 2:
        none = runs["No drugs"][0].conditions
        seen, test = (Sample.simulated(matrix(s), none.encode(s)) for s in (regular, held_out))
        test = replace(test, people=held_out["person_id"].rank("dense").to_numpy())
        runs["No drugs, consecutive days"] = (
            Member(cohort_of(regular, none), none, candidate),
            seen,
            test,
        )

    if len(runs) > 1 or "mix" in trained.private:
        members = [member for member, _, _ in runs.values()]
        models, _ = default_recipe(training, run).train(members, run.seed, run.device)
        for (name, (_, seen, test)), model in zip(runs.items(), models, strict=True):
            if len(test) > 1:
                _score(findings, name, SeriesModel.load(model), seen, test, run)
    return findings
