"""The pages."""


rule write_report:
    wildcard_constraints:
        study=studies_of(other=True),
    input:
        PREPARED,
        "results/work/findings/{study}",
        lambda w: added(w.study, "findings"),
        lambda w: added(w.study, "shown"),
    output:
        report("results/reports/{study}.html", caption="../workflow/study.rst", category="Studies"),
        "results/reports/{study}.parquet",
        "results/reports/{study}.checks.parquet",
        "results/work/summaries/{study}.json",
    params:
        spec=lambda w: study_spec(
            "report", w.study, "report", min_cell_count=PROJECT.min_cell_count, title=w.study
        ),
    resources:
        mem_mb=memory(1000),
        runtime=minutes(10),
    log:
        "results/logs/{study}/report.log",
    conda:
        ENVIRONMENT
    shell:
        JOB


rule index:
    localrule: True
    input:
        expand("results/work/summaries/{study}.json", study=PROJECT.studies),
    output:
        "results/reports/index.html",
    params:
        spec=lambda w: spec("index", studies=list(PROJECT.studies)),
    log:
        "results/logs/index.log",
    conda:
        ENVIRONMENT
    shell:
        JOB
