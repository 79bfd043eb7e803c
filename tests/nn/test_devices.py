"""What can be checked of GPU training without a GPU."""

import runpy
import subprocess
import sys

import pytest
import torch
from projects import REPOSITORY

from omoptwin.nn.training import generator

KINDS = ["labs", "trials", "journeys", "treatments", "labels"]


def workload(kind):
    return runpy.run_path(str(REPOSITORY / f"benchmarks/workloads/{kind}.py"))["workload"]


@pytest.mark.parametrize("kind", KINDS)
def test_training_makes_no_tensor_on_the_default_device(kind):
    """With a GPU, the default device is the wrong one. Here "meta" plays that part."""
    rng, train = generator(0), workload(kind)
    before = rng.get_state()
    with torch.device("meta"):
        train(rng, 2)
    assert not torch.equal(rng.get_state(), before)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU")
@pytest.mark.parametrize("kind", KINDS)
def test_training_runs_on_a_gpu(kind):
    torch.cuda.reset_peak_memory_stats()
    workload(kind)(generator(0, "cuda"), 10)
    assert torch.cuda.max_memory_allocated() > 0


def test_training_needs_only_torch_and_numpy():
    script = (
        "import pathlib, runpy, sys\n"
        "for path in pathlib.Path('benchmarks/workloads').glob('*.py'): runpy.run_path(str(path))\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=REPOSITORY, text=True)
    assert "omoptwin.studies.labs.fitting" in loaded
    assert not {"polars", "scipy", "sklearn", "pydantic", "safetensors"} & set(loaded.split())
