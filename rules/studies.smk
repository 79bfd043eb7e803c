"""The steps that every study has."""


# Snakemake reruns all that lies below a scheduled job, even if its output comes out the same. It
# plans anew after a checkpoint, and by then the `.sha` files tell what has really changed.
checkpoint extracted:
    localrule: True
    input:
        lambda w: [f"{folder}.sha" for folder in extracts(w.study)],
    output:
        touch("results/work/extracted/{study}"),


checkpoint all_extracted:
    localrule: True
    input:
        [f"{folder}.sha" for folder in project_extracts()],
    output:
        touch("results/work/all_extracted"),


rule prepare:
    wildcard_constraints:
        study=studies_of("labs", other=True),
    input:
        lambda w: expand("results/work/cohort/{cohort}", cohort=study_cohorts(w.study)),
        lambda w: FROM_DEMO if any(map(in_demo, study_files(w.study))) else [],
    output:
        directory("results/work/training/{study}"),
        directory("results/work/context/{study}"),
        "results/work/training/{study}.sha",
        "results/work/context/{study}.sha",
    params:
        spec=lambda w: study_spec(
            "prepare", w.study, "prepare", files=file_fingerprint(*study_files(w.study))
        ),
    resources:
        mem_mb=memory(3000, per_megabyte=10),
        runtime=minutes(30),
    log:
        "results/logs/{study}/prepare.log",
    conda:
        ENVIRONMENT
    shell:
        JOB


use rule prepare as prepare_labs with:
    wildcard_constraints:
        study=studies_of("labs"),
    input:
        lambda w: series_parts(w.study),
    params:
        spec=lambda w: study_spec(
            "prepare_labs", w.study, "prepare", files=file_fingerprint(*study_files(w.study))
        ),
    threads: 2


checkpoint prepared:
    localrule: True
    input:
        "results/work/training/{study}.sha",
        "results/work/context/{study}.sha",
    output:
        touch("results/work/prepared/{study}"),


rule train:
    input:
        TRAINING,
        lambda w: added(w.study, "tables"),
    output:
        directory(TRAINED),
    params:
        spec=lambda w: study_spec("train", w.study, "train", training=True),
    # Before the short jobs, which then fill the other cores while the longest training ends.
    priority: 1
    resources:
        mem_mb=memory(3000, per_megabyte=100),
        runtime=minutes(60, full=1440),
    log:
        "results/logs/{study}/train.log",
    conda:
        TRAINING_ENVIRONMENT
    shell:
        JOB


rule sample:
    input:
        PREPARED,
        TRAINED,
        lambda w: added(w.study, "tables"),
    output:
        directory("results/work/samples/{study}"),
    params:
        spec=lambda w: study_spec("sample", w.study, "sample"),
    resources:
        mem_mb=memory(3000, per_megabyte=50),
        runtime=minutes(30, full=240),
    group:
        "assess"
    log:
        "results/logs/{study}/sample.log",
    conda:
        ENVIRONMENT
    shell:
        JOB


rule evaluate:
    input:
        PREPARED,
        TRAINED,
        lambda w: added(w.study, "tables"),
        lambda w: f"results/work/samples/{w.study}" if PROJECT.studies[w.study].GENERATES else [],
    output:
        directory("results/work/findings/{study}"),
    params:
        spec=lambda w: study_spec("evaluate", w.study, "evaluate"),
    resources:
        mem_mb=memory(3000, per_megabyte=100),
        runtime=minutes(60, full=720),
    group:
        "assess"
    log:
        "results/logs/{study}/evaluate.log",
    conda:
        ENVIRONMENT
    shell:
        JOB


localrules:
    publish_model,
    publish_samples,
    publish_table,


rule publish_model:
    input:
        TRAINED,
        lambda w: f"results/work/findings/{w.study}" if PROJECT.studies[w.study].GENERATES else [],
    output:
        directory("results/studies/{study}/model"),
        directory("results/studies/{study}/private"),
    params:
        spec=lambda w: spec("publish_model"),
    log:
        "results/logs/{study}/publish_model.log",
    conda:
        ENVIRONMENT
    shell:
        JOB


use rule publish_model as publish_samples with:
    input:
        "results/work/samples/{study}",
        "results/work/findings/{study}",
    output:
        "results/studies/{study}/synthetic.parquet",
        directory("results/studies/{study}/withheld"),
    params:
        spec=lambda w: spec("publish_samples"),
    log:
        "results/logs/{study}/publish_samples.log",


use rule publish_model as publish_table with:
    wildcard_constraints:
        table="|".join({t: 0 for s in PROJECT.studies.values() for t in s.PUBLISHED}) or "(?!)",
    input:
        stamped("results/work/context/{study}"),
    output:
        "results/studies/{study}/{table}.parquet",
    params:
        spec=lambda w: spec("publish", stage="context", file=f"published/{w.table}.parquet"),
    log:
        "results/logs/{study}/publish_{table}.log",
