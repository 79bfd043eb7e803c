"""A stack of six default journey models, on made-up visits."""

from dataclasses import replace

import torch

from omoptwin.nn.training import normal, uniform
from omoptwin.studies.journeys.cells import CELLS, HIGH, LOW, MIDDLE, REACH, VALUE
from omoptwin.studies.journeys.fitting import Trainer
from omoptwin.studies.journeys.heads import Field
from omoptwin.studies.journeys.network import Architecture, ClinicalGan
from omoptwin.studies.journeys.packing import Store
from omoptwin.studies.journeys.recipes import DEFAULT

MODELS, PATIENTS, LONGEST = 6, 2000, 12


def workload(rng: torch.Generator, steps: int) -> None:
    joint = max(steps // 7, 2)
    recipe = replace(DEFAULT["standard"], pretraining=max(steps - joint, 0), joint=joint)
    number, fields = Field(0, False), [Field(0, False), *[Field(0, True)] * 8, Field(2, False)]
    design = Architecture([number] * 3, fields, [True, False], LONGEST, False, recipe.width, True)
    gan = ClinicalGan(design, MODELS, rng)
    edges = torch.linspace(-REACH, REACH, CELLS + 1, device=rng.device)
    for table in (gan.static.table, gan.visit.table):
        table[:, LOW], table[:, HIGH] = edges[:-1], edges[1:]
        table[:, MIDDLE], table[:, VALUE] = torch.nan, 1
    gan.extent.fill_(LONGEST)

    lengths = (1 + LONGEST * uniform(rng, 1, PATIENTS)).long().repeat(MODELS, 1)
    visits = normal(rng, MODELS, int(lengths[0].sum()), len(fields))
    visits[..., -1] = visits[..., -1] > 0
    store = Store(normal(rng, MODELS, PATIENTS, 3), visits, lengths, lengths % 2)
    everyone = torch.arange(PATIENTS, device=rng.device)
    Trainer(gan, recipe, store, [everyone] * MODELS, rng).run("Training")
