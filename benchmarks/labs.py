"""The targets of the `labs` study. Needs OMOPTWIN_DATA; run it with OMP_NUM_THREADS=1.

python benchmarks/labs.py [fidelity] [elsewhere] [drugs] [indication] [speed] [--paper] [--splits 5]
"""

import argparse
import time
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import torch
from common import public, show
from torch import nn

from omoptwin.cdm.drugs import extract_drugs
from omoptwin.cdm.eras import build_eras
from omoptwin.cdm.labs import extract_lab
from omoptwin.cdm.long_table import series_from_table
from omoptwin.cdm.series import build_series, read_series
from omoptwin.config.base import Run
from omoptwin.config.labs import Labs
from omoptwin.config.source import Source
from omoptwin.demo.hospital import write_hospital
from omoptwin.metrics.copula import gaussian_copula
from omoptwin.metrics.detection import detection_auc
from omoptwin.metrics.fidelity import frechet
from omoptwin.nn.training import generator
from omoptwin.report.findings import Findings
from omoptwin.sources.cdm import open_cdm
from omoptwin.sources.table import read_table
from omoptwin.studies.labs import search
from omoptwin.studies.labs.conditions import Conditions
from omoptwin.studies.labs.contrasts import contrast, marginal, with_only
from omoptwin.studies.labs.fitting import CRITIC_STEPS, Candidate, Cohort, Schedule, Trainer
from omoptwin.studies.labs.forecast import Task, linear_errors, trained_on_each
from omoptwin.studies.labs.model import SeriesModel
from omoptwin.studies.labs.network import Architecture
from omoptwin.studies.labs.prepare import prepare
from omoptwin.studies.labs.realism import audit, shape_features
from omoptwin.studies.labs.recipes import (
    Member,
    cohort_of,
    default_recipe,
    final_recipe,
    paper_recipe,
)
from omoptwin.studies.labs.samples import Sample, real_samples
from omoptwin.studies.labs.scale import Standardised
from omoptwin.studies.labs.twin import LabsTwin
from omoptwin.studies.labs.unseen import like

DRAWS = 20_000
TABLE = Labs(kind="labs", data=Path("-"), id="id", time="time", value="value", sampling="each")
DEMO = Labs(kind="labs", measurement={"loinc": "2345-7"}, unit_factors={8753: 18.016})


def show_records(title, rows):
    show(title, list(rows[0]), (row.values() for row in rows))


def long_table(name):
    folder = public("labs")
    if name == "eicu":
        rows = read_table(folder / "eicu_demo/hourly_dyn.parquet")
        return rows.select(id="stay_id", time="time", value="glu")
    rows = read_table(folder / "physionet2019_b/labs.csv.gz").filter(lab=name)
    return rows.select("id", "value", time="ICULOS")


def searched(settings, training, run):
    training = training | search.wide(settings, training, run, 0)
    return training | search.fine(settings, training, run, 0)


def fitted(settings, training, run, paper):
    """Each model with its CPU seconds; the default's include the search."""
    start, conditions = time.process_time(), Conditions.of(settings, training)
    chosen = search.winner(settings, searched(settings, training, run))
    searching, default = time.process_time() - start, final_recipe(training, run, conditions)
    plain = replace(default, schedule=replace(default.schedule, adversarial_steps=0))
    recipes = {"default": (default, chosen), "default, no adversarial loss": (plain, chosen)}
    if paper:
        recipes["paper"] = paper_recipe(training, run), Candidate()
    for name, (recipe, candidate) in recipes.items():
        start = time.process_time() - searching * (name != "paper")
        member = Member(cohort_of(training["series"], conditions), conditions, candidate)
        (model,), _ = recipe.train([member], run.seed, run.device)
        yield name, SeriesModel.load(model), time.process_time() - start


def scores(values, seen, test, bounds, seed):
    tasks = [seen.task, Task.of(values, values[:, :0])]
    mlp = (trained_on_each(tasks, test.task, 500, 3, seed) ** 2).mean((1, 2))
    linear = [(linear_errors(task, test.task) ** 2).mean() for task in tasks]
    findings = Findings()
    audit(findings, seen, test, Sample.simulated(values, values[:, :0]), seed)
    return {
        "AUC": detection_auc(shape_features(test.values), shape_features(values), seed).value,
        "Fréchet": frechet(test.values, values).total,
        "floor": frechet(test.values, seen.values).total,
        "MLP MSE ratio": mlp[1] / mlp[0],
        "Linear MSE ratio": linear[1] / linear[0],
        "Out of range": ((values < bounds[0]) | (values > bounds[1])).any(1).mean(),
        "Audit passed": (findings.tables()["checks"]["outcome"] == "pass").all(),
    }


def fidelity_of(name, paper, seeds):
    series, rows = series_from_table(long_table(name), TABLE, name), []
    for seed in seeds:
        run = Run(seed=seed, device="cpu")
        prepared = prepare(TABLE, series, run)
        seen, test = real_samples(prepared, Conditions.of(TABLE, prepared.training))
        bounds = prepared.training["scale"].select("low", "high").row(0)
        drawn = {
            model: (fit.draw(np.zeros((DRAWS, 0), np.float32), generator(seed)), seconds)
            for model, fit, seconds in fitted(TABLE, prepared.training, run, paper)
        }
        drawn["copula"] = gaussian_copula(seen.values, DRAWS, np.random.default_rng(seed)), 0.0
        for model, (values, seconds) in drawn.items():
            found = scores(values, seen, test, bounds, seed)
            rows.append({"Model": model, **found, "CPU s": seconds})
    means = pl.DataFrame(rows).group_by("Model", maintain_order=True)
    means = means.agg(pl.all().mean(), pl.max("AUC").alias("Worst AUC"))
    means = means.with_columns((pl.col("Fréchet") / pl.col("floor")).alias("Fréchet ratio"))
    title = f"{name}: {len(seen):,} training series, mean of {len(seeds)} splits"
    show_records(title, means.drop("Fréchet", "floor").to_dicts())


def fidelity(paper, seeds):
    print("Targets: AUC 0.55, Fréchet ratio 1.15, MSE ratios 1.03, none out of range, 40 CPU s")
    fidelity_of("Glucose", paper, seeds)


def elsewhere(paper, seeds):
    fidelity_of("eicu", paper, seeds)
    fidelity_of("Potassium", paper, seeds)


def demo(run, settings=DEMO):
    with TemporaryDirectory() as folder:
        work = Path(folder)
        write_hospital(work / "cdm.duckdb", 20_000, run.seed)
        source = Source(url=f"duckdb:///{work}/cdm.duckdb")
        with open_cdm(source) as cdm:
            extract_drugs(cdm, source, work / "drugs")
            extract_lab(cdm, settings, work / "lab")
        build_eras(work / "drugs", source, 0, 1, work / "eras")
        build_series(work / "lab", [work / "eras"], settings, 0, 1, work / "series")
        return prepare(settings, read_series([work / "series"]), run)


def joined(seen, test):
    return Sample(*map(np.concatenate, zip(vars(seen).values(), vars(test).values(), strict=True)))


def error_of(cohort, model, chosen, rng):
    """Of the difference between series with just these drugs and those with none."""
    drugs = len(model.conditions.drug_ids)
    groups = with_only(cohort, drugs, chosen), with_only(cohort, drugs, [])
    on, off = (like(cohort.rows(group), model, rng, 100_000).mean() for group in groups)
    return abs((on - off) / contrast(cohort, *groups).value - 1)


def drug_errors(run, paper):
    """Relative errors of simulated differences in mean, against the whole cohort's."""
    prepared, rng = demo(run), generator(run.seed)
    conditions = Conditions.of(DEMO, prepared.training)
    seen, test = real_samples(prepared, conditions)
    cohort, drugs = joined(seen, test), len(conditions.drug_ids)
    given = np.tile(cohort.conditions, (20, 1))
    for name, model, _ in fitted(DEMO, prepared.training, run, paper):
        fake = Sample.simulated(model.draw(given, rng), given)
        for drug, (ours, real) in enumerate(zip(marginal(fake), marginal(cohort), strict=True)):
            yield name, "A drug, against all other series", abs(ours.value / real.value - 1)
            yield name, "A drug alone, against none", error_of(cohort, model, [drug], rng)
    for drug, (own, real) in enumerate(zip(marginal(seen), marginal(cohort), strict=True)):
        yield "training series", "A drug, against all other series", abs(own.value / real.value - 1)
        own, real = (
            contrast(s, with_only(s, drugs, [drug]), with_only(s, drugs, []))
            for s in (seen, cohort)
        )
        yield "training series", "A drug alone, against none", abs(own.value / real.value - 1)

    # A relative error means something only where the cohort's own difference is known to a tenth.
    none, pairs = with_only(cohort, drugs, []), []
    for pair in map(list, combinations(range(drugs), 2)):
        real = contrast(cohort, with_only(cohort, drugs, pair), none)
        pairs += [pair] * (1.96 * real.error < 0.1 * abs(real.value))
    for pair in pairs:
        names = " and ".join(sorted(conditions.drug_names[drug] for drug in pair))
        rest = prepared.training["series"].filter(~seen.conditions[:, pair].all(1))
        for name, model, _ in fitted(DEMO, prepared.training | {"series": rest}, run, paper):
            yield name, f"Withheld: {names}", error_of(cohort, model, pair, rng)


def indication(paper, seeds):
    """Both drugs mark diabetes. Do they add up once the model is told who has it?"""
    settings = Labs(
        **DEMO.model_dump(exclude_defaults=True), conditions={"diabetes": {"icd10cm": "E11"}}
    )

    def error(run):
        prepared = demo(run, settings)
        conditions, rng = Conditions.of(settings, prepared.training), generator(run.seed)
        seen, test = real_samples(prepared, conditions)
        cohort, names = joined(seen, test), conditions.drug_names
        pair = [names.index(name) for name in ("insulin glargine", "metformin")]
        rest = prepared.training["series"].filter(~seen.conditions[:, pair].all(1))
        _, model, _ = next(fitted(settings, prepared.training | {"series": rest}, run, False))
        return error_of(cohort, model, pair, rng)

    errors = [error(Run(seed=seed, device="cpu")) for seed in seeds]
    title = "Withheld insulin and metformin, with diabetes as a condition (target 0.2)"
    show(title, ["Mean", "Worst"], [(np.mean(errors), max(errors))])


def drugs(paper, seeds):
    rows = [row for seed in seeds for row in drug_errors(Run(seed=seed, device="cpu"), paper)]
    errors = pl.DataFrame(rows, ["Model", "Difference", "error"], orient="row")
    summary = errors.group_by("Model", "Difference", maintain_order=True).agg(
        Cases=pl.len().cast(pl.String), Mean=pl.mean("error"), Worst=pl.max("error")
    )
    show_records(
        f"{len(seeds)} demo hospitals: relative error (targets 0.1; withheld 0.2)",
        summary.to_dicts(),
    )


def textbook(values, steps, width, batch, norm):
    """One WGAN-LP as tutorials write it: a DataLoader, torch.optim and a double backward."""

    def network(inputs, outputs, norm):
        layers = []
        for size in (inputs, width, width):
            layers += [nn.Linear(size, width), *([nn.LayerNorm(width)] if norm else []), nn.ReLU()]
        return nn.Sequential(*layers, nn.Linear(width, outputs))

    def descend(optimiser, loss):
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    maker, critic = network(32, 10, False), network(10, 1, norm)
    for_maker, for_critic = (torch.optim.RMSprop(n.parameters(), 1e-4) for n in (maker, critic))
    data = torch.utils.data.TensorDataset(torch.tensor(values).float())
    loader, done = torch.utils.data.DataLoader(data, batch, shuffle=True, drop_last=True), 0
    while done < steps * CRITIC_STEPS:
        for (real,) in loader:
            with torch.no_grad():
                fake = maker(torch.randn(batch, 32))
            between = fake.lerp(real, torch.rand(batch, 1)).requires_grad_()
            (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
            penalty = (slope.norm(dim=1) - 1).relu().square().mean()
            descend(for_critic, critic(fake).mean() - critic(real).mean() + 10 * penalty)
            if (done := done + 1) % CRITIC_STEPS == 0:
                descend(for_maker, -critic(maker(torch.randn(batch, 32))).mean())


def fastest(function, *arguments):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def speed(paper, seeds):
    values, rows = np.random.default_rng(0).normal(size=(2560, 10)), []
    cohort = Cohort(values, np.zeros((2560, 0), np.float32), np.arange(2560) < 200)

    def stacked(width, batch, norm):
        shape, scale = Architecture(width, 32, norm), Standardised.fit(values)
        trainer = Trainer([cohort] * 10, [Candidate()] * 10, shape, scale, generator(0))
        trainer.fit(Schedule(0, 60, batch, 1))

    for size in ((32, 64, False), (64, 128, False), (64, 128, True)):
        ours, theirs = fastest(stacked, *size) / 10, fastest(textbook, values, 60, *size)
        row = {"Stacked, s per model": ours, "Textbook, s": theirs, "Ratio": theirs / ours}
        rows.append({"Width, batch, layer normalisation": str(size), **row})
    show_records("Ten stacked models, 60 generator steps (target: ratio 4)", rows)

    run, rows = Run(effort="quick", device="cpu"), []
    training = demo(run).training
    conditions = Conditions.of(DEMO, training)
    member = Member(cohort_of(training["series"], conditions), conditions, Candidate())
    (model,), _ = default_recipe(training, run).train([member], 1, "cpu")
    twin = LabsTwin(model, {"mix": conditions.mix(training["series"])})
    for threads in (1, 2):
        torch.set_num_threads(threads)
        rate = 2 / fastest(lambda: twin.simulate(n=2_000_000))
        rows.append({"Threads": str(threads), "Million series per second": rate})
    show_records("`simulate` with six drugs (target: 1 million series per second)", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fidelity, elsewhere, drugs, indication, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--paper", action="store_true", help="also train the paper's model")
    parser.add_argument("--splits", type=int, default=5)
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.paper, range(1, arguments.splits + 1))
