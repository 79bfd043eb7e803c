"""A stack of ten default lab models, on made-up series."""

import numpy as np
import torch

from omoptwin.studies.labs.fitting import Candidate, Cohort, Schedule, Trainer
from omoptwin.studies.labs.network import Architecture
from omoptwin.studies.labs.scale import NormalScores


def workload(rng: torch.Generator, steps: int) -> None:
    made_up = np.random.default_rng(0)
    values = made_up.lognormal(5, 0.3, (5000, 10))
    drugs = (made_up.random((5000, 10)) < 0.1).astype(np.float32)
    cohorts, shape = (
        [Cohort(values, drugs, np.arange(5000) < 750)] * 10,
        Architecture(32, None, False),
    )
    trainer = Trainer(cohorts, [Candidate()] * 10, shape, NormalScores.fit(values), rng)
    trainer.fit(Schedule(steps, max(steps // 10, 1), batch=64, checkpoints=1))
