"""Runs the steps of a study of one row per patient, in memory."""

from importlib import import_module

import polars as pl

from omoptwin.attrition import Attrition
from omoptwin.config.base import Run
from omoptwin.report.findings import verdict
from omoptwin.report.masking import mask_figures
from omoptwin.report.page import Figures
from omoptwin.report.render import render_report
from omoptwin.studies.steps import Dataset


class Steps:
    def __init__(self, settings, rows, **run):
        self.settings, self.rows, self.run = settings, rows, Run(device="cpu", **run)
        inputs = {"data": Dataset(rows, Attrition("").frame(), "rows.csv")}
        self.prepared = self.call("prepare", inputs, self.run)

    def call(self, step, *arguments):
        module = import_module(f"omoptwin.studies.{self.settings.kind}.{step}")
        return getattr(module, step)(self.settings, *arguments)

    def train(self):
        training = self.prepared.training
        if self.settings.kind == "labels":
            training |= self.call("graph", training, self.run)
        self.trained, self.samples = self.call("train", training, self.run), {}
        if self.settings.GENERATES:
            self.samples = self.call("sample", self.prepared, self.trained, self.run)
        self.found = self.evaluate()
        return self

    def evaluate(self, trained=None, samples=None):
        given = self.prepared, trained or self.trained, samples or self.samples, self.run
        return self.call("evaluate", *given).tables()

    def figure(self, metric, model="default", **equal):
        rows = self.found["figures"].filter(metric=metric, model=model, **equal)
        return rows.row(by_predicate=pl.lit(True), named=True)

    def steps(self):
        return dict(self.prepared.context["attrition"].select("step", "count").rows())

    def html(self):
        figures = Figures(mask_figures(self.found["figures"], 5), dict(self.found["facts"].rows()))
        return render_report(
            "study", self.call("report", figures), figures, self.found["checks"], {}
        )


def judged(found):
    """The verdict, and the checks that fail."""
    return verdict(found["checks"]), set(found["checks"].filter(outcome="fail")["check"])
