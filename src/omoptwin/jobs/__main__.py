"""Runs one job: `python -m omoptwin.jobs SPEC LOG --input PATH... --output PATH...`."""

import argparse
import fcntl
import gc
import json
import logging
import os
import resource
import shutil
import sys
import time
from importlib import import_module
from pathlib import Path

from omoptwin.errors import InputError
from omoptwin.jobs.job import Job
from omoptwin.jobs.logs import record_failure, start_log
from omoptwin.jobs.places import CHECKPOINTS, OWN, REPORTS, short_hash

SNAKEMAKE, START = os.getppid(), time.monotonic()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def _execute(spec: dict[str, str], inputs: list[Path], outputs: list[Path]) -> None:
    # A job that outlived a killed run may still be writing these outputs.
    fcntl.flock(os.open(OWN / short_hash(outputs), os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX)

    checkpoints = CHECKPOINTS / short_hash(outputs)
    marks = [p.read_text() if p.suffix == ".sha" else p.stat().st_mtime_ns for p in inputs]
    os.environ["OMOPTWIN_CHECKPOINTS"] = str(checkpoints / short_hash([spec, marks]))

    # Snakemake would take a killed job's half-written output for a result, were it behind a
    # checkpoint. So an output gets its name only once all of them are whole.
    partial = {path: path.with_name(f".partial.{path.name}") for path in outputs}
    stamps = [path for path in outputs if path.suffix == ".sha"]
    try:
        for path in partial.values():
            _remove(path)
        job = Job(spec, inputs, [partial[path] for path in outputs if path not in stamps])
        import_module(f"omoptwin.jobs.{spec['job']}").main(job)
        for stamp in stamps:
            from omoptwin.jobs.digest import digest

            ordered = not spec["job"].startswith("extract")
            partial[stamp].write_text(digest(partial[stamp.with_suffix("")], ordered=ordered))
        if os.getppid() != SNAKEMAKE:
            sys.exit("Snakemake has ended, so it could not record what these outputs were made of.")
        for path in outputs:
            _remove(path)
            partial[path].rename(path)
        _remove(checkpoints)
    finally:
        for path in partial.values():
            _remove(path)


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("spec", type=json.loads)
    parser.add_argument("log", type=Path)
    parser.add_argument("--input", type=Path, nargs="*")
    parser.add_argument("--output", type=Path, nargs="+")
    arguments = parser.parse_args()

    # Snakemake gives torch and BLAS the job's threads through this variable.
    os.environ["POLARS_MAX_THREADS"] = os.environ.get("OMP_NUM_THREADS", "1")
    if arguments.output[0].parent != REPORTS:
        os.umask(0o077)
    start_log(arguments.log)
    try:
        _execute(arguments.spec, arguments.input, arguments.output)
    except (InputError, OSError) as error:
        logging.error("%s", error)
        record_failure(arguments.log, arguments.spec, str(error))
    except Exception as error:
        logging.exception("The job failed")
        cause = f"{type(error).__name__}: {error}\nThe details are in {arguments.log}."
        record_failure(arguments.log, arguments.spec, cause)
    else:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
        log = logging.getLogger("omoptwin.jobs")
        log.info("The job took %.2f s and %d MB", time.monotonic() - START, peak)
        return 0
    return 1


if __name__ == "__main__":
    status = main()
    # A last search of torch's and scikit-learn's objects for garbage would take a second.
    gc.freeze()
    sys.exit(status)
