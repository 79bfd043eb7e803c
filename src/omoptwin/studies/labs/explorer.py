"""The drug explorer's data: a simulated band, and its real support, for each set of drugs."""

import numpy as np
import torch

from omoptwin.metrics.headcounts import headcounts
from omoptwin.report.findings import Findings
from omoptwin.studies.labs.checks import SUPPORT
from omoptwin.studies.labs.model import SeriesModel
from omoptwin.studies.labs.samples import Sample

MOST_DRUGS = 10
MOST_VALUES = 10_000_000
ROUNDING = 5
"""Exact counts, set against each drug's total, could give away a masked one."""


def explore(findings: Findings, model: SeriesModel, seen: Sample, rng: torch.Generator) -> None:
    """A set is named by the number whose bit k says that it has drug k."""
    modelled, length = len(model.conditions.drug_ids), seen.values.shape[1]
    drugs = min(modelled, MOST_DRUGS)
    sets, bits = np.arange(2**drugs), 2 ** np.arange(drugs)
    draws = min(max(MOST_VALUES // (len(sets) * length), 200), 4000)
    own = (seen.conditions[:, :drugs] > 0) @ bits
    picks, bands = np.random.default_rng(rng.initial_seed()), []
    for number in sets:
        # Conditions that cannot be ticked are those of the patients with these drugs.
        alike = seen.conditions[own == number]
        conditions = picks.choice(alike if len(alike) >= SUPPORT else seen.conditions, draws)
        conditions[:, :drugs] = (number & bits) > 0
        bands.append(np.percentile(model.draw(conditions, rng), [10, 50, 90], axis=0))
    low, median, high = np.stack(bands, 1)
    where = {"item": sets.astype(str)[:, None], "x": np.arange(length) + 1}
    findings.add("explorer_band", "default", median, low=low, high=high, **where)
    counts = np.ceil(np.bincount(own, minlength=len(sets)) / ROUNDING) * ROUNDING
    people = headcounts(own, seen.people, len(sets))
    findings.add("explorer_support", "real", counts, item=sets.astype(str), people=people)
    findings.add(
        "explorer_drug", "real", np.arange(drugs), item=model.conditions.drug_names[:drugs]
    )
