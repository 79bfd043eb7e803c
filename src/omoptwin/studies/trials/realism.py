"""Whether twins of the trial resemble it, beside what simpler generators score."""

from collections.abc import Callable

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score

from omoptwin.arrays import Array, subsample
from omoptwin.config.base import Run
from omoptwin.metrics import associations
from omoptwin.metrics.attacks import Attacks, attack, by_folds
from omoptwin.metrics.copies import Copies, halved_copies
from omoptwin.metrics.copula import gaussian_copula
from omoptwin.metrics.detection import detection_auc
from omoptwin.metrics.headcounts import people_behind
from omoptwin.metrics.survival import kaplan_meier
from omoptwin.nn.columns import Categorical, Column, Continuous, as_numbers, design_matrix
from omoptwin.report.findings import Findings
from omoptwin.studies.trials import checks
from omoptwin.studies.trials.design import Design, Outcomes

MOST_ROWS = 5000
MOST_COLUMNS = 30
"""Of the two-way frequency tables and the correlation maps."""


def _bootstrap(rows: Array, n: int, rng: np.random.Generator) -> Array:
    return rng.choice(rows, n)


def _independent(rows: Array, n: int, rng: np.random.Generator) -> Array:
    return np.column_stack([rng.choice(column, n) for column in rows.T])


YARDSTICKS: dict[str, Callable[[Array, int, np.random.Generator], Array]] = {
    "bootstrap": _bootstrap,
    "independent": _independent,
    "copula": gaussian_copula,
}


def all_columns(design: Design, covariates: list[Column], trial: pl.DataFrame) -> list[Column]:
    """The covariates, the arm, the time if there is one, and last the outcome."""
    time = [Continuous.fit(trial[design.time])] if design.time else []
    outcome = (Categorical if design.flags else Continuous).fit(trial[design.outcome])
    return [*covariates, Categorical.fit(trial[design.arm]), *time, outcome]


def audit_twins(
    columns: list[Column],
    trial: pl.DataFrame,
    twins: pl.DataFrame,
    fold: Array,
    crossed: list[pl.DataFrame],
    seed: int,
) -> tuple[Copies, Attacks]:
    """The final model saw everyone. So the attacks are on `crossed`: the folds' models' twins."""
    some = twins[subsample(np.arange(twins.height), MOST_ROWS, np.random.default_rng(seed))]
    real, fake, *others = (design_matrix(columns, rows) for rows in (trial, some, *crossed))
    widths = [design_matrix([column], trial.head(1)).shape[1] for column in columns]
    releases = list(by_folds(real, fold, dict(enumerate(others))))
    features = np.arange(len(columns)).repeat(widths)
    return halved_copies(real, fake, seed), attack(releases, features, seed)


def censoring_gap(real: Outcomes, twins: Outcomes) -> float:
    """Kolmogorov's statistic between the censoring curves, while a tenth is still followed."""
    grid = np.quantile(real.value, np.linspace(0, 0.9, 91))
    a, b = (kaplan_meier(each.value, ~each.event, grid) for each in (real, twins))
    # Events thin out those who could be censored, so the count is of those who were.
    return float(np.abs(a - b).max() * np.sqrt(min((~real.event).sum(), 1000)))


def record_realism(
    findings: Findings,
    columns: list[Column],
    trial: pl.DataFrame,
    twins: dict[str, list[pl.DataFrame]],
    classified: int,
    run: Run,
) -> None:
    """`twins` holds each model's cohorts. Only `default` is checked."""
    rng, real = np.random.default_rng(run.seed), as_numbers(columns, trial)
    count = len(twins["default"])
    drawn = {name: [as_numbers(columns, t) for t in own] for name, own in twins.items()}
    drawn |= {
        name: [make(real, len(real), rng) for _ in range(count)]
        for name, make in YARDSTICKS.items()
    }
    truth, names = associations.spearman(real), np.array([column.name for column in columns])
    shown = np.arange(len(names))[-MOST_COLUMNS:]
    people = people_behind(real[:, shown])
    cells = {"item": names[shown, None], "subset": names[shown]}
    findings.add("spearman", "real", truth[shown][:, shown], people=people, **cells)

    for model, cohorts in drawn.items():
        each = [associations.spearman(rows) for rows in cohorts]
        for score in (associations.concordance, associations.correlation_error):
            findings.add(score.__name__, model, np.mean([score(truth, own) for own in each]))
        kept = associations.association_kept(truth, np.mean(each, 0), len(real))
        findings.add("association_kept", model, kept)
        auc = detection_auc(
            subsample(real, classified, rng), cohorts[0], run.seed, effort=run.effort
        )
        findings.add("boosted_auc", model, auc.value, low=auc.low, high=auc.high)
        findings.add("logistic_accuracy", model, logistic_accuracy(real, cohorts[0], rng))
        for order in (1, 2):
            scores = associations.frequency_scores(real[:, shown], cohorts[0][:, shown], order)
            subset = ("one column", "two columns")[order - 1]
            findings.add(
                "frequency", model, list(scores.values()), item=list(scores), subset=subset
            )
        if model in twins:
            findings.add("spearman", model, np.mean(each, 0)[shown][:, shown], **cells)
            alone = [logistic_accuracy(real[:, [i]], cohorts[0][:, [i]], rng) for i in shown]
            findings.add("variable_accuracy", model, alone, item=names[shown])
        if model == "default":
            findings.check(checks.DETECTION, auc.value)
            if not np.isnan(kept):
                findings.check(checks.ASSOCIATIONS, kept)


def logistic_accuracy(real: Array, synthetic: Array, rng: np.random.Generator) -> float:
    """The paper's classifier, trained on 70% of equally many rows of each: 0.5 is chance."""
    n = min(len(real), len(synthetic), MOST_ROWS)
    x = np.stack([rng.permutation(rows)[:n] for rows in (real, synthetic)], 1).reshape(2 * n, -1)
    known = np.ma.masked_invalid(x)
    x = np.hstack([((known - known.mean(0)) / known.std(0)).filled(0), np.isnan(x)])
    labels, cut = np.arange(2 * n) % 2, 2 * int(0.7 * n)
    return float(LogisticRegression().fit(x[:cut], labels[:cut]).score(x[cut:], labels[cut:]))


def record_efficacy(
    findings: Findings,
    design: Design,
    columns: list[Column],
    trial: pl.DataFrame,
    fold: Array,
    twins: dict[str, list[pl.DataFrame]],
    seed: int,
) -> None:
    """Boosted trees learn the outcome from synthetic rows, and predict real patients'.

    The k-th of a model's `twins` is tested on fold k, so it should come from the other folds.
    """
    rng, real = np.random.default_rng(seed), as_numbers(columns, trial)
    features, scores = slice(len(design.covariates) + 1), dict[str, list[float]]()
    learner = HistGradientBoostingClassifier if design.flags else HistGradientBoostingRegressor
    for k in range(fold.max() + 1):
        seen, unseen = subsample(real[fold != k], MOST_ROWS, rng), real[fold == k]
        sources = {"real": seen}
        sources |= {name: as_numbers(columns, own[k % len(own)]) for name, own in twins.items()}
        sources |= {name: make(seen, len(seen), rng) for name, make in YARDSTICKS.items()}
        for model, rows in sources.items():
            rows, own = subsample(rows, len(seen), rng), scores.setdefault(model, [])
            if np.ptp(rows[:, -1]) and np.ptp(unseen[:, -1]):
                x, new = (np.nan_to_num(r[:, features], nan=-1e30) for r in (rows, unseen))
                fit = learner(max_iter=40, max_depth=3, random_state=seed).fit(x, rows[:, -1])
                if design.flags:
                    own.append(roc_auc_score(unseen[:, -1], fit.predict_proba(new)[:, 1]))
                else:
                    own.append(r2_score(unseen[:, -1], fit.predict(new)))
    for model, own in scores.items():
        findings.add("efficacy", model, np.mean(own) if own else np.nan)
