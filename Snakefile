"""omoptwin: source -> cdm -> prepare -> train -> sample -> evaluate -> report."""

from snakemake.utils import min_version

min_version("9.0")


include: "workflow/project.smk"
include: "rules/cdm.smk"
include: "rules/labs.smk"
include: "rules/studies.smk"
include: "rules/journeys.smk"
include: "rules/labels.smk"
include: "rules/reports.smk"


report: "workflow/report.rst"


wildcard_constraints:
    study=NAME_PATTERN,
    cohort=NAME_PATTERN,
    part=r"\d+",


rule all:
    default_target: True
    input:
        [partial(study_targets, name) for name in PROJECT.studies],
        project_targets,


# What `omoptwin check` runs: everything that reads the source, and no training.
rule check:
    input:
        [partial(prepared_targets, name) for name in PROJECT.studies],
        expand("results/work/cohort/{cohort}", cohort=PROJECT.cohorts),


onstart:
    claim_folder()


onsuccess:
    announce_reports()


onerror:
    print("", *take_failures(), sep="\n", file=sys.stderr)
