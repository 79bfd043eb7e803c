"""Masks a study's findings, and writes them as a page and as Parquet."""

import json

import polars as pl

from omoptwin.jobs.job import Job
from omoptwin.jobs.stages import gathered
from omoptwin.report.findings import verdict
from omoptwin.report.masking import mask_attrition, mask_categories, mask_checks, mask_figures
from omoptwin.report.page import Figures
from omoptwin.report.provenance import provenance
from omoptwin.report.render import render_report


def main(job: Job) -> None:
    html, figures_file, checks_file, summary = job.outputs
    minimum, found = job.spec["min_cell_count"], gathered(job, "findings", "survey")
    attrition = pl.read_parquet(job.input("context") / "attrition.parquet", glob=False)
    renamed = mask_categories(found["figures"], found["categories"], minimum)
    masked = [mask_figures(renamed, minimum), mask_attrition(attrition, minimum)]
    figures = Figures(pl.concat(masked, how="diagonal"), dict(found["facts"].rows()))
    checks = mask_checks(found["checks"], minimum)

    page = job.step(job.study, figures)
    stamps = [path.read_text() for path in job.input_paths if path.suffix == ".sha"]
    origin = provenance(job.study, job.run, minimum, stamps)
    title, quick = job.spec["title"], job.run.effort == "quick"
    html.write_text(render_report(title, page, figures, checks, origin, quick=quick), "utf-8")
    figures.frame.write_parquet(figures_file)
    checks.select("check", "value", "threshold", "outcome", "reason").write_parquet(checks_file)
    outline = {"question": page.question, "answer": page.answer, "verdict": verdict(checks)}
    summary.write_text(json.dumps({"name": title, **outline}))
