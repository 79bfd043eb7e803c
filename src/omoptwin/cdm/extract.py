"""An extract: the folder into which one job streams the CDM, for later jobs to work through.

Each table is one Parquet file. A clinical table's rows carry a bucket, a hash of person_id, and
are laid out so that a range of buckets is read without the rest. A person's rows of every table
share a bucket, so a group of buckets is a small hospital that can be worked on alone.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import pairwise
from math import ceil
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from omoptwin.splits import folds

S = TypeVar("S")
T = TypeVar("T")

BUCKETS = 1024
ROWS_IN_MEMORY = 2_000_000
MOST_WORKERS = 3
ROW_GROUP = 32_768
# No study can have this seed, so buckets are independent of every split.
SEED = 2**32


def bucket_of(person_ids: pl.Series) -> pl.Series:
    return pl.Series("bucket", folds(person_ids, SEED, BUCKETS).astype(np.uint16))


def _gathered(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The same rows in large frames, so that each row group spans few buckets."""
    held: list[pl.DataFrame] = []
    rows = 0
    for batch in batches:
        held.append(batch)
        rows += batch.height
        if rows >= ROWS_IN_MEMORY:
            yield pl.concat(held, rechunk=True)
            held, rows = [], 0
    if held:
        yield pl.concat(held, rechunk=True)


class BucketWriter(AbstractContextManager["BucketWriter"]):
    """Appends large frames with a person_id to a table. Write one at least, even if empty."""

    def __init__(self, folder: Path, name: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{name}.parquet"
        self._file: pq.ParquetWriter | None = None

    def write(self, frame: pl.DataFrame) -> None:
        buckets = bucket_of(frame["person_id"])
        table = frame.with_columns(buckets)[np.argsort(buckets.to_numpy(), stable=True)].to_arrow()
        self._file = self._file or pq.ParquetWriter(
            self._path,
            table.schema,
            compression="lz4",
            use_dictionary=["bucket"],
            write_statistics=["bucket"],
        )
        self._file.write_table(table, row_group_size=ROW_GROUP)

    def __exit__(self, *_: object) -> None:
        if self._file:
            self._file.close()


def write_buckets(batches: Iterable[pl.DataFrame], folder: Path, name: str) -> None:
    """Streams frames with a person_id into the table `name`. One frame at least, even if empty."""
    with BucketWriter(folder, name) as writer:
        for frame in _gathered(batches):
            writer.write(frame)


def has_table(folder: Path, name: str) -> bool:
    return (folder / f"{name}.parquet").exists()


def scan(folders: Path | Sequence[Path], name: str, buckets: range | None = None) -> pl.LazyFrame:
    """A table of one extract, or of the folders of a split job; all of it, or some buckets."""
    folders = [folders] if isinstance(folders, Path) else folders
    files = [folder / f"{name}.parquet" for folder in folders]
    rows = pl.scan_parquet(files, glob=False, hive_partitioning=False)
    if buckets is not None:
        rows = rows.filter(pl.col("bucket").is_between(buckets.start, buckets.stop - 1))
    return rows.drop("bucket", strict=False)


def count_rows(folders: Path | Sequence[Path], name: str) -> int:
    return int(scan(folders, name).select(pl.len()).collect().item())


def bucket_groups(rows: int, part: int = 0, parts: int = 1) -> list[range]:
    """The buckets of job `part` (from 0), in groups of bounded size, given all jobs' `rows`."""
    first, stop = BUCKETS * part // parts, BUCKETS * (part + 1) // parts
    count = min(max(ceil(rows / parts / ROWS_IN_MEMORY), 1), stop - first)
    edges = (first + (stop - first) * i // count for i in range(count + 1))
    return [range(start, end) for start, end in pairwise(edges)]


def in_parallel(work: Callable[[S], T], parts: Iterable[S]) -> Iterator[T]:
    """The work's results in order, a few parts at a time: numpy and pyarrow use one core each."""
    workers = min(pl.thread_pool_size(), MOST_WORKERS)
    with ThreadPoolExecutor(workers) as pool:
        running: deque[Future[T]] = deque()
        for part in parts:
            running.append(pool.submit(work, part))
            if len(running) > workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
