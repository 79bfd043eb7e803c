"""From the source to drug eras and cohorts."""

from omoptwin.cdm.needs import DRUG_TABLES

DRUGS = "results/work/drugs/all"
ERAS = expand("results/work/eras/{part}", part=PARTS)


rule simulate_demo:
    output:
        directory(DEMO),
    params:
        spec=lambda w: spec("simulate_demo", patients=PROJECT.source.demo.patients, seed=PROJECT.seed),
    resources:
        mem_mb=memory(2000),
        runtime=minutes(60),
    log:
        "results/logs/simulate_demo.log",
    conda:
        ENVIRONMENT
    shell:
        JOB


rule extract_drugs:
    input:
        FROM_DEMO,
    output:
        directory(DRUGS),
        f"{DRUGS}.sha",
    params:
        spec=lambda w: source_spec("extract_drugs", DRUG_TABLES),
    resources:
        mem_mb=memory(3000),
        runtime=minutes(240),
    log:
        "results/logs/extract_drugs.log",
    conda:
        ENVIRONMENT
    shell:
        JOB


rule build_eras:
    input:
        stamped(DRUGS),
    output:
        directory("results/work/eras/{part}"),
    params:
        spec=lambda w: spec("build_eras", source=dump(SOURCE), part=int(w.part)),
    resources:
        mem_mb=memory(4000),
        runtime=minutes(60),
    log:
        "results/logs/build_eras.{part}.log",
    conda:
        ENVIRONMENT
    shell:
        JOB


rule publish_eras:
    input:
        ERAS,
    output:
        "results/cdm/drug_eras.parquet",
    params:
        spec=lambda w: spec("publish_eras"),
    resources:
        mem_mb=memory(3000),
        runtime=minutes(30),
    log:
        "results/logs/publish_eras.log",
    conda:
        ENVIRONMENT
    shell:
        JOB


rule extract_cohort:
    input:
        FROM_DEMO,
    output:
        directory("results/work/records/{cohort}"),
        "results/work/records/{cohort}.sha",
    params:
        spec=lambda w: source_spec(
            "extract_cohort",
            PROJECT.cohorts[w.cohort].tables(),
            subject=f"cohort '{w.cohort}'",
            cohort=dump(PROJECT.cohorts[w.cohort]),
            files=file_fingerprint(*PROJECT.cohorts[w.cohort].files()),
        ),
    resources:
        mem_mb=memory(3000),
        runtime=minutes(240),
    log:
        "results/logs/extract_cohort.{cohort}.log",
    conda:
        ENVIRONMENT
    shell:
        JOB


rule build_cohort:
    input:
        stamped("results/work/records/{cohort}"),
    output:
        directory("results/work/cohort/{cohort}"),
    params:
        spec=lambda w: spec(
            "build_cohort", subject=f"cohort '{w.cohort}'", cohort=dump(PROJECT.cohorts[w.cohort])
        ),
    resources:
        mem_mb=memory(3000, per_megabyte=2),
        runtime=minutes(60),
    log:
        "results/logs/build_cohort.{cohort}.log",
    conda:
        ENVIRONMENT
    shell:
        JOB


rule publish_cohort:
    localrule: True
    input:
        "results/work/cohort/{cohort}",
    output:
        "results/cohorts/{cohort}.parquet",
    params:
        spec=lambda w: spec("publish", stage="cohort", file="rows.parquet"),
    log:
        "results/logs/publish_cohort.{cohort}.log",
    conda:
        ENVIRONMENT
    shell:
        JOB
