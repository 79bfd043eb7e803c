"""Named frames, and the folder of Parquet files in which one job hands them to the next."""

from pathlib import Path

import polars as pl

Tables = dict[str, pl.DataFrame]


def write_tables(tables: Tables, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in tables.items():
        frame.write_parquet(folder / f"{name}.parquet")


def read_tables(folder: Path) -> Tables:
    return {
        path.stem: pl.read_parquet(path, glob=False) for path in sorted(folder.glob("*.parquet"))
    }
