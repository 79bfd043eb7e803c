"""Pages as self-contained HTML, which opens offline."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from omoptwin.report.charts import estimate, number
from omoptwin.report.findings import verdict
from omoptwin.report.page import Block, Figures, Page, Section, Table, Widget

# Named in full, so that editing any of them reruns the reports.
BASE, STUDY, INDEX, STYLE = "base.html", "study.html", "index.html", "style.css"
TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals.update(base=BASE, style=STYLE, number=number, plotly=get_plotlyjs)


def _block(block: Block) -> tuple[str, Any]:
    if isinstance(block, str | Table | Widget):
        return type(block).__name__.lower(), block
    return "chart", block.to_plotly_json()


def _sections(sections: Sequence[Section]) -> list[dict[str, Any]]:
    filled = (
        {
            "title": s.title,
            "guide": s.guide,
            "blocks": [_block(b) for b in s.blocks if b is not None],
        }
        for s in sections
    )
    return [section for section in filled if section["blocks"]]


def _attrition(figures: Figures) -> Section:
    rows = figures.rows("attrition_remaining", "attrition_note")
    tables = []
    for (flow,), steps in rows.partition_by("subset", as_dict=True).items():
        lines = []
        for step in steps.iter_rows(named=True):
            cells = [estimate(step), ""]
            lines.append([step["item"], *(cells[::-1] if "note" in step["metric"] else cells)])
        tables.append(Table([flow[:1].upper() + flow[1:], "Remaining", "Noted"], lines))
    guide = (
        "What remains after each exclusion. Noted counts are conversions and guesses, which "
        "exclude nothing. A count is masked when it, or its difference from another, is small."
    )
    return Section("Attrition", guide, tables)


def render_report(
    name: str,
    page: Page,
    figures: Figures,
    checks: pl.DataFrame,
    provenance: Mapping[str, str],
    *,
    quick: bool = False,
) -> str:
    return TEMPLATES.get_template(STUDY).render(
        name=name,
        page=page,
        verdict=verdict(checks),
        checks=checks.to_dicts(),
        sections=_sections([*page.sections, _attrition(figures)]),
        provenance=provenance,
        quick=quick,
    )


def render_patients(name: str, page: Page) -> str:
    """A page that shows single patients: it says so, in place of a verdict."""
    sections = _sections(page.sections)
    return TEMPLATES.get_template(STUDY).render(name=name, page=page, verdict="", sections=sections)


def render_index(studies: Sequence[Mapping[str, str]]) -> str:
    return TEMPLATES.get_template(INDEX).render(studies=studies)
