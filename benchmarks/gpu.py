"""Trains each study's networks on the CPU and on a GPU. Needs only torch and numpy.

PYTHONPATH=src python benchmarks/gpu.py [STEPS]
"""

import runpy
import sys
import time
from pathlib import Path

import torch

from omoptwin.nn.training import generator


def seconds(workload, device, steps):
    # The first steps pay for loading kernels.
    workload(generator(0, device), 10)
    start = time.perf_counter()
    workload(generator(1, device), steps)
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def main(steps):
    torch.set_num_threads(1)
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    print(f"| {steps} steps | One CPU thread, s | {gpu or 'No GPU here'}, s |\n|---|---|---|")
    for path in sorted(Path(__file__).with_name("workloads").glob("*.py")):
        workload = runpy.run_path(str(path))["workload"]
        on_gpu = f"{seconds(workload, 'cuda', steps):.2f}" if gpu else ""
        print(f"| {path.stem} | {seconds(workload, 'cpu', steps):.2f} | {on_gpu} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300)
