"""The patient-level page: the top of the watch list, and each of those patients' fan of twins."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from omoptwin.config.base import Run
from omoptwin.config.journeys import Journeys
from omoptwin.nn.columns import Continuous
from omoptwin.nn.training import generator
from omoptwin.report.charts import number, plain
from omoptwin.report.page import Page, Section, Table, Widget
from omoptwin.studies.journeys.forecast import risks
from omoptwin.studies.journeys.models import Fitted
from omoptwin.studies.journeys.simulation import after_visits, twins
from omoptwin.studies.journeys.watchlist import TWINS, groups, watch_list
from omoptwin.studies.steps import Prepared, Trained

SHOWN = 20
PATHS = 12
FEWEST_TWINS = 20
"""A band is drawn while this many twins attend and are measured."""

FAN = Path(__file__).with_name("fan.js")


def _at_highest_risk(fitted: Fitted, visits: pl.DataFrame) -> list[str]:
    """Among those still in the study or, where no ending says so, those who did not drop out."""
    coding, rng = fitted.coding, generator(0)
    scores, dropout = coding.scores(coding.numbers(visits)), np.array(coding.dropout)
    active = np.array(coding.ongoing if any(coding.ongoing) else ~dropout)[scores.endings]
    candidates = np.flatnonzero(active | ~active.any())
    chances = []
    for group in groups(scores.lengths[candidates]):
        own = scores.take(candidates[group])
        chances.append(risks(fitted, after_visits(fitted, own, own.last, rng), finish=True))
    risk = np.vstack(chances)[:, 1:] @ (dropout if dropout.any() else ~dropout)
    rows = scores.first[candidates[np.argsort(-risk, stable=True)[:SHOWN]]]
    return visits[coding.id].gather(rows).cast(pl.String).to_list()


def _json(rows: pl.DataFrame) -> dict[str, list[Any]]:
    """Dates as text, and text as Plotly has to be given it."""
    rows = rows.with_columns(pl.selectors.temporal().cast(pl.String))
    return {c.name: [plain(v) if isinstance(v, str) else v for v in c] for c in rows}


def _fan(fitted: Fitted, journeys: pl.DataFrame) -> dict[str, Any]:
    """One patient's twins, summarised by the visit's number. Each summary starts at their last."""
    coding, simulated = fitted.coding, pl.col("simulated")
    onward = simulated | simulated.shift(-1, fill_value=True).over("replicate")
    visit, time = pl.int_range(pl.len()).over("replicate"), pl.col(coding.time)
    middle = pl.col("time").sort().get(pl.len() // 2)
    attending = (
        journeys.select(time=time, visit=visit, onward=onward)
        .filter("onward")
        .group_by("visit")
        .agg(middle, share=pl.len() / TWINS)
        .sort("visit")
        # The few who attend longest have short gaps, so their median time can step back.
        .filter(pl.col("share") * TWINS >= FEWEST_TWINS, pl.col("time") >= pl.col("time").cum_max())
    )
    measures = []
    for column in coding.measures:
        numeric, value = isinstance(column, Continuous), pl.col("value")
        values = pl.col(column.name) if numeric else pl.col(column.name).cast(pl.String)
        rows = journeys.select(
            "replicate", "simulated", time=time, value=values, visit=visit, onward=onward
        )
        ahead = rows.filter("onward").drop_nulls("value")
        bands = {str(level): value.quantile(level) for level in (0.05, 0.25, 0.5, 0.75, 0.95)}
        summary = bands if numeric else {"0.5": value.mode().min()}
        fan = (
            ahead.group_by("visit")
            .agg(count=pl.len(), **summary)
            .filter(pl.col("count") >= FEWEST_TWINS)
        )
        paths = ahead.filter(pl.col("replicate") <= PATHS).partition_by("replicate")
        measures.append(
            {
                "seen": _json(rows.filter(~simulated, replicate=1).select("time", "value")),
                "paths": [_json(path.select("time", "value")) for path in paths],
                "fan": _json(fan.join(attending, on="visit").sort("visit")),
            }
        )
    return {"id": str(journeys[coding.id][0]), "attending": _json(attending), "measures": measures}


def _table(watch: pl.DataFrame, settings: Journeys) -> Table:
    risks = {"end_risk": "Risk of ending"}
    if settings.dropout:
        within = f"Within {settings.horizon} visits"
        risks = {"dropout_risk": "Risk before the next visit", "dropout_risk_horizon": within}
    words = {}
    if settings.dropout:
        words = {"likely_reason": "Likely reason"} if len(settings.dropout.values) > 1 else {}
        words |= {"ending": "Recorded ending"}
    header = ["Patient", "Visits", *risks.values(), *words.values()]
    rows = [
        [
            str(row[watch.columns[0]]),
            str(row["visits"]),
            *(number(row[name], percent=True) for name in risks),
            *(str(row[name]) if row[name] is not None else "" for name in words),
            f"{row['last_visit']} ({row['last_visit_low']} to {row['last_visit_high']})",
            "n/a"
            if row["deviation"] is None
            else f"{row['deviation']:.1f} SD, {row['deviating_measure']}",
        ]
        for row in watch.iter_rows(named=True)
    ]
    return Table([*header, "Last visit (90% interval)", "Most unexpected value"], rows)


def patients(settings: Journeys, prepared: Prepared, trained: Trained, run: Run) -> Page:
    fitted, visits = Fitted.load(trained.model), prepared.training["visits"]
    chosen = settings.show or _at_highest_risk(fitted, visits)
    visits = visits.filter(pl.col(settings.id).cast(pl.String).is_in(chosen))
    by = "dropout_risk" if settings.dropout else "end_risk"
    watch = watch_list(fitted, visits).sort(by, descending=True, maintain_order=True)
    if settings.dropout:
        recorded = visits.group_by(settings.id).agg(ending=pl.last(settings.dropout.column))
        watch = watch.join(recorded, on=settings.id, maintain_order="left")
    journeys = pl.concat(twins(fitted, visits, TWINS, generator(run.seed), finish=True))
    by_patient = journeys.partition_by(settings.id, as_dict=True)
    data = {
        "time": plain(settings.time),
        "measures": [
            {
                "name": column.name,
                "label": plain(column.name),
                "numeric": isinstance(column, Continuous),
                "levels": [plain(level) for level in getattr(column, "levels", [])],
            }
            for column in fitted.coding.measures
        ],
        "patients": [_fan(fitted, by_patient[(own,)]) for own in watch[settings.id]],
    }
    if settings.show:
        who = "The patients named under 'show'"
    elif any(fitted.coding.ongoing):
        who = "The patients at the highest risk among those still in the study"
    else:
        who = (
            "No ending is named as 'ongoing', so these are the patients at the highest risk "
            "among all who did not drop out"
        )
    return Page(
        "Who is at risk, and how may their visits go on?",
        f"{who}, as of their latest visit. For the whole watch list, run omoptwin predict.",
        [
            Section(
                "Watch list",
                "The last visit is the forecast number of visits in all, whatever ends them. The "
                "most unexpected value is the one at the latest visit that lies furthest from what "
                "the twins expected; beyond 3 SD it deserves a look.",
                [_table(watch, settings)],
            ),
            Section(
                "Fan of twins",
                f"{TWINS} simulated continuations. The bands describe the twins who still attend, "
                "and the lower panel shows how many do. A band that improves may only mean that "
                "the sickest twins have left.",
                [Widget(FAN.read_text("utf-8"), data)],
            ),
        ],
        [
            "The model was trained on these patients too. The study's report says how well it does "
            "on others: read its verdict first.",
            "A risk is a forecast. It does not say what would keep the patient in the study.",
        ],
    )
