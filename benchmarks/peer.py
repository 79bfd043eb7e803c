"""Runs one peer with its default settings, in the peers' environment. `peers.py` calls it.

FOLDER holds `real.parquet` and `task.json`, and gets `synthetic.parquet` and `seconds.json`.
With `static` columns, the rows are visits in order, and `id` names the patient.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch


def sdv(name, real, categorical, static):
    from sdv import sequential, single_table
    from sdv.metadata import Metadata

    kinds = {c: {"sdtype": "categorical" if c in categorical else "numerical"} for c in real}
    table = {"columns": kinds}
    if static:
        table = {"columns": kinds | {"id": {"sdtype": "id"}}, "sequence_key": "id"}
    metadata = Metadata.load_from_dict({"tables": {"rows": table}})
    if static:
        model = sequential.PARSynthesizer(metadata, context_columns=static)
    else:
        model = getattr(single_table, f"{name}Synthesizer")(metadata)
    draw = model.sample_sequences if static else model.sample
    return lambda: model.fit({"rows": real}), lambda n: draw(n)["rows"]


def mostly(name, real, categorical, static):
    from mostlyai.engine import TabularARGN

    def argn(rows, **options):
        kinds = {c: "TABULAR_CATEGORICAL" for c in categorical if c in rows}
        kinds = {c: kinds.get(c, "TABULAR_NUMERIC_AUTO") for c in rows if c != "id"}
        return TabularARGN(tgt_encoding_types=kinds, random_state=1, **options)

    if not static:
        model = argn(real)
        return lambda: model.fit(real), model.sample
    patients, visits = real.drop_duplicates("id")[["id", *static]], real.drop(columns=static)
    first = argn(patients[static])
    second = argn(visits, tgt_context_key="id", ctx_data=patients, ctx_primary_key="id")

    def draw(n):
        new = first.sample(n).assign(id=np.arange(n))
        return second.sample(ctx_data=new).astype({"id": int}).merge(new, on="id")

    return lambda: (first.fit(patients[static]), second.fit(visits)), draw


if __name__ == "__main__":
    name, folder = sys.argv[1], Path(sys.argv[2])
    task, real = (
        json.loads((folder / "task.json").read_text()),
        pd.read_parquet(folder / "real.parquet"),
    )
    torch.manual_seed(1)
    np.random.seed(1)
    tool = mostly if name == "MOSTLY AI" else sdv
    fit, draw = tool(name, real, task["categorical"], task["static"])
    start = time.perf_counter()
    fit()
    fitted = time.perf_counter()
    rows = draw(task["n"])
    (folder / "seconds.json").write_text(json.dumps([fitted - start, time.perf_counter() - fitted]))
    rows.astype("string").to_parquet(folder / "synthetic.parquet")
