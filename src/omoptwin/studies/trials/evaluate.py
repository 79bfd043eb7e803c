"""Judges the twins against the trial, and the transported effect against two other estimates."""

import json
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from omoptwin.arrays import Array, subsample
from omoptwin.config.base import Run
from omoptwin.config.trials import Trials
from omoptwin.metrics.balance import characteristics
from omoptwin.nn.columns import Column, Continuous, as_numbers, design_matrix, fit_columns
from omoptwin.report.audit import record_audit
from omoptwin.report.categories import record_categories
from omoptwin.report.findings import Findings
from omoptwin.studies.steps import Prepared, Trained
from omoptwin.studies.trials import balance, checks, realism
from omoptwin.studies.trials.design import Design
from omoptwin.studies.trials.effects import Recorder
from omoptwin.studies.trials.estimand import RATIOS, Estimand, bootstrap_weights, interval
from omoptwin.studies.trials.transport import Weighted, participation_odds, standardised
from omoptwin.tables import Tables


class Budget(NamedTuple):
    draws: int
    """Of the independent estimates' bootstrap."""
    twins: int
    """How many are looked at one by one."""
    classified: int
    """Rows of each kind that a classifier gets."""


BUDGETS = {
    "quick": Budget(30, 2, 200),
    "standard": Budget(200, 10, 2000),
    "full": Budget(500, 10, 3000),
}
Twins = dict[str, list[pl.DataFrame]]
"""Each model's cohorts."""
MOST_POOLED = 25
MOST_ROWS = 20_000
"""Of one twin cohort, and of the target, that are looked at."""


def evaluate(
    settings: Trials, prepared: Prepared, trained: Trained, samples: Tables, run: Run
) -> Findings:
    study = _Study(settings, prepared, samples, run)
    findings, design = study.findings, study.design
    findings.facts |= {"kind": design.kind, "control": str(design.arms[0])}
    graph = design.model_dump(include={"covariates", "conditioned", "edges"})
    findings.facts["graph"] = json.dumps(graph)
    record_categories(findings, study.columns, study.trial)
    if design.time:
        findings.facts["horizon"] = f"{study.estimand.horizon:,.10g}"

    study.its_twins(study.the_trial(), trained.history["folds"]["fold"].to_numpy())
    if "target" in prepared.context:
        study.the_target()
    names, chances = trained.history["modifiers"]
    findings.add("modifier_chance", "default", chances, item=names.to_list())
    study.sensitivity()
    return findings


class _Study:
    def __init__(self, settings: Trials, prepared: Prepared, samples: Tables, run: Run) -> None:
        self.settings, self.context, self.samples, self.run = (
            settings,
            prepared.context,
            samples,
            run,
        )
        self.design, self.trial = Design.of(prepared.training), prepared.training["patients"]
        self.columns = fit_columns(self.trial.select(self.design.covariates), settings.types)
        self.seen, self.findings = self.design.read(self.trial), Findings()
        self.estimand = Estimand(self.design, self.seen, settings.horizon)
        self.record = Recorder(self.findings, self.design, self.estimand, self.seen)
        self.rng = np.random.default_rng(run.seed)
        self.effort = BUDGETS[run.effort]
        self.weights = bootstrap_weights(self.effort.draws, self.trial.height, self.rng)
        self.lines = characteristics(self.columns, self.trial)

    def _few(self, frame: pl.DataFrame, most: int = MOST_ROWS) -> pl.DataFrame:
        return frame[subsample(np.arange(frame.height), most, self.rng)]

    def _expected(self, model: str, population: str) -> Array:
        return (
            self.samples["expected"].filter(model=model, population=population)["arms"].to_numpy()
        )

    def _cohorts(self, population: str) -> tuple[Array, Twins]:
        """Records what both populations have. Returns the pooled summary, and some twins."""
        findings, design, columns = self.findings, self.design, self.columns
        self.record.summary("default", population, self._expected("default", population))
        pooled, twins, shown = {}, {}, self.effort.twins
        for model, name in (("default", "synthetic"), ("paper", "paper")):
            if name not in self.samples:
                continue
            own = self.samples[name].filter(population=population).partition_by("replicate")
            cohorts = [self._few(twin) for twin in own[:MOST_POOLED]]
            outcomes = [design.read(twin) for twin in cohorts]
            pooled[model] = self.record.twins(model, population, outcomes, shown, self.rng)
            twins[model] = cohorts[:shown]
            pairs = [p for twin in twins[model] for p in balance.arm_pairs(design, columns, twin)]
            balance.record_differences(findings, "between_arms", model, population, pairs)
            balance.record_table_one(findings, characteristics(columns, own[0]), model, population)
        return pooled["default"], twins

    def the_trial(self) -> list[Array]:
        """Returns its summaries as they are, and adjusted for chance imbalance."""
        findings, design, columns, seen = self.findings, self.design, self.columns, self.seen
        crude = self.estimand.summarise(seen, self.weights)
        main, limits = self.estimand.main, self.record.unadjusted(seen, self.rng)
        self.record.effect(main, "real", "trial", limits, logged=main in RATIOS)
        self.record.summary("real", "trial", crude)
        if design.time:
            self.record.real_curves(crude)
        x = design_matrix(columns, self.trial)
        rows = subsample(np.arange(len(x)), realism.MOST_ROWS, self.rng)
        whole, some = Weighted(x, self.weights), Weighted(x[rows], self.weights[:, rows])
        adjusted = standardised(self.estimand, seen, whole, some)
        self.record.summary("standardisation", "trial", adjusted)

        arms = [self.lines.among(seen.arm == arm) for arm in range(len(design.arms))]
        for name, lines in zip(self.record.arms, arms, strict=True):
            balance.record_table_one(findings, lines, "real", f"arm {name}", arm=True)
        pairs = balance.arm_pairs(design, columns, self.trial)
        balance.record_differences(findings, "between_arms", "real", "trial", pairs)
        threshold = self.settings.suggest_above
        balance.record_suggestions(findings, design, columns, self.trial, threshold)
        information = int(design.information(seen).sum())
        findings.check(checks.EVENTS, information, people=information)
        findings.check(checks.RANDOMISED, balance.randomisation_p(design, columns, self.trial))
        return [crude, adjusted]

    def its_twins(self, real: list[Array], fold: Array) -> None:
        findings, design, trial, seed = self.findings, self.design, self.trial, self.run.seed
        pooled, twins = self._cohorts("trial")
        columns = realism.all_columns(design, self.columns, trial)
        findings.check(checks.EFFECT_KEPT, min(self.record.effect_gap(pooled, r) for r in real))
        imbalance = balance.twins_imbalance(design, self.columns, twins["default"])
        findings.check(checks.ARMS_BALANCED, imbalance)
        folds = {"default": self.samples["folds"].partition_by("replicate")}
        for model, cohorts in twins.items():
            pairs = [(self.lines, characteristics(self.columns, twin)) for twin in cohorts]
            balance.record_differences(findings, "between_cohorts", model, "trial", pairs)
            together = pl.concat(cohorts)
            audit = realism.audit_twins(columns, trial, together, fold, folds.get(model, []), seed)
            record_audit(findings, *audit, model)
            if design.time and model == "default":
                gap = realism.censoring_gap(self.seen, design.read(together))
                findings.check(checks.CENSORING, gap)
        realism.record_realism(findings, columns, trial, twins, self.effort.classified, self.run)
        realism.record_efficacy(findings, design, columns, trial, fold, twins | folds, seed)

    def the_target(self) -> None:
        findings, (pooled, twins) = self.findings, self._cohorts("target")
        given = [column for column in self.columns if column.name in self.design.conditioned]
        summaries, odds = self._independent(given)
        # Both the headline and the rows that users get have to agree.
        ours = pooled, self._expected("default", "target")[:1]
        for model, summary in summaries.items():
            self.record.summary(model, "target", summary)
            gap = max(self.record.effect_gap(own, summary) for own in ours)
            findings.check(checks.AGREEMENT[model], gap)
        gap = min(self.record.control_gap(pooled, summary) for summary in summaries.values())
        findings.check(checks.RESPONSE, gap)
        self._conditions(given, twins, odds)
        # The classifier's positive control: it should tell the trial from the target's twins.
        a, b = (as_numbers(self.columns, frame) for frame in (self.trial, twins["default"][0]))
        findings.add("shifted_accuracy", "default", realism.logistic_accuracy(a, b, self.rng))

    def _independent(self, given: list[Column]) -> tuple[dict[str, Array], Array]:
        """The summaries by weighting and by standardisation, and the trial's weights."""
        target = self._few(self.context["completed"], MOST_ROWS // 2)
        weights = bootstrap_weights(self.effort.draws, target.height, self.rng)
        both = (self.trial, self.weights), (target, weights)
        linear = [Weighted(design_matrix(given, frame), own) for frame, own in both]
        # With squares, the weights can match the target's spread as well as its means.
        numbers = _whole([column for column in given if isinstance(column, Continuous)])
        curved = [
            sample._replace(x=np.hstack([sample.x, design_matrix(numbers, frame) ** 2]))
            for sample, (frame, _) in zip(linear, both, strict=True)
        ]
        odds, theirs = participation_odds(*curved)
        balance.record_overlap(self.findings, odds[0], theirs)
        summaries = {
            "weighting": self.estimand.summarise(self.seen, odds * self.weights),
            "standardisation": standardised(self.estimand, self.seen, *linear),
        }
        return summaries, odds[0]

    def _conditions(self, given: list[Column], twins: Twins, odds: Array) -> None:
        findings, target = self.findings, self.context["target"]
        read, lacking = self.context["target_size"].item(), max(target.null_count().row(0))
        left_out = min(read - target.height, target.height)
        findings.check(checks.OUT_OF_RANGE, 1 - target.height / read, people=left_out)
        findings.check(checks.INCOMPLETE, lacking / target.height, people=lacking)
        with_gaps = [c.model_copy(update={"missing": target[c.name].has_nulls()}) for c in given]
        balance.record_table_one(findings, characteristics(with_gaps, target), "real", "target")

        record = partial(balance.record_differences, findings, "between_cohorts", subset="target")
        lines = partial(characteristics, _whole(given))
        real = [(lines(self.trial), lines(self.context["completed"]))]
        record("real", pairs=real)
        record("weighting", pairs=real, weights=odds)
        theirs = lines(target)
        for model, cohorts in twins.items():
            gaps = record(model, pairs=[(lines(twin), theirs) for twin in cohorts])
            if model == "default":
                findings.check(checks.CONDITIONS, np.nanmax(gaps.mean(0)))

    def sensitivity(self) -> None:
        varied = self.samples["expected"].filter(pl.col("model") != "default")
        main = self.estimand.main
        for model, population in (
            varied.select("model", "population").unique(maintain_order=True).rows()
        ):
            what, amount = model.split("-")
            limits = interval(self.estimand.effects(self._expected(model, population))[main])
            self.record.effect(
                "sensitivity", "default", what, limits, logged=main in RATIOS, x=int(amount)
            )


def _whole(columns: Sequence[Column]) -> list[Column]:
    """Without an indicator for missing values."""
    return [column.model_copy(update={"missing": False}) for column in columns]
