"""How like the real rows the generated ones are, and what they give away."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from omoptwin.arrays import Array, subsample
from omoptwin.learners.encoding import Encoding
from omoptwin.metrics.associations import association_kept, pearson
from omoptwin.metrics.attacks import Release, attack
from omoptwin.metrics.copies import find_copies
from omoptwin.nn.columns import Categorical
from omoptwin.report.audit import record_audit
from omoptwin.report.findings import Findings
from omoptwin.studies.labels import checks, disclosure
from omoptwin.studies.labels.cases import Cases

MOST_ROWS, ATTACKED, PREDICTED = 3000, 300, 12
LIMITS = np.array([0, 1, 2, 4, 8])
CHANCE = 4.0
"""Standard errors. The largest of many gaps gets this far by chance."""


def _dimensions(encoding: Encoding) -> tuple[Array, Array]:
    """For each column of the matrix: its name, and whether it is a number."""
    names, numeric = [], []
    for feature in encoding.features:
        column = feature.column
        if isinstance(column, Categorical):
            words = [[*column.levels, "missing"][code] for code in feature.codes]
        else:
            words = ["above the median", "missing"][: feature.width]
        names += [f"{column.name}: {word}" for word in words]
        numeric += [not (feature.codes or index) for index in range(feature.width)]
    return np.array(names), np.array(numeric)


def _add_attack(
    findings: Findings, name: str, model: str, counts: Array, **more: Array | str
) -> None:
    """`counts` has a row of `disclosure.Counts` for each point."""
    hits, people = counts[:, 0], np.where(counts > 0, counts, counts.max()).min(1)
    for metric, wrong in (("precision", counts[:, 1]), ("sensitivity", counts[:, 2])):
        share = np.where(hits + wrong > 0, hits / (hits + wrong).clip(1), np.nan)
        findings.add(f"{name}_{metric}", model, share, people=people, **more)


def _record_disclosure(
    findings: Findings,
    model: str,
    groups: Mapping[str, Array],
    fake: Array,
    places: Array,
    seed: int,
) -> None:
    rng, size = np.random.default_rng(seed), min(ATTACKED, *map(len, groups.values()))
    groups = {name: subsample(rows, size, rng) for name, rows in groups.items()}
    found = disclosure.presence(groups["training"], groups["held out"], fake, LIMITS)
    _add_attack(findings, "presence", model, np.array(found), x=LIMITS)
    features = places.max() + 1
    sizes = np.unique((features * np.array([0.25, 0.5, 0.75])).astype(int).clip(1))
    for neighbours in (1, 5) if features > 1 else ():
        knowns = [[rng.permutation(features)[places] < r for _ in range(4)] for r in sizes]
        for name, rows in groups.items():
            counts = [
                [disclosure.attribute(rows, fake, k, neighbours) for k in ks] for ks in knowns
            ]
            mean = np.mean(counts, 1).round().astype(int)
            _add_attack(
                findings, "attribute", model, mean, x=sizes, subset=name, item=str(neighbours)
            )


def record_generated(
    findings: Findings, cases: Cases, drawn: Mapping[str, pl.DataFrame], seed: int
) -> None:
    rng, places = np.random.default_rng(seed), cases.encoding.places
    names, numeric = _dimensions(cases.encoding)
    real, held_out = cases.x[cases.in_graph], cases.x[~cases.in_graph]
    matrices = {model: cases.encoding.matrix(rows) for model, rows in drawn.items()}
    # The simplest generator: real values, with each feature's in an order of its own.
    picks = rng.integers(0, len(real), (MOST_ROWS, places.max() + 1))
    matrices["independent"] = np.take_along_axis(real, picks[:, places], 0)
    matrices["real"] = held_out

    cuts, some = np.where(numeric, np.median(real, 0), 0.5), subsample(real, 2 * MOST_ROWS, rng)
    counts, correlations = (real > cuts).sum(0), pearson(some.astype(np.float64))
    people, shares = np.minimum(counts, len(real) - counts), counts / len(real)
    findings.add(
        "dimension_probability", "training", shares, item=names, people=people, partition=places
    )
    balanced = np.argsort(-people, kind="stable")
    targets = balanced[np.sort(np.unique(places[balanced], return_index=True)[1])][:PREDICTED]
    test = subsample(held_out, MOST_ROWS, rng) > cuts

    for model, matrix in matrices.items():
        kept = association_kept(
            correlations,
            pearson(subsample(matrix, 2 * MOST_ROWS, rng).astype(np.float64)),
            len(some),
        )
        findings.add("association_kept", model, kept)
        # Real training rows teach the predictions that generated rows are measured against.
        flags = subsample(real if model == "real" else matrix, MOST_ROWS, rng) > cuts
        tallies = [
            disclosure.dimension_prediction(flags, test, t, places != places[t]) for t in targets
        ]
        hits, wrong, missed = np.array(tallies).T
        f1, positives = 2 * hits / (2 * hits + wrong + missed).clip(1), hits + missed
        findings.add("dimension_prediction", model, f1, item=names[targets], people=positives)
        if model not in drawn:
            continue
        # These follow the real shares so closely that they would give a small count away.
        findings.add(
            "dimension_probability",
            model,
            (matrix > cuts).mean(0),
            item=names,
            people=people,
            partition=places,
        )
        release = Release(real, held_out, matrix)
        record_audit(findings, find_copies(*release, seed), attack([release], places, seed), model)
        groups = {"training": some > cuts, "held out": test}
        _record_disclosure(findings, model, groups, flags, places, seed)
        if model == "default":
            error = real.std(0) * (1 / len(real) + 1 / len(matrix)) ** 0.5
            gaps = np.abs(matrix.mean(0) - real.mean(0)) - CHANCE * error
            findings.check(checks.PREVALENCE, max(gaps.max(), 0))
            # Without a clear correlation there is none to lose.
            if not np.isnan(kept):
                findings.check(checks.ASSOCIATIONS, min(kept, 2 - kept))
