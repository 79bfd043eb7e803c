"""A throw-away PostgreSQL on loopback, for the tests and for benchmarks/postgres.py."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

OWNER_PASSWORD = "owner-of-a-test-server"


def programs():
    """The folder of the server's programs, which Debian keeps off the PATH; None if absent."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


@contextmanager
def running_server():
    """Gives the owner's connection. The server refuses to run as root."""
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="omoptwin-pg-", dir="/tmp") as name:
        folder = Path(name)
        (folder / "password").write_text(OWNER_PASSWORD)
        if user:
            for path in (folder, folder / "password"):
                shutil.chown(path, user)

        def run(program, *arguments):
            command = [programs() / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        run(
            "initdb",
            "--username=owner",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--no-sync",
            "--no-locale",
            "--encoding=UTF8",
        )
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off -c TimeZone=UTC"
        run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")
        try:
            with psycopg.connect(
                host="127.0.0.1",
                port=port,
                dbname="postgres",
                user="owner",
                password=OWNER_PASSWORD,
                autocommit=True,
            ) as owner:
                yield owner
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
