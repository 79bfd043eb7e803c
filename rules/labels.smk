"""What a `labels` study adds: its graph, everyone's class, and the charts to label next."""

GRAPH = "results/work/tables/{study}.graph"
SCORED = ["predictions", "to_label"]

ADDED["labels"] = lambda name: {
    "tables": [GRAPH.format(study=name)],
    "results": [f"results/studies/{name}/{table}.parquet" for table in ["graph", *SCORED]],
}


rule build_graph:
    input:
        TRAINING,
    output:
        directory(GRAPH),
    params:
        spec=lambda w: study_spec("tabulate", w.study, "graph", training=True),
    resources:
        mem_mb=memory(2000, per_megabyte=400),
        runtime=minutes(60),
    log:
        "results/logs/{study}/build_graph.log",
    conda:
        ENVIRONMENT
    shell:
        JOB


localrules:
    publish_graph,
    publish_scored,


use rule publish_model as publish_graph with:
    input:
        GRAPH,
    output:
        "results/studies/{study}/graph.parquet",
    params:
        spec=lambda w: spec("publish", stage="tables", file="graph.parquet"),
    log:
        "results/logs/{study}/publish_graph.log",


use rule publish_model as publish_scored with:
    wildcard_constraints:
        scored="|".join(SCORED),
    input:
        "results/work/samples/{study}",
    output:
        "results/studies/{study}/{scored}.parquet",
    params:
        spec=lambda w: spec("publish", stage="samples", file=f"{w.scored}.parquet"),
    log:
        "results/logs/{study}/publish_{scored}.log",
