"""Can the model simulate exposures that it never saw? Two models are trained without some series.

One lacks every series with a single drug, as in the paper. The other lacks every series with the
most frequent pair of drugs.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
import torch
from numpy.typing import ArrayLike

from omoptwin.arrays import Array, in_turn
from omoptwin.config.base import Run
from omoptwin.config.labs import Labs
from omoptwin.metrics.fidelity import frechet
from omoptwin.nn.training import generator
from omoptwin.report.findings import Findings
from omoptwin.studies.labs.conditions import Conditions
from omoptwin.studies.labs.contrasts import contrast, with_only
from omoptwin.studies.labs.model import SeriesModel
from omoptwin.studies.labs.recipes import Member, cohort_of, default_recipe
from omoptwin.studies.labs.samples import Sample, real_samples
from omoptwin.studies.labs.search import winner
from omoptwin.studies.steps import Prepared, Trained
from omoptwin.tables import Tables

DRAWS = 10_000
FEWEST_SERIES = 20
PATH = np.linspace(0, 1, 11).round(1)


def trained_without(
    removed: Sequence[Array], settings: Labs, training: Tables, run: Run
) -> list[SeriesModel | None]:
    """A model for each mask of series to remove; None where too few would be left."""
    conditions, candidate = Conditions.of(settings, training), winner(settings, training)
    rests = [training["series"].filter(pl.Series(~mask)) for mask in removed]
    enough = [rest.height >= FEWEST_SERIES and rest["split"].n_unique() == 2 for rest in rests]
    members = [
        Member(cohort_of(rest, conditions), conditions, candidate)
        for rest, usable in zip(rests, enough, strict=True)
        if usable
    ]
    recipe = default_recipe(training, run)
    models = iter(recipe.train(members, run.seed, run.device)[0] if members else ())
    return [SeriesModel.load(next(models)) if usable else None for usable in enough]


def like(sample: Sample, model: SeriesModel, rng: torch.Generator, draws: int = DRAWS) -> Array:
    """Simulated series with the conditions of `sample`."""
    return model.draw(sample.conditions[in_turn(len(sample), draws, 0)], rng)


def _singles(
    findings: Findings,
    blind: SeriesModel,
    whole: SeriesModel,
    seen: Sample,
    test: Sample,
    seed: int,
) -> None:
    names, rng = whole.conditions.drug_names, generator(seed)
    for drug, name in enumerate(names):
        own, real = (s.rows(with_only(s, len(names), [drug])) for s in (seen, test))
        if min(len(own), len(real)) < FEWEST_SERIES:
            continue
        conditions, path = real.conditions[in_turn(len(real), DRAWS, 0)], []
        for share in PATH:
            conditions[:, drug] = share
            path.append(frechet(real.values, blind.draw(conditions, rng)).total)
        where: dict[str, ArrayLike] = {"item": name, "people": real.headcount}
        findings.add("unseen_path", "default", path, x=PATH, **where)
        findings.add("unseen_frechet", "never saw it alone", path[-1], **where)
        for model, values in ("default", like(real, whole, rng)), ("real", own.values):
            findings.add("unseen_frechet", model, frechet(real.values, values).total, **where)


def _pair(
    findings: Findings, models: dict[str, SeriesModel], pair: list[int], seen: Sample, seed: int
) -> None:
    names, rng = models["default"].conditions.drug_names, generator(seed)
    groups = with_only(seen, len(names), pair), with_only(seen, len(names), [])
    real, item = contrast(seen, *groups), " and ".join(names[drug] for drug in pair)
    if np.isnan(real.value):
        return
    findings.add("unseen_pair", "real", real.value, item=item, people=real.people, **real.interval)
    for name, model in models.items():
        both, none = (like(seen.rows(group), model, rng).mean() for group in groups)
        findings.add("unseen_pair", name, both - none, item=item)


def unseen(
    settings: Labs, prepared: Prepared, trained: Trained, samples: Tables, run: Run
) -> Findings:
    whole, findings = SeriesModel.load(trained.model), Findings()
    seen, test = real_samples(prepared, whole.conditions)
    exposed = seen.conditions[:, : len(whole.conditions.drug_ids)]
    if exposed.shape[1] < 2:
        return findings
    pairs = exposed[exposed.sum(1) == 2]
    together = np.triu(pairs.T @ pairs, 1) + np.triu(np.ones((exposed.shape[1],) * 2), 1)
    pair = [int(drug) for drug in np.unravel_index(together.argmax(), together.shape)]
    removed = [exposed.sum(1) == 1, exposed[:, pair].sum(1) == 2]
    no_singles, no_pair = trained_without(removed, settings, prepared.training, run)
    if no_singles:
        _singles(findings, no_singles, whole, seen, test, run.seed)
    if no_pair:
        _pair(findings, {"default": whole, "never saw the pair": no_pair}, pair, seen, run.seed)
    return findings
