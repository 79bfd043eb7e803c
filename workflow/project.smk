"""The project's settings, and the functions that give each rule its spec and its inputs.

docs/running.md explains the pattern. In short: a job's spec holds its own settings, a hash of its
code and a fingerprint of what it reads from outside; `.sha` files cut off reruns where a job's
tables came out the same.
"""

import json
import os
import sys
from functools import cache, partial
from pathlib import Path

from omoptwin.config.base import NAME_PATTERN, CohortName, Run
from omoptwin.config.load import load_project
from omoptwin.errors import InputError
from omoptwin.jobs.code_hash import code_hash
from omoptwin.jobs.logs import take_failures
from omoptwin.jobs.places import FINGERPRINTS, PACKAGE, short_hash
from omoptwin.jobs.setup import claim_folder
from omoptwin.sources.cdm import open_cdm
from omoptwin.sources.locate import DEMO_DATABASE, locate
from omoptwin.studies.withheld import MARK

JOB = (
    f"PYTHONPATH={PACKAGE} exec python -P -m omoptwin.jobs "
    "{params.spec:q} {log:q} --input {input:q} --output {output:q}"
)
DEMO = str(DEMO_DATABASE.parent)

# Jobs run on the Python that runs Snakemake, also when its environment is not activated.
os.environ.update(PATH=os.pathsep.join([str(Path(sys.executable).parent), os.getenv("PATH")]))


def or_exit(function, *arguments):
    """Snakemake would wrap the message in a traceback of its own."""
    try:
        return function(*arguments)
    except InputError as error:
        sys.exit(f"Error: {error}")


# Not the `configfile` directive, which would merge the demo's studies into a user's file.
PROJECT = or_exit(
    load_project,
    workflow.overwrite_configfiles or [Path("config.yaml")],
    workflow.config_settings.config,
)
# `snakemake --report` would show it, with any password.
config.clear()
SOURCE = PROJECT.source and or_exit(locate, PROJECT.source)
PARTS = range(SOURCE.jobs if SOURCE else 0)
FROM_DEMO = [DEMO] if SOURCE and PROJECT.source.demo else []
ENVIRONMENT = "../envs/cpu.yaml"
TRAINING_ENVIRONMENT = "../envs/gpu.yaml" if PROJECT.device == "cuda" else ENVIRONMENT


# Resources


def memory(base, per_megabyte=0):
    """Megabytes for a job: more for larger inputs, and doubled at each retry."""

    def needed(wildcards, input, attempt):
        files = (file for path in input for file in Path(path).rglob("*.parquet"))
        size = sum(file.stat().st_size for file in files) / 2**20
        return int(base + per_megabyte * size) * 2 ** (attempt - 1)

    return needed


def minutes(standard, full=None):
    usual = full if full and PROJECT.effort == "full" else standard
    return lambda wildcards, attempt: usual * attempt


# Specs


def dump(section, **options):
    return section.model_dump(mode="json", by_alias=True, exclude_defaults=True, **options)


def spec(job, **settings):
    """One string, as Snakemake compares several params as a set and misses swapped values."""
    modules = [f"omoptwin.jobs.{job}", *settings.get("step", "").split(":")[:-1]]
    return json.dumps({"job": job, "code": code_hash(*modules), **settings})


def study_spec(job, name, step, *, training=False, **more):
    """`step` is a module of the study's package, or MODULE:FUNCTION."""
    study = PROJECT.studies[name]
    file, _, function = step.partition(":")
    if training:
        settings = {"training": dump(study, exclude=set(study.NOT_FOR_TRAINING))}
    else:
        settings = {"study": dump(study)}
    return spec(
        job,
        subject=f"study '{name}'",
        kind=study.kind,
        step=f"omoptwin.studies.{study.kind}.{file}:{function or file}",
        run=dump(PROJECT, include=set(Run.model_fields)),
        **settings,
        **more,
    )


@cache
def table_fingerprint(table):
    with open_cdm(SOURCE) as cdm:
        fingerprint = cdm.fingerprint([table])
    FINGERPRINTS.mkdir(parents=True, exist_ok=True)
    (FINGERPRINTS / table).write_text(fingerprint)
    return fingerprint


def source_spec(job, tables, **settings):
    # The demo is an input like any other. A cluster job's own Snakemake decides nothing, and must
    # not query the database again.
    watched = [] if FROM_DEMO else sorted(tables)
    marks = [or_exit(table_fingerprint, table) for table in watched if workflow.is_main_process]
    return spec(job, source=dump(SOURCE), watched=watched, version=short_hash(marks), **settings)


def in_demo(path):
    return bool(FROM_DEMO) and path.is_relative_to(DEMO)


@cache
def file_fingerprint(*paths):
    """Unlike Snakemake's own test, it notices a file replaced by an older one."""
    files = [f for path in paths if not in_demo(path) for f in (path, *sorted(path.rglob("*")))]
    stats = (file.stat() for file in files if file.is_file())
    return short_hash([(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats])


def study_files(name):
    return [data for data in PROJECT.studies[name].datasets().values() if isinstance(data, Path)]


def study_cohorts(name):
    datasets = PROJECT.studies[name].datasets().values()
    return sorted({data.cohort for data in datasets if isinstance(data, CohortName)})


def studies_of(*kinds, other=False):
    """A wildcard constraint for the studies of these kinds, or of all others."""
    names = [name for name, study in PROJECT.studies.items() if (study.kind in kinds) != other]
    return "|".join(names) or "(?!)"


# Inputs


def stamped(*folders):
    """Inputs that count as changed only when their hash does."""
    return [path for folder in folders for path in (ancient(folder), f"{folder}.sha")]


TRAINING = stamped("results/work/training/{study}")
PREPARED = [*TRAINING, *stamped("results/work/context/{study}")]
TRAINED = "results/work/trained/{study}"

ADDED = {}
"""By kind: a function from a study's name to the files of that kind's own rules, by layer."""


def added(name, layer):
    files = ADDED.get(PROJECT.studies[name].kind)
    return files(name).get(layer, []) if files else []


def extracts(name):
    cohorts = expand("results/work/records/{cohort}", cohort=study_cohorts(name))
    return [*cohorts, *added(name, "extracts")]


# Targets. Every intermediate file is listed: a failed job still records its new inputs, and would
# not be tried again while the files below it exist.


def prepared_targets(name, wildcards):
    checkpoints.extracted.get(study=name)
    checkpoints.prepared.get(study=name)
    hashed = [*extracts(name), f"results/work/training/{name}", f"results/work/context/{name}"]
    return [
        f"results/work/extracted/{name}",
        f"results/work/prepared/{name}",
        *hashed,
        *(f"{folder}.sha" for folder in hashed),
        *expand("results/work/cohort/{cohort}", cohort=study_cohorts(name)),
        *added(name, "built"),
    ]


def study_targets(name, wildcards):
    study = PROJECT.studies[name]
    drawn = [f"results/work/samples/{name}", *multiext(f"results/studies/{name}/", "synthetic.parquet", "withheld")]
    return [
        *prepared_targets(name, wildcards),
        *(file for layer in ("tables", "findings", "results") for file in added(name, layer)),
        *(f"results/studies/{name}/{table}.parquet" for table in study.PUBLISHED),
        *(drawn if study.GENERATES else []),
        f"results/work/trained/{name}",
        f"results/work/findings/{name}",
        f"results/work/summaries/{name}.json",
        *multiext(f"results/studies/{name}/", "model", "private"),
        *multiext(f"results/reports/{name}", ".html", ".parquet", ".checks.parquet"),
    ]


def project_extracts():
    """Of every cohort, and of the drugs if a study needs them or there is nothing else to do."""
    used = any(DRUGS in extracts(name) for name in PROJECT.studies)
    drugs = SOURCE and (used or not (PROJECT.studies or PROJECT.cohorts))
    return [*expand("results/work/records/{cohort}", cohort=PROJECT.cohorts), *[DRUGS] * bool(drugs)]


def project_targets(wildcards):
    checkpoints.all_extracted.get()
    for name in PROJECT.studies:
        prepared_targets(name, wildcards)
    return [
        "results/work/all_extracted",
        *FROM_DEMO,
        *project_extracts(),
        *([*ERAS, "results/cdm/drug_eras.parquet"] if DRUGS in project_extracts() else []),
        *expand("results/work/cohort/{cohort}", cohort=PROJECT.cohorts),
        *expand("results/cohorts/{cohort}.parquet", cohort=PROJECT.cohorts),
        "results/reports/index.html",
    ]


def announce_reports():
    for name in PROJECT.studies:
        if (mark := Path(f"results/studies/{name}/withheld", MARK)).exists():
            print(f"\nStudy '{name}': {mark.read_text()}They are in {mark.parent}.")
    index = Path("results/reports/index.html")
    if index.exists() and "check" not in workflow.dag_settings.targets:
        print(f"\nReports: {index.resolve()}")
