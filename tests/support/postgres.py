"""A private PostgreSQL server on loopback, with a new database for each test."""

import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

PASSWORD = "canary-database-password"


def server_programs():
    """The folder of initdb and pg_ctl, which Debian keeps off the PATH."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(initdb).parent for initdb in found if initdb), None)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    def __init__(self, folder):
        self.port = free_port()
        self.settings = "-k ''"
        self._folder = folder
        self._numbers = itertools.count()
        # The server refuses to run as root.
        self._account = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        (folder / "password").write_text(PASSWORD)
        if self._account:
            for path in (folder, folder / "password"):
                os.chown(path, self._account.pw_uid, self._account.pw_gid)
        self._run(
            "initdb",
            "-U",
            "tenure",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "-E",
            "UTF8",
            "--locale=C",
            "-N",
        )

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -c fsync=off -c max_connections=200"
        self._run("pg_ctl", "start", "--wait", "-l", "log", "-o", f"{options} {self.settings}")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "-m", "immediate")

    def new_database(self):
        """Return its URL, without the password."""
        name = f"ledger{next(self._numbers)}"
        server = f"postgresql://tenure@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", password=PASSWORD, autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    @property
    def as_account(self):
        who = self._account
        return {"user": who.pw_uid, "group": who.pw_gid, "extra_groups": []} if who else {}

    def _run(self, program, *arguments):
        command = [server_programs() / program, "-D", "data", *arguments]
        done = subprocess.run(
            command, cwd=self._folder, capture_output=True, text=True, **self.as_account
        )
        assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory(prefix="tenure-postgres-") as folder:
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()
