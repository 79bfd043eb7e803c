"""Trial twins against their targets: `python benchmarks/trials.py [PART] [MODEL]`.

PART is `real`, `simulated`, `off-grid` or `speed`, of which only the last measures time.
MODEL is `default`, `likelihood` (default without its adversarial loss) or `paper`. The public
trials are read from the folder that OMOPTWIN_DATA names.
"""

import sys
import time
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import polars as pl
import torch
from common import public
from lifelines import CoxPHFitter

from omoptwin.attrition import combine
from omoptwin.config.base import Run
from omoptwin.config.trials import Trials
from omoptwin.metrics.associations import concordance, spearman
from omoptwin.metrics.detection import detection_auc
from omoptwin.metrics.survival import cox
from omoptwin.nn.columns import as_numbers, design_matrix, fit_columns
from omoptwin.nn.training import generator
from omoptwin.report.audit import record_audit
from omoptwin.report.findings import Findings
from omoptwin.sources.table import read_table
from omoptwin.studies.steps import Dataset
from omoptwin.studies.trials.cohorts import cohorts
from omoptwin.studies.trials.default import fit_default
from omoptwin.studies.trials.design import Design
from omoptwin.studies.trials.effects import cox_limits
from omoptwin.studies.trials.estimand import Estimand, interval
from omoptwin.studies.trials.evaluate import evaluate
from omoptwin.studies.trials.paper import PaperSimulator, fit_paper
from omoptwin.studies.trials.prepare import prepare
from omoptwin.studies.trials.realism import all_columns, audit_twins, censoring_gap
from omoptwin.studies.trials.recipes import DEFAULT, PAPER
from omoptwin.studies.trials.sample import sample, standardise
from omoptwin.studies.trials.simulator import Simulator
from omoptwin.studies.trials.train import train

MODELS = {
    "default": DEFAULT["standard"],
    "likelihood": replace(DEFAULT["standard"], adversarial=0),
    "paper": PAPER["standard"],
}
PUBLIC = {
    "actg175": (
        "actg175/actg175.csv",
        "treat 0 days cens 1",
        "age wtkg hemo homo drugs karnof oprior z30 preanti race gender str2 strat symptom "
        "cd40 cd80",
    ),
    "gbsg": (
        "gbsg_rotterdam/gbsg.csv",
        "hormon 0 rfstime status 1",
        "age meno size grade nodes pgr er",
    ),
    "pbc": (
        "pbc/pbc.csv",
        "trt 2 time status 2",
        "age sex edema bili albumin platelet protime stage",
    ),
    "ist": (
        "ist/ist.csv.gz",
        "RXASP N TD DIED 1",
        "AGE SEX RSBP RDELAY RCONSC RSLEEP RATRIAL RCT RVISINF RHEP24 RASP3 STYPE",
    ),
}
SPEED = "age wtkg karnof preanti race gender symptom cd40 cd80"
MODIFIERS = {
    "linear": lambda x: 0.35 * x,
    "threshold": lambda x: 0.7 * (x > 0.5),
    "none": lambda x: 0 * x,
    # At the 75th percentile, midway between two of the model's steps: its worst case.
    "off-grid threshold": lambda x: 0.7 * (x > 0.674),
}
RUNS = {"default": 20, "likelihood": 5, "paper": 1}
"""Seeds for each modifier and size, and at most three for each real trial."""
COVARIATES = ["x0", "x1", "x2", "x3", "x4", "x5"]


def study(settings, trial, target=None):
    settings = Trials(kind="trials", data="trial", **settings)
    frames = {"data": trial} | ({} if target is None else {"target": target})
    inputs = {name: Dataset(frame, combine([]), name) for name, frame in frames.items()}
    prepared = prepare(settings, inputs, Run())
    design, frame = Design.of(prepared.training), prepared.training["patients"]
    return settings, prepared, design, frame, fit_columns(frame.select(design.covariates), {})


def trial(name):
    path, roles, covariates = PUBLIC[name]
    settings = dict(
        zip(["arm", "control", "time", "event", "event_values"], roles.split(), strict=True)
    )
    return settings | {"covariates": covariates.split()}, read_table(public(f"trials/{path}"))


def crude(arm, value, event):
    """The unadjusted log hazard ratio. lifelines would take minutes on a million twins."""
    return cox(arm[:, None] * 1.0, value, event, np.ones((1, len(arm))), np.zeros(1))[0].item()


def standardised_reference(design, columns, frame):
    """lifelines' Cox model on the arm and all covariates, averaged over the trial; and the SE."""
    seen = design.read(frame)
    x = design_matrix(columns, frame)
    table = pl.DataFrame(x[:, x.std(0) > 0]).with_columns(arm=seen.arm, t=seen.value, e=seen.event)
    table, estimand = table.to_pandas(), Estimand(design, seen, None)
    ridge = np.r_[np.full(table.shape[1] - 3, 0.1 / len(table)), 0]
    fit = CoxPHFitter(penalizer=ridge).fit(table, "t", "e")
    curves = [
        fit.predict_survival_function(table.assign(arm=a), estimand.grid).mean(axis=1)
        for a in (0, 1)
    ]
    summary = np.array([curves])
    summary[..., 0] = 1
    error = CoxPHFitter().fit(table[["arm", "t", "e"]], "t", "e").standard_errors_.item()
    return estimand.effects(summary)["hazard_ratio"].item(), error


def header(*names):
    print(f"| {' | '.join(names)} |\n{'|---' * len(names)}|")


def concordances(real, samples, arm):
    """Over all columns, and without the arm, whose chance imbalance no twin is meant to have."""
    pairs = [(spearman(real), spearman(rows)) for rows in samples]
    whole = [concordance(*pair) for pair in pairs]
    rest = [concordance(*(np.delete(np.delete(r, arm, 0), arm, 1) for r in pair)) for pair in pairs]
    return np.array([np.mean(whole), np.mean(rest)])


def real(models):
    header(
        "trial",
        "model",
        "seed",
        "log HR of twins",
        "trial's",
        "allowed gap",
        "AUC (0.43 to 0.57)",
        "privacy checks failed",
        "concordance less a bootstrap's (within 0.03)",
        "the same without the arm",
        "censoring gap (below 1.95)",
    )
    for name in PUBLIC:
        _, _, design, frame, columns = study(*trial(name))
        reference, error = standardised_reference(design, columns, frame)
        everything, n = all_columns(design, columns, frame), frame.height
        rows, rng = as_numbers(everything, frame), np.random.default_rng(0)
        compared = 50 if n < 5000 else 10
        resampled = concordances(rows, [rng.choice(rows, n) for _ in range(compared)], len(columns))
        for model, seed in product(models, (1, 2, 3)):
            if seed > RUNS[model]:
                continue
            source, fold, others = trained(model, design, columns, frame, seed, refits=0)
            count = 10 if model == "paper" else 100
            twins = pl.concat(cohorts(source, n, count, np.random.default_rng(seed)))
            each = [as_numbers(everything, t) for t in twins.head(compared * n).iter_slices(n)]
            auc = np.mean(
                [detection_auc(rows, t, seed).value for t in each[: 3 if n < 1000 else 1]]
            )
            whole, rest = concordances(rows, each, len(columns)) - resampled
            findings = Findings()
            crossed = [pl.concat(cohorts(other, min(n, 10_000), 1, rng)) for other in others]
            record_audit(findings, *audit_twins(everything, frame, twins, fold, crossed, seed))
            audit = ", ".join(findings.tables()["checks"].filter(outcome="fail")["check"]) or "none"
            gap = censoring_gap(design.read(frame), design.read(twins.head(10 * n)))
            print(
                f"| {name} | {model} | {seed} | {crude(*design.read(twins)):.3f} | {reference:.3f} "
                f"| {max(0.05, error / 2):.3f} | {auc:.3f} | {audit} | {whole:+.3f} "
                f"| {rest:+.3f} | {gap:.2f} |",
                flush=True,
            )


def trained(model, design, columns, frame, seed, **changes):
    """The model, each patient's fold, and the folds' models. `paper` has no folds."""
    if model == "paper":
        fitted = fit_paper(design, columns, frame, [], MODELS[model], generator(seed))
        return PaperSimulator(fitted), None, []
    fitted = fit_default(design, columns, frame, replace(MODELS[model], **changes), generator(seed))
    return Simulator(fitted.model), fitted.fold.to_numpy(), list(map(Simulator, fitted.folds))


def patients(n, shift, rng):
    """Four correlated numbers, one of them skewed, and two flags. The target is shifted in four."""
    z = rng.multivariate_normal(
        shift * np.array([1, -0.6, 0.4, 0, 0.5, 0]), 0.8 * np.eye(6) + 0.2, n
    )
    return np.c_[z[:, :3], np.exp(z[:, 3] / 2), z[:, 4:] > 0.3].round(3)


def follow(x, modifier, rng):
    arm = rng.integers(0, 2, len(x))
    risk = x @ [0.4, 0.3, -0.2, 0.3, 0.4, 0] + arm * (modifier(x[:, 0]) - 0.45)
    event = 9 * (rng.exponential(size=len(x)) / np.exp(risk)) ** (1 / 1.2)
    leaves = rng.uniform(2, 9, len(x)).clip(max=5)
    return arm, np.minimum(event, leaves).round(4), event <= leaves


def oracle(x, seen, target, modifier, estimand, rng):
    """A Cox model with the true terms, averaged over the target, with its bootstrap."""

    def terms(x, arm):
        return np.c_[x[:, :5], arm, arm * modifier(x[:, 0])][:, : 6 + modifier(np.ones(1)).any()]

    weights = np.r_[np.ones((1, len(x))), rng.exponential(size=(100, len(x)))]
    fits = cox(terms(x, seen[0]), *seen[1:], weights, estimand.grid)
    arms = [terms(target, np.full(len(target), arm)) for arm in (0, 1)]
    shares = np.r_[np.ones((1, len(target))), rng.exponential(size=(100, len(target)))]
    summary = [
        [share @ np.exp(-np.outer(np.exp(own @ beta), base)) / share.sum() for own in arms]
        for beta, base, share in zip(*fits, shares, strict=True)
    ]
    draws = estimand.effects(np.array(summary))["hazard_ratio"][:, 0]
    return draws[0], 2 * 1.96 * draws[1:].std(ddof=1)


def simulate(models, name, n, seed):
    """For each model: its error, whether its interval covers, its width, and the oracle's."""
    rng, modifier = np.random.default_rng([seed, n, len(name)]), MODIFIERS[name]
    x, target = patients(n, 0, rng), patients(2000, 0.7, rng)
    seen = follow(x, modifier, rng)
    trial = pl.DataFrame(x, COVARIATES).with_columns(arm=seen[0], time=seen[1], event=seen[2])
    roles = {"arm": "arm", "control": "0", "time": "time", "event": "event"}
    _, prepared, design, frame, columns = study(
        roles | {"covariates": COVARIATES}, trial, pl.DataFrame(target, COVARIATES)
    )
    estimand, kept = Estimand(design, design.read(frame), None), prepared.context["completed"]
    # The truth is that of the patients within the trial's range, for whom the estimate is made.
    endless = patients(300_000, 0.7, rng)
    endless = endless[((endless >= x.min(0)) & (endless <= x.max(0))).all(1)]
    truth = crude(*follow(endless, modifier, rng))
    best, width = oracle(x, seen, kept.cast(pl.Float64).to_numpy(), modifier, estimand, rng)
    for model in models:
        if model == "paper":
            # As published: the medians of ten twins' own estimates and limits.
            fitted = fit_paper(design, columns, frame, COVARIATES, MODELS[model], generator(seed))
            twins = pl.concat(cohorts(PaperSimulator(fitted), kept.height, 10, rng, kept))
            each = [cox_limits(design.read(twin)) for twin in twins.iter_slices(kept.height)]
            value, low, high = np.median(each, 0)
        else:
            fitted = fit_default(design, columns, frame, MODELS[model], generator(seed))
            summary = standardise(Simulator(fitted.model), fitted.refits, kept, estimand.grid, seed)
            value, low, high = interval(estimand.effects(summary)["hazard_ratio"][:, 0])
        yield value - truth, low <= truth <= high, high - low, best - truth, width


def summarise(model, label, runs):
    error, covered, width, best, best_width = np.array(runs, float).T
    rmse, least = np.sqrt(np.mean(error**2)), np.sqrt(np.mean(best**2))
    print(
        f"| {model} | {label} | {len(runs)} | {rmse:.3f} | {least:.3f} | {rmse / least:.2f} "
        f"| {covered.mean():.1%} | {np.median(width) / np.median(best_width):.2f} |",
        flush=True,
    )


def simulated(models, modifiers=("linear", "threshold", "none")):
    header(
        "model",
        "modifier, patients",
        "runs",
        "error",
        "correct regression's",
        "ratio (at most 1.3)",
        "coverage (at least 90%)",
        "width ratio (at most 1.5)",
    )
    pooled = {model: [] for model in models}
    for name, n in product(modifiers, (1000, 5000)):
        runs = {model: [] for model in models}
        for seed in range(max(RUNS.values())):
            own = [model for model in models if seed < RUNS[model]]
            for model, run in zip(own, simulate(own, name, n, seed) if own else [], strict=True):
                runs[model].append(run)
        for model in models:
            pooled[model].append(runs[model])
        summarise(models[0], f"{name}, {n:,}", runs[models[0]])
    # Each model is also scored on the fewer runs that a later one had, for a fair comparison.
    for model, count in product(models, sorted({RUNS[m] for m in models}, reverse=True)):
        if count <= RUNS[model]:
            summarise(model, "**all**", [run for own in pooled[model] for run in own[:count]])


def speed(models):
    settings, rows = trial("actg175")
    settings["covariates"] = SPEED.split()
    target = rows.tail(1400).select("age", "wtkg", "cd40", "gender")
    settings, prepared, design, frame, columns = study(settings, rows.head(700), target)
    header(
        "model", "one fit with its refits, CPU s (at most 7)", "rows per CPU s (at least 120,000)"
    )
    for model in models:
        start = time.process_time()
        source = trained(model, design, columns, frame, 1)[0]
        fitted = time.process_time()
        rows = sum(
            map(
                len, cohorts(source, 700, 30 if model == "paper" else 500, np.random.default_rng(1))
            )
        )
        print(f"| {model} | {fitted - start:.1f} | {rows / (time.process_time() - fitted):,.0f} |")
    start, run = time.process_time(), Run(device="cpu")
    whole = train(settings, prepared.training, run)
    evaluate(settings, prepared, whole, sample(settings, prepared, whole, run), run)
    print(
        f"\nTraining, sampling, evaluation: {time.process_time() - start:.0f} CPU s (at most 120)."
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts = {
        "real": real,
        "simulated": simulated,
        "off-grid": partial(simulated, modifiers=["off-grid threshold"]),
        "speed": speed,
    }
    chosen = [word for word in sys.argv[1:] if word in MODELS] or list(MODELS)
    for part in [word for word in sys.argv[1:] if word in parts] or parts:
        parts[part](chosen)
        print()
