"""Eras, series and the KS ranking at hospital scale, each beside a reference in the same run.

python benchmarks/scale.py [pipeline] [eras] [ks] [--size 0.2] [--folder KEEP_INPUT_HERE]
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import polars as pl
from common import OMOPTWIN, watched
from scipy.stats import ks_2samp

from omoptwin.attrition import Attrition
from omoptwin.cdm.eras import dated_exposures, merge_eras
from omoptwin.demo.hospital import hospital_chunks
from omoptwin.demo.vocabulary import vocabulary_tables
from omoptwin.metrics.ranking import holm, ks_ranking
from omoptwin.tables import write_tables

CORES = 2
PROJECT = """
source: {path: ../cdm}
studies:
  glucose: {kind: labs, measurement: {loinc: 2345-7}}
"""
CONTENTS = """
SELECT descendant_concept_id AS drug_concept_id, ancestor_concept_id AS member_id
FROM concept_ancestor JOIN concept ON concept_id = ancestor_concept_id
WHERE concept_class_id = 'Ingredient'
"""
ERAS = """
WITH dated AS (
    SELECT person_id, member_id, drug_exposure_start_date AS first,
        coalesce(drug_exposure_end_date, first + greatest(days_supply, 1)::INT) AS last
    FROM drug_exposure JOIN contents USING (drug_concept_id)
    WHERE coalesce(days_supply, 0) >= 0 AND last >= first
), paused AS (
    SELECT *, first - max(last) OVER (PARTITION BY person_id, member_id ORDER BY first, last
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS pause FROM dated
), numbered AS (
    SELECT *, sum(coalesce(pause > 30, true)::INT)
        OVER (PARTITION BY person_id, member_id ORDER BY first, last) AS era FROM paused
)
SELECT person_id, member_id, min(first) AS first, max(last) AS last, count(*) AS exposures,
    sum(CASE WHEN pause BETWEEN 1 AND 30 THEN pause - 1 ELSE 0 END)::BIGINT AS gap_days
FROM numbered GROUP BY person_id, member_id, era
"""
# Less than the pipeline does: no ATC levels, linking by date, attrition, split or ranking.
VECTORS = """
WITH daily AS (
    SELECT m.person_id, visit_occurrence_id, measurement_date AS day, avg(value_as_number) AS mean
    FROM measurement m JOIN visit_occurrence USING (visit_occurrence_id)
    WHERE measurement_concept_id = 3004501 AND unit_concept_id = 8840
        AND value_as_number IS NOT NULL AND visit_concept_id IN (9201, 262)
    GROUP BY 1, 2, 3
    QUALIFY row_number() OVER (PARTITION BY visit_occurrence_id ORDER BY day) <= 10
), series AS (
    SELECT person_id, visit_occurrence_id, list(mean ORDER BY day) AS means,
        min(day) AS first, max(day) AS last
    FROM daily GROUP BY ALL HAVING count(*) = 10
)
SELECT visit_occurrence_id, any_value(means), list(DISTINCT member_id)
FROM series s LEFT JOIN eras e
    ON s.person_id = e.person_id AND e.first <= s.last AND e.last >= s.first
GROUP BY visit_occurrence_id
"""


def write_cdm(folder: Path, measurements: int, exposures: int) -> None:
    """The demo hospital as Parquet parts of shuffled rows, cut to these sizes."""
    if (folder / "concept.parquet").exists():
        return
    wanted = {"measurement": measurements, "drug_exposure": exposures}
    others = ["person", "visit_occurrence", "observation_period"]
    for part, chunk in enumerate(hospital_chunks(patients=10**7, seed=1)):
        for name in [*others, *(name for name, left in wanted.items() if left)]:
            rows = chunk[name].sample(fraction=1, shuffle=True, seed=1)
            if name in wanted:
                rows = rows.head(wanted[name])
                wanted[name] -= rows.height
            write_tables({f"part-{part:03}": rows}, folder / name)
        if not any(wanted.values()):
            break
    write_tables(vocabulary_tables(), folder)


def views(cdm: Path) -> str:
    """SQL that names the tables of a folder."""
    paths = {path.stem: path / "*.parquet" if path.is_dir() else path for path in cdm.iterdir()}
    named = (f"CREATE VIEW {name} AS FROM '{path}';" for name, path in paths.items())
    settings = f"SET threads = {CORES}; SET enable_progress_bar = false;"
    return f"{settings} {''.join(named)} CREATE VIEW contents AS {CONTENTS};"


def timed(work: Callable[[], object], repeats: int = 1) -> tuple[float, float, object]:
    """The least wall and CPU seconds of some repeats, and the result."""
    walls, cpus = [], []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        result = work()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    return min(walls), min(cpus), result


def pipeline(folder: Path, size: float) -> str:
    measurements, exposures = round(50e6 * size), round(20e6 * size)
    folder /= f"pipeline-{size}"
    write_cdm(folder / "cdm", measurements, exposures)
    project = folder / "project"
    rmtree(project, ignore_errors=True)
    project.mkdir()
    (project / "config.yaml").write_text(PROJECT)
    targets = [f"results/studies/glucose/{name}.parquet" for name in ("drug_ranking", "series")]
    ours = watched([OMOPTWIN, "run", "--cores", str(CORES), *targets], project)
    series = pl.scan_parquet(project / targets[1])
    script = f"{views(folder / 'cdm')} CREATE TABLE eras AS {ERAS}; COPY ({VECTORS}) TO 'x.parquet'"
    sql = watched([sys.executable, "-c", f"import duckdb; duckdb.execute({script!r})"], folder)
    return (
        f"| {measurements:,} measurements and {exposures:,} exposures to eras, "
        f"{series.select(pl.len()).collect().item():,} series and ranked vectors "
        f"| 60 s, 4 GB at 50M and 20M | {ours} | DuckDB SQL, eras and vectors only: {sql} |"
    )


def compared(task: str, target: int, ours: tuple, reference: tuple, name: str) -> str:
    return (
        f"| {task} | {target}x | {reference[0] / ours[0]:.1f}x ({reference[1] / ours[1]:.1f}x by "
        f"CPU): {ours[0]:.2f} s | {name}: {reference[0]:.2f} s |"
    )


def eras(folder: Path, size: float) -> str:
    """Both sides start from exposures in memory, and must end with the same eras."""
    cdm = folder / f"eras-{size}"
    write_cdm(cdm, 1, round(5e6 * size))
    database = duckdb.connect()
    database.execute(views(cdm))
    dates = "drug_exposure_start_date, drug_exposure_end_date, days_supply::BIGINT AS days_supply"
    rows = database.sql(f"SELECT person_id, drug_concept_id, {dates} FROM drug_exposure").pl()
    rows = rows.cast({"person_id": pl.Int64, "drug_concept_id": pl.Int64}).rechunk()
    contents = database.sql("FROM contents").pl().cast(pl.Int64)
    database.execute("DROP VIEW drug_exposure; CREATE TABLE drug_exposure AS FROM rows")

    def build() -> pl.DataFrame:
        return merge_eras(dated_exposures(rows, contents, Attrition("")), contents, 30)

    ours = timed(build, 3)
    sql = timed(lambda: database.execute(f"CREATE OR REPLACE TABLE eras AS {ERAS}"), 3)
    expected = database.sql("FROM eras ORDER BY ALL").pl()
    assert all((a == b).all() for a, b in zip(ours[2], expected, strict=True)), "the eras differ"
    return compared(f"Eras from {rows.height:,} exposures", 3, ours, sql, "DuckDB window SQL")


def ks(folder: Path, size: float) -> str:
    """Drugs' shares fall as 1 / rank from a half, and one drug in ten shifts the mean."""
    rng = np.random.default_rng(1)
    series, drugs = 100_000, round(2000 * size)
    shares = 0.5 / np.arange(1, drugs + 1) ** 0.75
    rows = [rng.choice(series, round(share * series), replace=False) for share in shares]
    means = rng.lognormal(4.9, 0.25, series)
    for exposed in rows[::10]:
        means[exposed] += rng.normal(0, 10)
    means = means.round(1)
    ids = np.repeat(np.arange(drugs), [len(exposed) for exposed in rows])
    exposures = pl.DataFrame({"row": np.concatenate(rows), "concept_id": ids})
    exposures = exposures.sample(fraction=1, shuffle=True, seed=1)

    ours = timed(lambda: ks_ranking(means, exposures, min_exposed=20), 3)
    loop = timed(lambda: np.array([ks_2samp(means[r], np.delete(means, r))[:2] for r in rows]))
    found = ours[2].sort("concept_id")
    np.testing.assert_allclose(found["ks_statistic"], loop[2][:, 0], rtol=1e-9)
    np.testing.assert_allclose(found["p_adjusted"], holm(loop[2][:, 1]), rtol=1e-6, atol=1e-300)
    task = f"KS ranking of {drugs:,} drugs over {series:,} series ({exposures.height:,} pairs)"
    return compared(task, 10, ours, loop, "scipy loop")


def main() -> None:
    parts = {"pipeline": pipeline, "eras": eras, "ks": ks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--size", type=float, default=1.0, help="a share of the targets' sizes")
    parser.add_argument("--folder", type=Path, help="where to keep the generated input")
    given = parser.parse_args()
    print("| Task | Target | Measured | Reference |\n|---|---|---|---|")
    with TemporaryDirectory() as scratch:
        for name in given.parts or parts:
            print(parts[name]((given.folder or Path(scratch)).resolve(), given.size), flush=True)


if __name__ == "__main__":
    main()
