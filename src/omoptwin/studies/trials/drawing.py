"""The graph as an arc diagram: covariates in the order of generation, and edges as arcs."""

import numpy as np
import plotly.graph_objects as go

from omoptwin.report.charts import FIXED, OTHERS, plain, styled


def draw_graph(
    covariates: list[str], conditioned: list[str], edges: list[list[str]], arm: str, outcome: str
) -> go.Figure:
    """Every edge points down. Those from all covariates to the outcome are drawn as one bracket."""
    figure, count, turn = go.Figure(), len(covariates), np.linspace(0, np.pi, 25)
    names, grey = [*covariates, arm, outcome], {"color": "#777777", "width": 1.2}
    head = {
        "symbol": "arrow",
        "angleref": "previous",
        "size": [0] * 23 + [10, 0],
        "color": "#777777",
        "line_width": 0,
        "opacity": 1,
    }
    lines = {"showlegend": False, "hoverinfo": "skip", "line": grey}
    for start, end in [
        *([names.index(name) for name in edge] for edge in edges),
        [count, count + 1],
    ]:
        x, y = np.sqrt(end - start) * np.sin(turn), start + (end - start) * (1 - np.cos(turn)) / 2
        figure.add_scatter(x=x.tolist(), y=y.tolist(), mode="lines+markers", marker=head, **lines)
    figure.add_scatter(
        x=[-0.3, -0.5, -0.5, -0.3, None, -0.5, -0.5, -0.1],
        y=[-0.3, -0.3, count - 0.7, count - 0.7, None, count - 0.7, count + 1, count + 1],
        mode="lines+markers",
        marker=head | {"size": [0] * 7 + [9]},
        **lines,
    )
    roles = {
        "Conditioning": ([name for name in covariates if name in conditioned], FIXED["default"]),
        "Generated": ([name for name in covariates if name not in conditioned], OTHERS[3]),
        "Randomised": ([arm], OTHERS[1]),
        "Outcome": ([outcome], OTHERS[0]),
    }
    for role, (own, colour) in roles.items():
        places, marker = [names.index(name) for name in own], {"color": colour, "size": 12}
        figure.add_scatter(x=[0] * len(own), y=places, name=role, mode="markers", marker=marker)
    ticks = {"tickvals": list(range(len(names))), "ticktext": list(map(plain, names))}
    figure.update_yaxes(range=[len(names) - 0.4, -0.6], showgrid=False, **ticks)
    figure.update_xaxes(visible=False, range=[-0.7, max(6, count**0.5 + 1)])
    return styled(figure, height=110 + 28 * len(names))
