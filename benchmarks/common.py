"""What the benchmarks share: the public data, the command line, and Markdown tables."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil

OMOPTWIN = Path(sys.executable).with_name("omoptwin")


def public(path):
    if not os.environ.get("OMOPTWIN_DATA"):
        sys.exit("Set OMOPTWIN_DATA to the folder of public data sets.")
    return Path(os.environ["OMOPTWIN_DATA"], path).resolve()


def show(title, header, rows):
    """Prints each row as it comes."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def own_peak():
    """In GB. `getrusage` would count the peak of the process that started this one."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20


class Cost(NamedTuple):
    seconds: float
    cpu: float
    gigabytes: float
    """The peak of the memory held by all of a command's processes together."""

    def __str__(self):
        return f"{self.seconds:.1f} s ({self.cpu:.1f} CPU s), {self.gigabytes:.2f} GB"


def watched(command, folder):
    before, start, peak = sum(psutil.Process().cpu_times()[2:4]), time.perf_counter(), 0
    with (folder / "log.txt").open("w") as log:
        process = psutil.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
        while (status := process.poll()) is None:
            try:
                tree = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in tree))
            except psutil.NoSuchProcess:
                continue
            time.sleep(min(0.01 + (time.perf_counter() - start) / 100, 0.2))
    if status:
        sys.exit((folder / "log.txt").read_text())
    cpu = sum(psutil.Process().cpu_times()[2:4]) - before
    return Cost(time.perf_counter() - start, cpu, peak / 1e9)
