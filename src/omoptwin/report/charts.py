"""Rows of figures as charts and tables, in one colour-blind-safe design. No rows give None."""

from collections.abc import Mapping
from html import escape
from itertools import cycle
from textwrap import shorten
from typing import Any

import plotly.graph_objects as go
import polars as pl
from plotly.subplots import make_subplots

from omoptwin.report.page import Table

# Okabe and Ito's palette. Real data is always black and the default model always blue.
FIXED = {"real": "#000000", "default": "#0072B2", "paper": "#D55E00"}
OTHERS = ["#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#777777", "#0072B2", "#D55E00", "#000000"]
SYMBOLS = ["circle", "square", "diamond", "triangle-up", "x", "star"]
DASHES = ["solid", "dash", "dot", "dashdot", "longdash"]
Labels = Mapping[str, str]


def number(value: float | None, percent: bool = False, decimals: int | None = None) -> str:
    if value is None:
        return "n/a"
    if decimals is not None:
        return f"{value:z.{decimals}f}"
    if percent:
        return f"{value:.1%}"
    if abs(value) >= 1000 or value == round(value):
        return f"{value:,.0f}"
    return f"{value:.3g}" if abs(value) < 0.01 else f"{value:#.3g}".rstrip(".")


def estimate(row: Mapping[str, Any], percent: bool = False, decimals: int | None = None) -> str:
    """A figure in words, such as "0.68 (0.53 to 0.87)"."""
    if row["masked"]:
        return "masked"
    value, low, high = (number(row[key], percent, decimals) for key in ("value", "low", "high"))
    return value if row["low"] is None else f"{value} ({low} to {high})"


def plain(text: str) -> str:
    """Plotly reads tags in its labels; a user's text has to stay text."""
    return escape(text, quote=False)


def _groups(rows: pl.DataFrame, by: str) -> list[tuple[str, str, pl.DataFrame]]:
    colours = cycle(OTHERS)
    parts = rows.partition_by(by, as_dict=True)
    return [(plain(k), FIXED.get(k) or next(colours), part) for (k,), part in parts.items()]


def styled(figure: go.Figure, x: str = "", y: str = "", height: int = 340) -> go.Figure:
    grid = {"gridcolor": "#e8e8e8", "zeroline": False, "automargin": True}
    figure.update_xaxes(grid).update_yaxes(grid)
    return figure.update_layout(
        template="none",
        height=height,
        margin={"l": 60, "r": 20, "t": 40, "b": 50},
        font={"family": "system-ui, sans-serif", "size": 13},
        legend={"orientation": "h", "yanchor": "bottom", "y": 1.02, "x": 0},
        xaxis_title=plain(x),
        yaxis_title={"text": plain(y), "standoff": 10},
    )


def lines(
    rows: pl.DataFrame, x: str, y: str, *, by: str = "model", shape: str = "linear"
) -> go.Figure | None:
    """A curve for each value of `by`, with its band. `shape="hv"` draws steps."""
    if rows["value"].is_null().all():
        return None
    figure = go.Figure()
    for (name, colour, part), dash in zip(
        _groups(rows.sort("x", maintain_order=True), by), cycle(DASHES)
    ):
        band = part.drop_nulls("low")
        shared = {"legendgroup": name, "mode": "lines", "line_shape": shape}
        for edge, fill in (("low", None), ("high", "tonexty")) if band.height else ():
            shade = f"rgba({','.join(map(str, bytes.fromhex(colour[1:])))},0.13)"
            hidden = {"line_width": 0, "showlegend": False, "hoverinfo": "skip"}
            points = {"x": band["x"].to_list(), "y": band[edge].to_list()}
            figure.add_scatter(**points, fill=fill, fillcolor=shade, **hidden, **shared)
        points = {"x": part["x"].to_list(), "y": part["value"].to_list()}
        figure.add_scatter(**points, name=name, line_color=colour, line_dash=dash, **shared)
    return styled(figure, x, y)


def dots(
    rows: pl.DataFrame,
    x: str,
    *,
    label: str = "item",
    by: str = "model",
    reference: float | None = None,
    log: bool = False,
) -> go.Figure | None:
    """A forest or love plot: a line of dots, with their intervals, for each value of `label`."""
    if rows["value"].is_null().all():
        return None
    figure, labels = go.Figure(), rows[label].unique(maintain_order=True).to_list()
    groups = _groups(rows, by)
    for index, (name, colour, part) in enumerate(groups):
        offset = 0.5 * (index - (len(groups) - 1) / 2) / len(groups)
        figure.add_scatter(
            x=part["value"].to_list(),
            y=[labels.index(text) + offset for text in part[label]],
            name=name,
            mode="markers",
            hoverinfo="x+name",
            marker={"color": colour, "size": 8, "symbol": SYMBOLS[index % len(SYMBOLS)]},
            error_x={
                "array": (part["high"] - part["value"]).to_list(),
                "arrayminus": (part["value"] - part["low"]).to_list(),
                "width": 0,
            },
        )
    if reference is not None:
        figure.add_vline(reference, line={"color": "#777777", "dash": "dot", "width": 1})
    ticks = [plain(shorten(text, 60, placeholder="…")) for text in labels]
    figure.update_yaxes(
        tickvals=list(range(len(labels))), ticktext=ticks, range=[len(labels) - 0.5, -0.5]
    )
    figure.update_xaxes(type="log" if log else "linear")
    return styled(figure, x, height=120 + len(labels) * max(24, 12 * len(groups)))


def maps(
    rows: pl.DataFrame,
    x: str = "",
    y: str = "",
    *,
    by: str = "model",
    across: str = "x",
    limits: tuple[float, float] | None = None,
    columns: int = 3,
) -> go.Figure | None:
    """A heatmap for each value of `by`, on one colour scale. `item` is the vertical coordinate.

    It is a number where `across` is `x`, and otherwise a name, as `across` then is.
    """
    if rows["value"].is_null().all():
        return None
    groups = _groups(rows, by)
    columns = min(columns, len(groups))
    lines_of_maps = -(-len(groups) // columns)
    height = 110 + (220 if across == "x" else 340) * lines_of_maps
    figure = make_subplots(
        lines_of_maps,
        columns,
        subplot_titles=[shorten(name, 40, placeholder="…") for name, _, _ in groups],
        shared_yaxes=True,
        horizontal_spacing=0.03,
        vertical_spacing=65 / height,
        x_title=plain(x),
        y_title=plain(y),
    )
    for index, (_, _, part) in enumerate(groups):
        if across == "x":
            cells = {"x": part["x"].to_list(), "y": part["item"].cast(pl.Float64).to_list()}
        else:
            cells = {"x": list(map(plain, part[across])), "y": list(map(plain, part["item"]))}
        row, column = divmod(index, columns)
        heatmap = go.Heatmap(**cells, z=part["value"].to_list(), coloraxis="coloraxis")
        figure.add_trace(heatmap, row + 1, column + 1)
    low, high = limits or (None, None)
    scale = "RdBu_r" if low is not None and low < 0 else "Blues"
    figure.update_annotations(font_size=13)
    # A masked tile has no value, so the background shows through.
    figure.update_layout(plot_bgcolor="#d9d9d9").update_xaxes(showgrid=False)
    figure.update_yaxes(showgrid=False)
    figure.update_layout(coloraxis={"colorscale": scale, "cmin": low, "cmax": high})
    return styled(figure, height=height).update_layout(margin={"l": 80, "b": 70})


def table(
    rows: pl.DataFrame,
    down: str,
    across: str,
    *,
    corner: str = "",
    labels: Labels | None = None,
    percent: frozenset[str] | set[str] = frozenset(),
    decimals: int | None = None,
) -> Table | None:
    """Figures by two of their columns. `labels` rewords names; `percent` lists metrics."""
    if rows.is_empty():
        return None
    words = labels or {}
    names, heads = (rows[key].unique(maintain_order=True).to_list() for key in (down, across))
    cells = {
        (row[down], row[across]): estimate(row, row["metric"] in percent, decimals)
        for row in rows.iter_rows(named=True)
    }
    return Table(
        [corner, *(words.get(head, head) for head in heads)],
        [
            [words.get(name, name), *(cells.get((name, head), "") for head in heads)]
            for name in names
        ],
    )
