"""Whether the watch list's forecasts come true, from every visit of patients unseen in training."""

import numpy as np
import polars as pl

from omoptwin.arrays import Array
from omoptwin.metrics.prediction import Score, binary_auc, calibration_curve, calibration_slope
from omoptwin.nn.columns import Categorical
from omoptwin.studies.journeys import baselines, checks, summaries
from omoptwin.studies.journeys.distributions import MOST_VISITS, ending_names
from omoptwin.studies.journeys.scoring import Scoring, people, ratio

EVENTS_PER_GROUP = 20
BASELINE_POINTS = {"boosting": "mape_mean", "tuned boosting": "mape_optimal"}
"""Each baseline is set beside the twins' point that aims at the same thing."""


def _watched(scoring: Scoring) -> Array:
    """The endings whose risk is judged: drop-outs or, where none is named, all."""
    dropout = np.array(scoring.coding.dropout)
    return dropout if dropout.any() else ~dropout


def _sorted(scoring: Scoring, kind: str) -> dict[str, pl.DataFrame]:
    return {model: table.sort("row") for model, table in scoring.tables(kind).items()}


def _outcomes(scoring: Scoring) -> tuple[Array, Array]:
    """For each visit: whether a watched ending followed, and whether that is known."""
    real = scoring.real
    ending, last = real.endings[real.patient], real.number == real.lengths[real.patient]
    # Whether a patient who is still in the study will come again is not known yet.
    return last & _watched(scoring)[ending], ~(last & np.array(scoring.coding.ongoing)[ending])


def _events(scoring: Scoring, happened: Array) -> tuple[int, int]:
    """Their number, and the fewer of the patients with and without one, which that gives away."""
    marked = happened[scoring.real.last]
    return int(marked.sum()), people(np.arange(len(marked)), marked)


def risk(scoring: Scoring) -> None:
    real, findings, watched = scoring.real, scoring.findings, _watched(scoring)
    happened, known = _outcomes(scoring)
    rows = np.flatnonzero(known)
    event, patient = happened[rows], real.patient[rows]
    count, fewest = _events(scoring, happened)
    everyone, places = scoring.everyone()
    outcomes = _outcomes(everyone)
    learnt, behind = _events(everyone, outcomes[0])
    findings.add("events", "real", learnt, people=behind)
    findings.check(checks.EVENTS, learnt, people=behind)

    by_ending = {m: t["endings"].to_numpy()[rows] for m, t in _sorted(scoring, "risks").items()}
    risks = {model: chances @ watched for model, chances in by_ending.items()}
    risks["logistic"] = baselines.logistic_hazard(everyone, *outcomes, places[rows])
    risks["constant"] = np.full(len(rows), event.mean())
    losses = {model: (event - chances) ** 2 for model, chances in risks.items()}
    for model, chances in risks.items():
        if model == "constant":
            # It gives the number of visits scored, and so of the patients still in the study.
            behind = min(fewest, int((~known).sum()) or fewest)
            scoring.add("brier", model, ratio(patient, losses[model]), people=behind)
            continue
        scoring.add("brier", model, ratio(patient, losses[model]), people=fewest)
        scoring.add("risk_auc", model, binary_auc(event, chances), people=count)
        scoring.add("observed_expected", model, ratio(patient, event, chances), people=count)
        scoring.add("calibration_slope", model, calibration_slope(event, chances), people=count)
        curve = calibration_curve(event, chances, int(np.clip(count // EVENTS_PER_GROUP, 2, 10)))
        interval = {
            "low": curve.low,
            "high": curve.high,
            "people": np.minimum(curve.people, fewest),
        }
        findings.add(
            "calibration", model, curve.observed, x=curve.predicted, partition="risks", **interval
        )
    relative = ratio(patient, losses["default"], losses["logistic"])
    scoring.add("brier_ratio", "default", relative, people=count)
    findings.check(checks.BRIER, relative.value, people=count)
    findings.check(checks.CALIBRATION, abs(count / risks["default"].sum() - 1), people=count)
    _discrimination(scoring, event, risks["default"], risks["logistic"])

    for code in np.flatnonzero(watched) if scoring.coding.ending.name and watched.sum() > 1 else ():
        own, name = event & (real.endings[patient] == code), ending_names(scoring)[code]
        where = {
            "subset": scoring.coding.ending.name,
            "item": name,
            "people": int(own.sum()),
            "partition": "reasons",
        }
        chances = by_ending["default"][:, code]
        scoring.add("reason_observed_expected", "default", ratio(patient, own, chances), **where)
        scoring.add("reason_auc", "default", binary_auc(own, chances), **where)


def _discrimination(scoring: Scoring, event: Array, risks: Array, logistic: Array) -> None:
    """Where nothing foretells an ending, neither the order of risks nor their slope has meaning."""
    possible, count = binary_auc(event, logistic), int(event.sum())
    if not possible.low > checks.CLEAR_AUC:
        return
    kept = (binary_auc(event, risks).value - 0.5) / (possible.value - 0.5)
    scoring.findings.check(checks.RANKING, kept, people=count)
    slope = calibration_slope(event, risks)
    # A slope of zero or less misses by any factor; the page shows 100.
    missed = np.max([slope.low, 1 / np.maximum(slope.high, 0.01), 1])
    scoring.findings.check(checks.SPREAD, missed, people=count)


def last_visit(scoring: Scoring) -> None:
    real, tables = scoring.real, _sorted(scoring, "forecasts")
    rows = tables["default"]["row"].to_numpy()
    patient, known = real.patient[rows], real.number[rows]
    total = real.lengths[patient]
    drops = np.array(scoring.coding.dropout)[real.endings[patient]] & (
        total - known < scoring.fitted.horizon
    )
    for model, table in tables.items():
        for point in ("optimal", "mean"):
            errors = np.abs(table[point].to_numpy() - total) / total
            scoring.add(f"mape_{point}", model, ratio(patient, errors))
        inside = (table["low"].to_numpy() <= total) & (total <= table["high"].to_numpy())
        scoring.add("last_visit_coverage", model, ratio(patient, inside))
        if drops.any():
            chances, count = table["horizon"].to_numpy(), people(patient[drops])
            scoring.add(
                "horizon_observed_expected", model, ratio(patient, drops, chances), people=count
            )
            scoring.findings.add(
                "horizon_auc", model, binary_auc(drops, chances).value, people=count
            )

    points = {model: table["last_visit"].to_numpy() for model, table in tables.items()}
    sizes = np.bincount(known)[: MOST_VISITS + 1]
    visits = np.flatnonzero(sizes)
    for model, forecast in (points | baselines.last_visits(scoring, rows)).items():
        errors = np.abs(forecast - total) / total
        scoring.add(BASELINE_POINTS.get(model, "mape"), model, ratio(patient, errors))
        curve = np.bincount(known, errors)[visits] / sizes[visits]
        scoring.findings.add("mape_by_known", model, curve, x=visits, people=sizes[visits])


def next_visit(scoring: Scoring) -> None:
    """Errors are absolute for a continuous measure, and a wrong category counts 1."""
    real, before = scoring.real, summaries.carried(scoring.real)
    for model, table in _sorted(scoring, "forecasts").items():
        rows = table["row"].to_numpy()
        came_back = real.number[rows] < real.lengths[real.patient[rows]]
        table, rows = table.filter(came_back), rows[came_back]
        patient = real.patient[rows]
        # Summed over the measures: two scaled errors, values, values inside, the same with ties.
        totals = np.zeros((5, len(rows)))
        for j, column in enumerate(scoring.coding.measures, 1):
            actual, own = real.visits[rows + 1, j], table[str(j)].struct.unnest()
            forecasts = np.stack([own["forecast"].to_numpy(), before[rows, j]])
            scored = ~np.isnan(actual + forecasts.sum(0))
            if not scored.any():
                continue
            errors = np.abs(
                np.vstack([forecasts, np.full(len(rows), np.nanmedian(actual))]) - actual
            )
            errors = (
                errors > 0 if isinstance(column, Categorical) else np.nan_to_num(errors)
            ) * scored
            where = {"item": column.name, "people": people(patient[scored])}
            scoring.add("next_error_ratio", model, ratio(patient, errors[0], errors[1]), **where)
            totals[:2] += errors[:2] / (errors[2].sum() / scored.sum() or 1)
            if not isinstance(column, Categorical):
                banded = ~np.isnan(actual + forecasts[0])
                inside = (own["low"].to_numpy() <= actual) & (actual <= own["high"].to_numpy())
                totals[2:] += np.stack([banded, inside, own["inside"].to_numpy() * banded])
                scoring.add("coverage", model, ratio(patient, inside, banded), **where)
        overall: dict[str, Score] = {
            "next_error_overall": ratio(patient, totals[0], totals[1]),
            "coverage_overall": ratio(patient, totals[3], totals[2]),
            "coverage_ties_shared": ratio(patient, totals[4], totals[2]),
        }
        for metric, score in overall.items():
            scoring.add(metric, model, score)
        if model == "default":
            scoring.findings.check(checks.NEXT_VISIT, overall["next_error_overall"].value)
            if totals[2].any():
                scoring.findings.check(
                    checks.COVERAGE, abs(overall["coverage_ties_shared"].value - 0.9)
                )
