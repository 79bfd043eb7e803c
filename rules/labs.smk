"""What a `labs` study adds: its series, the two-stage search, and the paper's experiments."""

from omoptwin.cdm.needs import LAB_TABLES, SURVEY_TABLES
from omoptwin.config.labs import Series
from omoptwin.studies.labs.effort import BUDGETS

EXPERIMENTS = ["variants", "unseen", "augmentation"]
SURVEY = "results/work/survey/labs"
WIDE = expand("results/work/tables/{{study}}.wide.{part}", part=range(BUDGETS[PROJECT.effort].wide_jobs))
FINE = expand("results/work/tables/{{study}}.fine.{part}", part=range(BUDGETS[PROJECT.effort].fine_jobs))

from_cdm = lambda name: PROJECT.studies[name].data is None
with_drugs = lambda name: from_cdm(name) and PROJECT.studies[name].drugs is not None
series_settings = lambda name: dump(PROJECT.studies[name], include=set(Series.model_fields))
series_parts = lambda name: [f"results/work/series/{name}.{part}" for part in PARTS] * from_cdm(name)

ADDED["labs"] = lambda name: {
    "extracts": [f"results/work/lab/{name}", SURVEY] * from_cdm(name) + [DRUGS] * with_drugs(name),
    "built": ERAS * with_drugs(name) + series_parts(name),
    "tables": expand([*WIDE, *FINE], study=name),
    "findings": [f"results/work/findings/{name}.{experiment}" for experiment in EXPERIMENTS],
    "shown": stamped(SURVEY) * from_cdm(name),
}


rule extract_lab:
    input:
        FROM_DEMO,
    output:
        directory("results/work/lab/{study}"),
        "results/work/lab/{study}.sha",
    params:
        spec=lambda w: source_spec(
            "extract_lab", LAB_TABLES, subject=f"study '{w.study}'", series=series_settings(w.study)
        ),
    resources:
        mem_mb=memory(3000),
        runtime=minutes(240),
    log:
        "results/logs/{study}/extract_lab.log",
    conda:
        ENVIRONMENT
    shell:
        JOB


rule survey_labs:
    input:
        FROM_DEMO,
    output:
        directory(SURVEY),
        f"{SURVEY}.sha",
    params:
        spec=lambda w: source_spec("survey_labs", SURVEY_TABLES),
    resources:
        mem_mb=memory(3000),
        runtime=minutes(120),
    log:
        "results/logs/survey_labs.log",
    conda:
        ENVIRONMENT
    shell:
        JOB


rule build_series:
    input:
        stamped("results/work/lab/{study}"),
        lambda w: ERAS * with_drugs(w.study),
    output:
        directory("results/work/series/{study}.{part}"),
    params:
        spec=lambda w: spec(
            "build_series",
            subject=f"study '{w.study}'",
            series=series_settings(w.study),
            part=int(w.part),
            parts=len(PARTS),
        ),
    threads: 2
    resources:
        mem_mb=memory(4000),
        runtime=minutes(60),
    log:
        "results/logs/{study}/build_series.{part}.log",
    conda:
        ENVIRONMENT
    shell:
        JOB


rule search_wide:
    input:
        TRAINING,
    output:
        directory("results/work/tables/{study}.wide.{part}"),
    params:
        spec=lambda w: study_spec(
            "tabulate", w.study, "search:wide", training=True, arguments=[int(w.part)]
        ),
    priority: 1
    resources:
        mem_mb=memory(2000, per_megabyte=50),
        runtime=minutes(60, full=720),
    log:
        "results/logs/{study}/search_wide.{part}.log",
    conda:
        TRAINING_ENVIRONMENT
    shell:
        JOB


use rule search_wide as search_fine with:
    input:
        TRAINING,
        WIDE,
    output:
        directory("results/work/tables/{study}.fine.{part}"),
    params:
        spec=lambda w: study_spec(
            "tabulate", w.study, "search:fine", training=True, arguments=[int(w.part)]
        ),
    log:
        "results/logs/{study}/search_fine.{part}.log",


rule experiment:
    wildcard_constraints:
        experiment="|".join(EXPERIMENTS),
    input:
        PREPARED,
        TRAINED,
        FINE,
    output:
        directory("results/work/findings/{study}.{experiment}"),
    params:
        spec=lambda w: study_spec("evaluate", w.study, w.experiment),
    resources:
        mem_mb=memory(3000, per_megabyte=50),
        runtime=minutes(60, full=720),
    log:
        "results/logs/{study}/{experiment}.log",
    conda:
        TRAINING_ENVIRONMENT
    shell:
        JOB
