"""A one-machine Slurm on loopback, from Debian's packages."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

# Snakemake's job-step plugin removes SLURM_CONF, so the file has to be at its default place.
CONFIGURATION = Path("/etc/slurm/slurm.conf")
MARK = "ClusterName=omoptwintest"


def can_start():
    """Never on a machine that has a Slurm of its own."""
    ours = not CONFIGURATION.exists() or CONFIGURATION.read_text().startswith(MARK)
    return bool(shutil.which("slurmctld")) and os.geteuid() == 0 and ours


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _wait_for(condition, what):
    for _ in range(300):
        if condition():
            return
        time.sleep(0.2)
    raise TimeoutError(f"{what} did not start")


@contextmanager
def running_slurm():
    """Gives the file in which Slurm lists its finished jobs."""
    host = socket.gethostname().split(".")[0]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        folder.chmod(0o755)
        lines = f"""{MARK}
            SlurmctldHost={host}(127.0.0.1)
            SlurmctldPort={_free_port()}
            SlurmdPort={_free_port()}
            CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
            SlurmUser=root
            AuthInfo=socket={folder}/munge.sock
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/slurmd.pid
            JobCompType=jobcomp/filetxt
            JobCompLoc={folder}/finished
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            SelectType=select/cons_tres
            SelectTypeParameters=CR_Core
            SchedulerParameters=batch_sched_delay=0,sched_interval=1
            SlurmdParameters=config_overrides
            MinJobAge=43200
            ReturnToService=2
            NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=32000
            PartitionName=main Nodes=ALL Default=YES State=UP"""
        CONFIGURATION.write_text("".join(f"{line.strip()}\n" for line in lines.splitlines()))
        stack.callback(CONFIGURATION.unlink)

        def start(*command):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            stack.callback(stack.enter_context(subprocess.Popen(command, **quiet)).terminate)

        subprocess.run(["mungekey", "--create", f"--keyfile={folder}/munge.key"], check=True)
        files = {
            "socket": "munge.sock",
            "key-file": "munge.key",
            "pid-file": "pid",
            "seed-file": "seed",
        }
        start(
            "munged", "--foreground", "--force", *(f"--{k}={folder / v}" for k, v in files.items())
        )
        _wait_for((folder / "munge.sock").exists, "munged")
        for name in ("state", "spool"):
            (folder / name).mkdir()
        start("slurmctld", "-D")
        start("slurmd", "-D")
        _wait_for(lambda: "idle\n" in subprocess.getoutput("sinfo -h -o %T") + "\n", "Slurm")
        stack.callback(subprocess.run, ["scancel", "--partition=main"])
        yield folder / "finished"
