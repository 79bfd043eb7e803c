"""How a model that failed its privacy audit is marked, and its rows with it."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

MARK = "failed_privacy_audit.txt"


def failures(findings: Path) -> str:
    """The text of the mark; empty if the audit passed."""
    # Imported here, as the Snakefile needs only `MARK`, and would pay for polars at every start.
    import polars as pl

    checks = pl.read_parquet(findings / "checks.parquet", glob=False)
    if not (failed := checks.filter("privacy", outcome="fail")["check"].to_list()):
        return ""
    return (
        f"This model failed its privacy audit ({', '.join(failed).lower()}). "
        "Handle the model and its rows as you would the patients' records.\n"
    )


def marked(rows: "pl.DataFrame") -> "pl.DataFrame":
    return rows.with_columns(failed_privacy_audit=True)
