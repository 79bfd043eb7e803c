"""Beside SDV and MOSTLY AI: python benchmarks/peers.py PEERS_PYTHON [labs|trials|journeys].

Every tool has its default settings, the same rows and column types, and one core. Times leave out
imports. Ours include all that a study trains: the search, the folds and the bootstrap refits.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import journeys
import labs
import numpy as np
import polars as pl
import torch
import trials
from common import show
from scipy.stats import ks_2samp

from omoptwin.cdm.long_table import series_from_table
from omoptwin.config.base import Run
from omoptwin.metrics.associations import concordance, spearman
from omoptwin.metrics.copies import find_copies, halved_copies
from omoptwin.metrics.detection import detection_auc
from omoptwin.metrics.fidelity import frechet
from omoptwin.nn.columns import Categorical, as_numbers, design_matrix
from omoptwin.report.audit import TESTS
from omoptwin.studies.journeys import summaries
from omoptwin.studies.journeys.coding import Coding
from omoptwin.studies.journeys.twin import JourneysTwin
from omoptwin.studies.labs.conditions import Conditions, matrix
from omoptwin.studies.labs.realism import shape_features
from omoptwin.studies.labs.samples import real_samples
from omoptwin.studies.labs.train import train as train_labs
from omoptwin.studies.labs.twin import LabsTwin
from omoptwin.studies.trials.realism import all_columns
from omoptwin.studies.trials.twin import TrialsTwin

RUN = Run(device="cpu")
FLAT = ["MOSTLY AI", "GaussianCopula", "TVAE", "CTGAN", "CopulaGAN"]
DRAWS = 5
"""Of the classifier's rows, over which its AUC is averaged."""


class Task(NamedTuple):
    title: str
    real: pl.DataFrame
    categorical: list[str]
    static: list[str]
    n: int
    train: Callable
    """Gives our twin."""
    rows: Callable
    """From our simulated rows to rows like `real`."""
    score: Callable


def auc(real, fake):
    return float(np.mean([detection_auc(real, fake, seed).value for seed in range(DRAWS)]))


def copied(copies):
    tests = zip(TESTS, copies[:4], strict=False)
    return ", ".join(t.check for t, g in tests if g.found > g.limit + t.slack).lower() or "none"


def labs_task():
    series = series_from_table(labs.long_table("Glucose"), labs.TABLE, "Glucose")
    prepared = labs.prepare(labs.TABLE, series, RUN)
    seen, test = real_samples(prepared, Conditions.of(labs.TABLE, prepared.training))

    def train(run):
        trained = train_labs(labs.TABLE, labs.searched(labs.TABLE, prepared.training, run), run)
        return LabsTwin(trained.model, trained.private)

    def score(rows):
        fake, floor = rows.drop_nulls().to_numpy(), frechet(test.values, seen.values).total
        return {
            "AUC, held out": auc(shape_features(test.values), shape_features(fake)),
            "Fréchet ratio": frechet(test.values, fake).total / floor,
            "Copies found": copied(find_copies(seen.values, test.values, fake, 1)),
        }

    title, real = f"{len(seen):,} glucose series; 20,000 drawn", pl.DataFrame(seen.values)
    return Task(title, real, [], [], 20_000, train, lambda s: pl.DataFrame(matrix(s)), score)


def trials_task():
    settings, prepared, design, frame, covariates = trials.study(*trials.trial("actg175"))
    columns, n = all_columns(design, covariates, frame), frame.height
    real, truth = (
        as_numbers(columns, frame),
        trials.standardised_reference(design, covariates, frame),
    )

    def train(run):
        return TrialsTwin(trials.train(settings, prepared.training, run).model, {})

    def score(rows):
        rows = rows.drop_nulls([design.arm, design.time, design.outcome])
        fake, matrices = (
            as_numbers(columns, rows),
            (design_matrix(columns, r) for r in (frame, rows)),
        )
        return {
            "AUC": auc(real, fake),
            f"Log hazard ratio (trial: {truth[0]:.3f})": trials.crude(*design.read(rows)),
            "Spearman concordance": concordance(spearman(real), spearman(fake)),
            "Copies found": copied(halved_copies(*matrices, 1)),
        }

    categorical = [column.name for column in columns if isinstance(column, Categorical)]
    title = f"ACTG 175, {n:,} patients; ten cohorts drawn"
    return Task(title, frame, categorical, [], 10 * n, train, lambda s: s.drop("replicate"), score)


def journeys_task():
    settings, prepared = journeys.prepared("pbcseq", RUN)
    visits = prepared.training["visits"]
    coding, static = Coding.fit(settings, visits), [*settings.static, "status"]

    def gaps(rows):
        """The peers get the time since the last visit, which keeps their visits in order."""
        return rows.select(visits.columns).with_columns(
            pl.col("day").diff().over("id").fill_null(0)
        )

    def train(run):
        return JourneysTwin(journeys.train(settings, prepared.training, run).model, {})

    def score(rows):
        later = pl.int_range(pl.len()) > 0
        day = (pl.col("day").fill_null(1).clip(1) * later).cum_sum().over("id")
        rows = rows.sort("id", maintain_order=True).with_columns(day=day)
        real, fake = coding.numbers(visits), coding.numbers(rows)
        outlines = (summaries.outline(coding.scores(cohort)) for cohort in (real, fake))
        return {
            "AUC": auc(summaries.profile(real), summaries.profile(fake)),
            f"Lag-1 of log bilirubin (real: {journeys.bilirubin_lag(visits)})": (
                journeys.bilirubin_lag(rows)
            ),
            "KS of lengths": float(ks_2samp(real.lengths, fake.lengths).statistic),
            "Copies found": copied(halved_copies(*outlines, 1)),
        }

    columns = [*coding.given, *coding.measures]
    categorical = [c.name for c in columns if isinstance(c, Categorical)] + ["status"]
    title = f"pbcseq, {visits['id'].n_unique()} patients; 3,000 drawn"
    return Task(title, gaps(visits), categorical, static, 3000, train, gaps, score)


def ours(task, run):
    start = time.perf_counter()
    twin = task.train(run)
    fitted = time.perf_counter()
    rows = twin.simulate(n=task.n)
    return [fitted - start, time.perf_counter() - fitted], task.rows(rows)


def as_type(texts, kind):
    numbers = texts.cast(pl.String).str.to_lowercase().replace({"true": "1", "false": "0"})
    return texts if kind == pl.String else numbers.cast(pl.Float64, strict=False).cast(kind)


def theirs(task, python, name):
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # As text, so that no tool takes a category with gaps for a number.
        task.real.with_columns(pl.col(task.categorical).cast(pl.String)).write_parquet(
            folder / "real.parquet"
        )
        described = {"categorical": task.categorical, "static": task.static, "n": task.n}
        (folder / "task.json").write_text(json.dumps(described))
        command = [python, Path(__file__).with_name("peer.py").resolve(), name, folder]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{name} failed:\n{done.stderr[-3000:]}")
        rows = pl.read_parquet(folder / "synthetic.parquet")
        if task.static:
            rows = rows.with_columns(pl.col("id").rank("dense"))
        typed = [as_type(rows[column], kind) for column, kind in task.real.schema.items()]
        return json.loads((folder / "seconds.json").read_text()), pl.DataFrame(typed)


def compare(task, python):
    seconds, rows = ours(task, RUN)
    scores = task.score(rows)

    def line(name, own, found):
        times = f"{own[0]:.1f}", f"{own[1]:.2f}", f"{sum(own) / sum(seconds):.2f}"
        return name, *times, *found.values()

    def lines():
        yield line("omoptwin", seconds, scores)
        own, rows = ours(task, Run(device="cpu", effort="quick"))
        yield line("omoptwin, `quick`", own, task.score(rows))
        for name in ["MOSTLY AI", "PAR"] if task.static else FLAT:
            own, rows = theirs(task, python, name)
            yield line(name, own, task.score(rows))

    show(task.title, ["Tool", "Fit, s", "Draw, s", "Time over ours", *scores], lines())


if __name__ == "__main__":
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    tasks = {"labs": labs_task, "trials": trials_task, "journeys": journeys_task}
    for part in sys.argv[2:] or tasks:
        compare(tasks[part](), Path(sys.argv[1]).absolute())
