"""What a `journeys` study adds: the page of single patients with their twins."""

ADDED["journeys"] = lambda name: {"results": [f"results/studies/{name}/patients.html"]}


rule draw_patients:
    input:
        PREPARED,
        TRAINED,
    output:
        "results/studies/{study}/patients.html",
    params:
        spec=lambda w: study_spec("draw_patients", w.study, "patients_page:patients", title=w.study),
    resources:
        mem_mb=memory(2000, per_megabyte=50),
        runtime=minutes(20),
    log:
        "results/logs/{study}/draw_patients.log",
    conda:
        ENVIRONMENT
    shell:
        JOB
