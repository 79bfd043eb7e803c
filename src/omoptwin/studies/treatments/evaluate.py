"""Scores the held-out predictions, and estimates each treatment's effect where that is possible."""

import numpy as np
import polars as pl

from omoptwin.arrays import Array
from omoptwin.config.base import Run
from omoptwin.config.treatments import Treatments
from omoptwin.learners.stored import unpack
from omoptwin.metrics.balance import Characteristics, characteristics, standardised_differences
from omoptwin.nn.columns import Categorical
from omoptwin.report.categories import record_categories
from omoptwin.report.findings import Findings
from omoptwin.report.scores import add_score, read_repeats, record_predictions, record_weights
from omoptwin.studies.steps import Prepared, Trained
from omoptwin.studies.treatments import checks, effects
from omoptwin.studies.treatments.cases import Cases
from omoptwin.studies.treatments.effects import Comparison
from omoptwin.studies.treatments.table_one import people_revealed, record_table_one
from omoptwin.tables import Tables

LINES_SHOWN = 12
BINS = np.linspace(0, 1, 11)


def _record_overlap(findings: Findings, name: str, comparison: Comparison) -> None:
    for arm, rows in (("treated", comparison.given), ("untreated", ~comparison.given)):
        counts = np.histogram(comparison.propensity[rows], BINS)[0]
        findings.add(
            "propensity",
            "real",
            counts / counts.sum(),
            subset=arm,
            item=name,
            x=(BINS[1:] + BINS[:-1]) / 2,
            people=counts,
            partition=f"{name} {arm}",
        )
    supported = comparison.supported
    lesser = min(supported.sum(), (~supported).sum())
    findings.add("supported", "real", supported.mean(), item=name, people=lesser)
    size = round(comparison.effective_size)
    findings.add("effective_size", "real", size, item=name, people=size)


def _record_balance(
    findings: Findings, name: str, comparison: Comparison, lines: Characteristics
) -> float:
    """Returns the imbalance that weighting leaves."""
    given, others = comparison.given, np.flatnonzero(lines.columns != name)
    before = standardised_differences(lines.values[given], lines.values[~given])
    after = comparison.differences(lines.values)
    people = people_revealed(lines, given)
    shown = others[np.argsort(-np.fmax(abs(before), abs(after))[others])[:LINES_SHOWN]]
    for model, values in (("as observed", before), ("weighted", after)):
        item = lines.labels[shown]
        findings.add("balance", model, values[shown], subset=name, item=item, people=people[shown])
    return comparison.imbalance(lines.values[:, others])


def _arm_people(given: Array, y: Array) -> int:
    """The smallest count that a comparison of the two arms reveals."""
    cells = np.bincount(2 * given + y if y.dtype.kind == "i" else given)
    return int(cells[cells > 0].min())


def share_kept(kept: int, everyone: int) -> float:
    """Rounded, or it would give away a small exclusion, but never up to its check's threshold."""
    share, digits = kept / everyone, 1 if everyone < 2000 else 2
    most = checks.COMPLETE.care - 0.1**digits if share < checks.COMPLETE.care else 1
    return round(min(share, most), digits)


def evaluate(
    settings: Treatments, prepared: Prepared, trained: Trained, samples: Tables, run: Run
) -> Findings:
    cases, history = Cases.of(prepared.training), trained.history
    y, binary, repeats = cases.observed, cases.outcome.binary, read_repeats(history["held_out"])
    findings = Findings({"outcome": "binary" if binary else "continuous"})
    findings.facts["unrecorded"] = ", ".join(prepared.context["unrecorded"]["name"])
    record_predictions(findings, y, repeats, ["no event", "event"] if binary else [])
    if run.compare and run.effort != "full":
        findings.facts["paper shortened"] = "yes"
    record_weights(findings, unpack(trained.model.tensors, "outcome"))

    flags = prepared.training["treatments"]
    columns = [*cases.encoding.columns, *map(Categorical.fit, flags)]
    lines = characteristics(
        columns, pl.concat([prepared.training["features"], flags], how="horizontal")
    )
    # A binary outcome's median is 1 when most have the event.
    higher = y > np.median(y) if np.median(y) < y.max() else y == y.max()
    record_table_one(findings, lines, higher)
    record_categories(findings, cases.encoding.columns, prepared.training["features"])

    predicted = {model: values[:, -1] for model, values in repeats[0].models.items()}
    switched = {column.name: column.to_numpy() for column in history["switched"]}
    propensities = history["propensities"]["propensity"].to_numpy()
    reasons = dict.fromkeys(settings.treatments, "It is missing too often (max_missing).")
    imbalances, allowances, gaps = [], [], []
    for index, name in enumerate(cases.treatments):
        given = flags[name].to_numpy()
        comparison, people = Comparison(given, propensities[:, index]), _arm_people(given, y)
        lesser = min(given.sum(), (~given).sum())
        findings.add("treated", "real", given.mean(), item=name, people=lesser)
        for model, other in switched.items() if lesser else ():
            eff = effects.reliance(given, y, predicted[model], other[:, index])
            add_score(findings, "eff", model, eff, item=name, people=lesser)
        if not np.isnan(comparison.propensity).all():
            _record_overlap(findings, name, comparison)
            add_score(
                findings,
                "crude_difference",
                "real",
                effects.crude_difference(given, y),
                item=name,
                people=people,
            )
        reasons[name] = comparison.lack_of_overlap()
        if reasons[name]:
            continue
        imbalances.append(_record_balance(findings, name, comparison, lines))
        if imbalances[-1] > checks.MOST_IMBALANCE:
            reasons[name] = "Weighting does not make treated and untreated patients alike."
            continue
        allowances.append(comparison.allowance)
        for model, other in switched.items():
            effect = comparison.doubly_robust(y, predicted[model], other[:, index])
            add_score(findings, "effect", model, effect, item=name)
            each = effects.contrast(given, predicted[model], other[:, index])[comparison.supported]
            findings.add("mean_difference", model, each.mean(), item=name)
            if model == "default":
                gaps.append(abs(each.mean() - effect.value) / max(effect.error, 1e-12))
                thirds = [part.mean() for part in np.array_split(np.sort(each), 3)]
                findings.add(
                    "difference_by_third",
                    model,
                    thirds,
                    subset=["lowest", "middle", "highest"],
                    item=name,
                )

    findings.facts |= {f"withheld {name}": reason for name, reason in reasons.items() if reason}
    findings.check(checks.OVERLAP, sum(map(bool, reasons.values())))
    if imbalances:
        findings.check(checks.BALANCE, max(imbalances))
    if gaps:
        findings.check(checks.BALANCE_PRECISION, max(allowances))
        findings.check(checks.AGREEMENT, max(gaps))
    findings.check(checks.COMPLETE, share_kept(len(y), prepared.context["everyone"].item()))
    return findings
