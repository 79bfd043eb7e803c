"""Small cells are hidden here, before any figure reaches a page or a file."""

import polars as pl


def _small(count: pl.Expr, minimum: int) -> pl.Expr:
    return count.is_between(1, minimum - 1)


def _hide(frame: pl.DataFrame, *columns: str) -> pl.DataFrame:
    return frame.with_columns(pl.when(~pl.col("masked")).then(pl.col(*columns)))


def mask_figures(figures: pl.DataFrame, minimum: int) -> pl.DataFrame:
    """The figures as they may be shared, with `masked` in place of the counts behind them."""
    people, whole = pl.col("people"), ["metric", "model", "partition"]
    small = _small(people, minimum)
    # The hidden parts of a whole can be added up by subtraction. While that sum is small, or
    # stands for one part alone, the smallest part still shown is hidden too.
    telling = _small(people.filter(small).sum(), minimum).over(whole)
    next_smallest = pl.when(people >= minimum).then(people).rank("ordinal").over(whole) == 1
    masked = small | ((pl.col("partition") != "") & telling & next_smallest.fill_null(False))
    with_it = pl.col("linked") & pl.col("masked").any().over("model", "item", "linked")
    marked = figures.with_columns(masked=masked).with_columns(pl.col("masked") | with_it)
    return _hide(marked, "value", "low", "high").drop("people", "partition", "linked")


def mask_categories(figures: pl.DataFrame, categories: pl.DataFrame, minimum: int) -> pl.DataFrame:
    """Numbers each column's rare categories in place of their names."""
    rare = categories.filter(_small(pl.col("people"), minimum))
    name = pl.format("rare category {}", pl.int_range(1, pl.len() + 1).over("column"))
    rare = rare.select(
        old=pl.format("{}: {}", "column", "category"),
        new=pl.format("{}: {}", "column", name),
        name=name,
    ).unique("old", keep="first")
    apart = pl.format("{}: {}", "subset", "item").replace_strict(
        rare["old"], rare["name"], default=None
    )
    return figures.with_columns(
        item=pl.coalesce(apart, pl.col("item").replace(rare["old"], rare["new"]))
    )


def mask_checks(checks: pl.DataFrame, minimum: int) -> pl.DataFrame:
    marked = checks.with_columns(masked=_small(pl.col("people"), minimum))
    return _hide(marked, "value").drop("people", "masked")


def mask_attrition(attrition: pl.DataFrame, minimum: int) -> pl.DataFrame:
    """Attrition as figures. No count shown is small, nor is the difference between two."""
    shown: dict[str, list[int]] = {}
    remaining: list[int] = []
    masked = []
    # From the end, so that the count that a study finally rests on is the one that survives.
    rows = attrition.with_row_index().sort(
        pl.col("kind") == "note", "index", descending=[False, True]
    )
    for flow, kind, count in rows.select("flow", "kind", "count").rows():
        # One flow can go on from another, as a study's does from its cohort's.
        own, across = shown.setdefault(flow, [0]), remaining if kind == "remaining" else []
        masked.append(any(0 < abs(count - other) < minimum for other in [*own, *across]))
        if not masked[-1]:
            own.append(count)
            across.append(count)
    marked = rows.with_columns(masked=pl.Series(masked, dtype=pl.Boolean)).sort("index")
    return _hide(marked, "count").select(
        metric=pl.format("attrition_{}", "kind"),
        model=pl.lit("real"),
        subset="flow",
        item="step",
        value=pl.col("count").cast(pl.Float64),
        masked="masked",
    )
