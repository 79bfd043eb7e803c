"""Do simulated series of a subgroup improve forecasts for it more than repeated real ones?"""

import numpy as np
import torch

from omoptwin.arrays import Array, in_turn
from omoptwin.config.base import Run
from omoptwin.config.labs import Labs
from omoptwin.metrics.prediction import Z
from omoptwin.nn.training import generator
from omoptwin.report.findings import Findings
from omoptwin.studies.labs.contrasts import with_only
from omoptwin.studies.labs.effort import BUDGETS
from omoptwin.studies.labs.forecast import Task, linear_errors, mlp_errors, pooled
from omoptwin.studies.labs.model import SeriesModel
from omoptwin.studies.labs.samples import Sample, real_samples
from omoptwin.studies.steps import Prepared, Trained
from omoptwin.tables import Tables

ADDED_SHARE = 0.1
RARE_SHARE = 0.02
COMBINATIONS = 10
FEWEST_VALIDATION = 2


def _rare_and_hard(fitting: Sample, validation: Sample, drugs: int) -> list[list[int]]:
    """The rare combinations with the largest errors. The paper chose them on test series, where
    regression to the mean then looks like an improvement."""
    squares = linear_errors(fitting.task, validation.task) ** 2
    errors = {}
    for pattern in np.unique(validation.conditions[:, :drugs], axis=0):
        chosen = np.flatnonzero(pattern).tolist()
        own, share = with_only(validation, drugs, chosen), with_only(fitting, drugs, chosen).mean()
        if len(chosen) > 1 and own.sum() >= FEWEST_VALIDATION and 0 < share < RARE_SHARE:
            errors[tuple(chosen)] = squares[own].mean()
    return [list(chosen) for chosen in sorted(errors, key=errors.__getitem__)[::-1][:COMBINATIONS]]


def _additions(
    own: Sample, n: int, models: dict[str, SeriesModel], bounds: Array, rng: torch.Generator
) -> dict[str, Task]:
    repeated = own.rows(in_turn(len(own), n, 0))
    additions = {"oversampled": repeated.task}
    for name, model in models.items():
        values = model.draw(repeated.conditions, rng)
        possible = ((values >= bounds[0]) & (values <= bounds[1])).all(1)
        additions[name] = additions[f"{name}, filtered"] = Task.of(values, repeated.conditions)
        if not possible.all():
            additions[f"{name}, filtered"] = additions[name].rows(possible)
    return additions


def _record(
    findings: Findings, kind: str, item: str, arm: str, change: Array, people: Array
) -> None:
    """The mean change in squared error, with its interval over people."""
    _, person = np.unique(people, return_inverse=True)
    count = person.max() + 1
    error = np.linalg.norm(np.bincount(person, change - change.mean())) / len(change)
    margin = Z * error * np.sqrt(count / (count - 1)) if count > 1 else np.nan
    interval = {"low": change.mean() - margin, "high": change.mean() + margin}
    findings.add(
        "augmentation", arm, change.mean(), subset=kind, item=item, people=count, **interval
    )


def augmentation(
    settings: Labs, prepared: Prepared, trained: Trained, samples: Tables, run: Run
) -> Findings:
    models = {
        k: SeriesModel.load(v) for k, v in {"default": trained.model, **trained.others}.items()
    }
    names, findings = models["default"].conditions.drug_names, Findings()
    seen, test = real_samples(prepared, models["default"].conditions)
    held = (prepared.training["series"]["split"] == "validation").to_numpy()
    fitting, rng, budget = seen.rows(~held), generator(run.seed), BUDGETS[run.effort]
    bounds = np.array(prepared.training["scale"].select("low", "high").row(0))
    groups = [[drug] for drug in range(len(names))]
    groups += _rare_and_hard(fitting, seen.rows(held), len(names)) if names else []

    arms: list[tuple[list[int], str, Task]] = []
    for group in groups:
        own = fitting.rows(with_only(fitting, len(names), group))
        if len(own) and with_only(test, len(names), group).any():
            added = _additions(own, max(round(ADDED_SHARE * len(fitting)), 1), models, bounds, rng)
            arms += [(group, arm, task) for arm, task in added.items()]
    if not arms:
        return findings

    # Where the filter removes nothing, the two arms are one task and share a forecaster.
    distinct = {id(task): task for _, _, task in arms}
    whole, (real, *extra) = pooled([seen.task, *distinct.values()])
    members = [(np.r_[real[~held], rows], real[held]) for rows in (real[:0], *extra)]
    repeats = (budget.repeats + 1) // 2
    errors = mlp_errors(whole, members * repeats, test.task, budget.forecaster_steps, run.seed)
    plain, *others = (errors**2).reshape(repeats, len(members), -1).mean(0)
    squares = dict(zip(distinct, others, strict=True))

    together: dict[tuple[str, str], list[tuple[Array, Array]]] = {}
    for group, arm, task in arms:
        kind, rows = ("single", "combination")[len(group) > 1], with_only(test, len(names), group)
        found = (squares[id(task)] - plain)[rows], test.people[rows]
        _record(findings, kind, " + ".join(names[drug] for drug in group), arm, *found)
        together.setdefault((kind, arm), []).append(found)
    for (kind, arm), parts in together.items():
        _record(findings, kind, "All of these", arm, *map(np.concatenate, zip(*parts, strict=True)))
    return findings
