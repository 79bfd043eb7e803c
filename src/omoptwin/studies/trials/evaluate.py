"""Judges the twins against the trial, and the transported effect against two other estimates."""

import json
from typing import NamedTuple

import numpy as np
import polars as pl

from omoptwin.config.base import Run
from omoptwin.config.trials import Trials
from omoptwin.metrics.balance import characteristics, effective_sample_size
from omoptwin.metrics.fidelity import Array, subsample
from omoptwin.nn.columns import Column, Continuous, design_matrix, fit_columns
from omoptwin.report.audit import record_audit
from omoptwin.report.findings import Findings
from omoptwin.studies.steps import Prepared, Trained
from omoptwin.studies.trials import baseline, checks, realism
from omoptwin.studies.trials.design import Design, as_numbers
from omoptwin.studies.trials.effects import Recorder
from omoptwin.studies.trials.estimand import RATIOS, Estimand, bootstrap_weights, interval
from omoptwin.studies.trials.transport import Sample, participation_odds, standardised
from omoptwin.tables import Tables


class Thoroughness(NamedTuple):
    draws: int
    """Of the independent estimates' bootstrap."""
    twins: int
    """How many are looked at one by one. All are pooled."""
    classified: int
    """Rows of each kind that a classifier gets."""


EFFORTS = {
    "quick": Thoroughness(20, 2, 200),
    "standard": Thoroughness(150, 10, 2000),
    "full": Thoroughness(500, 10, 3000),
}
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
    if design.time:
        findings.facts["horizon"] = f"{study.estimand.horizon:,.10g}"

    study.the_trial()
    study.its_twins(trained.history["folds"]["fold"].to_numpy())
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
        self.all_columns = realism.all_columns(self.design, self.columns, self.trial)
        self.seen, self.findings = self.design.read(self.trial), Findings()
        self.estimand = Estimand(self.design, self.seen, settings.horizon)
        self.record = Recorder(self.findings, self.design, self.estimand, self.seen)
        self.rng = np.random.default_rng(run.seed)
        self.effort = EFFORTS[run.effort]
        self.weights = bootstrap_weights(self.effort.draws, self.trial.height, self.rng)
        self.lines = characteristics(self.columns, self.trial)

    def _few(self, frame: pl.DataFrame, most: int = MOST_ROWS) -> pl.DataFrame:
        return frame[subsample(np.arange(frame.height), most, self.rng)]

    def _twins(self, population: str) -> dict[str, list[pl.DataFrame]]:
        tables = {"default": self.samples["synthetic"], "paper": self.samples.get("paper")}
        return {
            model: [self._few(twin) for twin in cohorts]
            for model, table in tables.items()
            if table is not None
            and (cohorts := table.filter(population=population).partition_by("replicate"))
        }

    def _expected(self, model: str, population: str) -> Array:
        return (
            self.samples["expected"].filter(model=model, population=population)["arms"].to_numpy()
        )

    def _cohorts(self, population: str, twins: dict[str, list[pl.DataFrame]]) -> Array:
        """Records what trial and target have in common, and returns the default twins pooled."""
        findings, design, columns, pooled = self.findings, self.design, self.columns, {}
        self.record.summary("default", population, self._expected("default", population))
        for model, cohorts in twins.items():
            outcomes = [design.read(twin) for twin in cohorts]
            pooled[model] = self.record.twins(
                model, population, outcomes, self.effort.twins, self.rng
            )
            some = cohorts[: self.effort.twins]
            pairs = [pair for twin in some for pair in baseline.arm_pairs(design, columns, twin)]
            baseline.record_differences(findings, "between_arms", model, population, pairs)
            baseline.record_table_one(
                findings, characteristics(columns, some[0]), model, population
            )
        return pooled["default"]

    def the_trial(self) -> None:
        findings, design, columns, seen = self.findings, self.design, self.columns, self.seen
        summary = self.estimand.summarise(seen, bootstrap_weights(400, len(seen.arm), self.rng))
        main, limits = self.estimand.main, self.record.unadjusted(seen, self.rng)
        self.record.effect(main, "real", "trial", limits, logged=main in RATIOS)
        self.record.summary("real", "trial", summary)
        if design.time:
            self.record.real_curves(summary)
        self.crude = summary
        for arm, name in enumerate(self.record.arms):
            baseline.record_table_one(
                findings, self.lines.among(seen.arm == arm), "real", f"arm {name}"
            )
        pairs = baseline.arm_pairs(design, columns, self.trial)
        baseline.record_differences(findings, "between_arms", "real", "trial", pairs)
        baseline.record_suggestions(
            findings, design, columns, self.trial, self.settings.suggest_above
        )
        information = int(seen.event.sum() if design.time else self.record.people().sum())
        findings.check(checks.EVENTS, information, people=information)
        findings.check(checks.RANDOMISED, baseline.randomisation_p(design, columns, self.trial))

    def its_twins(self, fold: Array) -> None:
        findings, design, trial, seed = self.findings, self.design, self.trial, self.run.seed
        twins = self._twins("trial")
        pooled, own = self._cohorts("trial", twins), twins["default"][: self.effort.twins]
        x = design_matrix(self.columns, trial)
        rows = subsample(np.arange(trial.height), realism.MOST_ROWS, self.rng)
        whole, some = Sample(x, self.weights), Sample(x[rows], self.weights[:, rows])
        adjusted = standardised(self.estimand, self.seen, whole, some)
        self.record.summary("standardisation", "trial", adjusted)
        # Chance imbalance sets the crude and the adjusted effect apart; either is the trial's.
        gaps = [self.record.effect_gap(pooled, theirs) for theirs in (self.crude, adjusted)]
        findings.check(checks.EFFECT_KEPT, min(gaps))
        findings.check(checks.ARMS_BALANCED, baseline.twins_imbalance(design, self.columns, own))
        for model, cohorts in twins.items():
            together = pl.concat(cohorts[: self.effort.twins])
            pairs = [
                (self.lines, characteristics(self.columns, t)) for t in cohorts[: self.effort.twins]
            ]
            baseline.record_differences(findings, "between_cohorts", model, "trial", pairs)
            record_audit(
                findings, realism.audit_twins(self.all_columns, trial, together, seed), model
            )
            if design.time:
                gap = realism.censoring_gap(self.seen, design.read(together))
                findings.add("censoring_gap", model, gap)
                if model == "default":
                    findings.check(checks.CENSORING, gap)
        realism.record_realism(
            findings, self.all_columns, trial, twins, self.effort.classified, seed
        )
        crossed = twins | {"default": self.samples["folds"].partition_by("replicate")}
        realism.record_efficacy(findings, design, self.all_columns, trial, fold, crossed, seed)

    def the_target(self) -> None:
        findings, target, twins = self.findings, self.context["target"], self._twins("target")
        given = [column for column in self.columns if column.name in self.design.conditioned]
        pooled, odds = self._cohorts("target", twins), self._independent(given)
        for model, rule in checks.AGREEMENT.items():
            # Both the headline and the rows that users get have to agree.
            ours = (pooled, self._expected("default", "target"))
            findings.check(rule, max(self.record.effect_gap(s, self.others[model]) for s in ours))
        gaps = [self.record.control_gap(pooled, theirs) for theirs in self.others.values()]
        findings.check(checks.RESPONSE, min(gaps))

        read = self.context["target_size"].item()
        left_out = min(read - target.height, target.height)
        findings.check(checks.OUT_OF_RANGE, 1 - target.height / read, people=left_out)
        lacking = max(column.null_count() for column in target)
        findings.check(checks.INCOMPLETE, lacking / target.height, people=lacking)

        # With the target's own gaps, which the trial's columns may not provide for.
        given = [c.model_copy(update={"missing": target[c.name].has_nulls()}) for c in given]
        baseline.record_table_one(findings, characteristics(given, target), "real", "target")
        complete = [column.model_copy(update={"missing": False}) for column in given]
        ours, theirs = (
            characteristics(complete, f) for f in (self.trial, self.context["completed"])
        )
        for model, weights in (("real", None), ("weighting", odds)):
            baseline.record_differences(
                findings, "between_cohorts", model, "target", [(ours, theirs)], weights
            )
        theirs = characteristics(complete, target)
        for model, cohorts in twins.items():
            pairs = [
                (characteristics(complete, twin), theirs) for twin in cohorts[: self.effort.twins]
            ]
            gaps = baseline.record_differences(findings, "between_cohorts", model, "target", pairs)
            if model == "default":
                findings.check(checks.CONDITIONS, np.nanmax(np.mean(gaps, 0)))
        # The classifier's positive control: it should tell the trial from the target's twins.
        a, b = (as_numbers(self.all_columns, f) for f in (self.trial, twins["default"][0]))
        findings.add("shifted_accuracy", "default", realism.logistic_accuracy(a, b, self.rng))

    def _independent(self, given: list[Column]) -> Array:
        """Records weighting, standardisation and overlap, and returns the trial's weights."""
        findings, target = self.findings, self._few(self.context["completed"], MOST_ROWS // 2)
        weights = bootstrap_weights(len(self.weights) - 1, target.height, self.rng)
        linear = [
            Sample(design_matrix(given, frame), own)
            for frame, own in ((self.trial, self.weights), (target, weights))
        ]
        # With squares, the weights can match the target's spread as well as its means.
        numbers = [
            c.model_copy(update={"missing": False}) for c in given if isinstance(c, Continuous)
        ]
        curved = [
            sample._replace(x=np.hstack([sample.x, design_matrix(list(numbers), frame) ** 2]))
            for sample, frame in zip(linear, (self.trial, target), strict=True)
        ]
        odds, theirs = participation_odds(*curved)
        self.others = {
            "weighting": self.estimand.summarise(self.seen, odds * self.weights),
            "standardisation": standardised(self.estimand, self.seen, *linear),
        }
        for model, summary in self.others.items():
            self.record.summary(model, "target", summary)
        size, unlike = (
            effective_sample_size(odds[0]),
            int((theirs > np.quantile(odds[0], 0.99)).sum()),
        )
        findings.add("effective_sample_size", "weighting", size)
        findings.add("unlike_trial", "weighting", unlike / len(theirs), people=unlike)
        findings.check(checks.EFFECTIVE_SIZE, size)
        findings.check(checks.OVERLAP, unlike / len(theirs), people=unlike)
        edges = np.arange(-6, 6.01, 0.5)
        for name, own in (("trial", odds[0]), ("target", theirs)):
            scores = np.log(own * self.trial.height / target.height)
            counts = np.histogram(scores.clip(-5.9, 5.9), edges)[0]
            used = slice(*np.flatnonzero(counts)[[0, -1]] + [0, 1])
            where = {"x": edges[:-1][used] + 0.25, "people": counts[used], "partition": name}
            findings.add("overlap", "real", counts[used] / len(own), subset=name, **where)
        return np.asarray(odds[0])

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
