"""Which jobs run after each change, and that the results are then those of a clean run."""

import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import duckdb
import polars as pl
from postgres_server import programs, running_server
from projects import GLUCOSE, REPOSITORY, Project, assert_same_results, hospital, require

from omoptwin.demo.concepts import INGREDIENTS
from omoptwin.demo.trials import write_trials
from omoptwin.sources.schema import VOCABULARY_TABLES

PASSWORD = "a-password-to-look-for"
SETTINGS = {
    "source": {"path": "cdm"},
    "cohorts": {
        "ours": {
            "entry": {"condition": {"icd10cm": "I10"}},
            "features": {"age": "age", "sex": "sex"},
        }
    },
    "studies": {
        "glucose": GLUCOSE,
        "trial": {
            "kind": "trials",
            "data": "older_trial.parquet",
            "target": {"cohort": "ours"},
            "arm": "arm",
            "control": "standard",
            "time": "days",
            "event": "event",
            "covariates": ["age", "sex", "gfr"],
            "condition_on": ["age", "sex"],
        },
    },
}
IS_GLUCOSE = pl.col("measurement_concept_id") == 3004501
EXTRACTION = {"extract_drugs", "extract_lab:glucose", "extract_cohort", "survey_labs"}
# The survey counts every lab, so the page that shows it may follow any measurement.
SURVEY_PAGE = {"write_report:glucose", "index"}
REBUILDING = {"build_eras", "publish_eras", "build_series:glucose", "prepare_labs:glucose"}


def of(study, *rules):
    return {f"{rule}:{study}" for rule in rules}


def training(jobs):
    return {job.split(":")[1] for job in jobs if job.startswith("train:")}


class Site:
    """The hospital's tables, which `export` writes anew into the project's store."""

    def __init__(self, project, stack):
        self.project, self.stack, self.tables, self.store = project, stack, hospital(1500), "files"

    def configure(self, change):
        settings = self.project.settings()
        change(settings)
        self.project.write(settings)

    def export(self, *names):
        for name in names or self.tables:
            getattr(self, f"_to_{self.store}")(
                name, self.tables[name].sample(fraction=1, shuffle=True, seed=len(names))
            )

    def _to_files(self, name, rows):
        (self.project.folder / "cdm").mkdir(exist_ok=True)
        rows.write_parquet(self.project.folder / f"cdm/{name}.parquet")

    def _to_duckdb(self, name, rows):
        with duckdb.connect(self.project.folder / "cdm.duckdb") as database:
            database.register("given", rows)
            database.execute(f"CREATE OR REPLACE TABLE {name} AS FROM given")

    def _to_postgres(self, name, rows):
        table = f"{'vocab' if name in VOCABULARY_TABLES else 'cdm'}.{name}"
        rows.write_database(table, self.url, if_table_exists="replace", engine="adbc")

    def move_to(self, store):
        self.store, source = store, {"url": "duckdb:///cdm.duckdb"}
        if store == "postgres":
            require(programs(), "postgresql")
            self.owner = self.stack.enter_context(running_server())
            self.owner.execute(f"ALTER ROLE owner PASSWORD '{PASSWORD}'")
            self.owner.execute("CREATE SCHEMA cdm; CREATE SCHEMA vocab")
            self.url = f"postgresql://owner:{PASSWORD}@127.0.0.1:{self.owner.info.port}/postgres"
            source = {"url": self.url, "schema": "cdm", "vocabulary_schema": "vocab"}
        self.export()
        self.configure(lambda settings: settings.update(source=source))

    def add_unused_lab(self):
        rows = self.tables["measurement"]
        new = rows.head(50).with_columns(
            measurement_concept_id=pl.lit(77, rows.schema["measurement_concept_id"])
        )
        self.tables["measurement"] = pl.concat([rows, new])
        self.export("measurement")

    def correct_one_glucose(self):
        """In place where the store allows it. The value is the first of a training series."""
        series = pl.read_parquet(self.project.results / "studies/glucose/series.parquet")
        visit = series.filter(split="train")["visit_occurrence_id"][0]
        rows = self.tables["measurement"]
        own = rows.filter(IS_GLUCOSE, visit_occurrence_id=visit, unit_concept_id=8840)
        chosen = own.sort("measurement_date")["measurement_id"][0]
        value = pl.col("value_as_number")
        self.tables["measurement"] = rows.with_columns(value + (pl.col("measurement_id") == chosen))
        update = f"SET value_as_number = value_as_number + 1 WHERE measurement_id = {chosen}"
        if self.store == "postgres":
            self.owner.execute(f"UPDATE cdm.measurement {update}")
        elif self.store == "duckdb":
            with duckdb.connect(self.project.folder / "cdm.duckdb") as database:
                database.execute(f"UPDATE measurement {update}")
        else:
            self.export("measurement")

    def release_vocabulary(self):
        """It renames a drug that no model is conditioned on."""
        renamed = pl.col("concept_id") == INGREDIENTS["ibuprofen"]
        name = pl.when(renamed).then(pl.lit("Ibuprofen")).otherwise("concept_name")
        self.tables["concept"] = self.tables["concept"].with_columns(concept_name=name)
        self.export("concept")

    def edit(self, module, text):
        with (self.project.folder / "package/src/omoptwin" / module).open("a") as file:
            file.write(text)


def study(name, **settings):
    return lambda site: site.configure(lambda project: project["studies"][name].update(settings))


def add_study(settings):
    settings["studies"]["second"] = {**SETTINGS["studies"]["trial"], "target": None}


def case(name, change, *, at_most=None, only=None, trains=()):
    """`at_most` lists the jobs that may run; `only` names the one study whose jobs may."""
    return SimpleNamespace(name=name, change=change, at_most=at_most, only=only, trains=set(trains))


def in_every_store():
    return [
        case("no change", lambda site: None, at_most=set()),
        case("exported again", Site.export, at_most=EXTRACTION),
        case("an unused lab", Site.add_unused_lab, at_most=EXTRACTION | SURVEY_PAGE),
        case("one glucose value", Site.correct_one_glucose, only="glucose", trains=["glucose"]),
    ]


PAGES = of("glucose", "write_report") | of("trial", "write_report") | {"index"}
CASES = [
    *in_every_store(),
    case("a vocabulary release", Site.release_vocabulary, only="glucose"),
    case("a new target", study("trial", target="younger_trial.parquet"), only="trial"),
    case(
        "a report setting",
        lambda s: s.configure(lambda p: p.update(min_cell_count=11)),
        at_most=PAGES,
    ),
    case("a study's setting", study("trial", horizon=1000), only="trial", trains=["trial"]),
    case("a study added", lambda s: s.configure(add_study), only="second", trains=["second"]),
    case(
        "a study removed",
        lambda s: s.configure(lambda p: p["studies"].pop("second")),
        at_most={"index"},
    ),
    case("a comment", lambda s: s.edit("studies/trials/train.py", "# Why.\n"), at_most=set()),
    case(
        "a model's code",
        lambda s: s.edit("studies/trials/train.py", "A = 1\n"),
        only="trial",
        trains=["trial"],
    ),
    case("moved to DuckDB", lambda s: s.move_to("duckdb"), at_most=EXTRACTION | REBUILDING),
    *in_every_store(),
    case("moved to PostgreSQL", lambda s: s.move_to("postgres"), at_most=EXTRACTION | REBUILDING),
    *in_every_store(),
]


def test_each_change_reruns_what_it_alters_and_no_more(tmp_path):
    # A copy of the package, so that the test can edit its code.
    package = tmp_path / "project/package"
    for name in ("src", "rules", "workflow", "profiles", "envs"):
        shutil.copytree(REPOSITORY / name, package / name)
    shutil.copy(REPOSITORY / "Snakefile", package)
    environment = {"PYTHONPATH": str(package / "src")}
    project = Project(tmp_path / "project", SETTINGS, environment)
    write_trials(project.folder, 1)
    with ExitStack() as stack:
        site = Site(project, stack)
        site.export()
        assert training(project.run().jobs) == {"glucose", "trial"}
        for each in CASES:
            each.change(site)
            outcome = project.run()
            jobs, where = outcome.jobs, f"{each.name}, in {site.store}"
            assert training(jobs) == each.trains, where
            if each.at_most is not None:
                assert jobs <= each.at_most, where
            else:
                assert {job.split(":")[1] for job in jobs if ":" in job} == {each.only}, where
            assert PASSWORD not in outcome.text

    kept = [*project.results.rglob("*"), *(project.folder / ".snakemake").rglob("*")]
    assert not [file for file in kept if file.is_file() and PASSWORD.encode() in file.read_bytes()]

    clean = Project(tmp_path / "clean", {**project.settings(), "source": {"path": "cdm"}})
    write_trials(clean.folder, 1)
    site.project, site.store = clean, "files"
    site.export()
    clean.run()
    assert_same_results(project, clean)
