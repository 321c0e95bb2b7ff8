"""PostgreSQL as sites run it: with TLS, with a socket, and behind PgBouncer. All on loopback."""

import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tenure.clock import Clock
from tests.support.postgres import PASSWORD, Postgres, free_port

ACCOUNT = pwd.getpwuid(os.geteuid()).pw_name
PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")

_ACCESS = """
local   all all                    peer
hostssl all certified 127.0.0.1/32 cert
hostssl all all       127.0.0.1/32 scram-sha-256
"""
_PGBOUNCER = """
[databases]
* = host=127.0.0.1 port={server_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
server_tls_sslmode = require
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
"""


@contextmanager
def strict_postgres():
    """Over TCP it takes TLS only. `server.folder` holds its socket and the certificates."""
    with tempfile.TemporaryDirectory(prefix="tenure-postgres-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        server = Postgres(folder)
        server.folder = folder
        signed = ("-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE")
        for subject, *more in (
            ("ca",),
            ("other-ca",),
            ("certified", *signed),
            ("server", *signed, "-addext", "subjectAltName=IP:127.0.0.1"),
        ):
            command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *more]
            command += ["-subj", f"/CN={subject}", "-keyout", f"{subject}.key"]
            command += ["-out", f"{subject}.pem"]
            subprocess.run(
                command, cwd=folder, check=True, capture_output=True, **server.as_account
            )
        (folder / "data/pg_hba.conf").write_text(_ACCESS)
        (folder / "socket").mkdir()
        (folder / "socket").chmod(0o777)
        server.settings = (
            f"-k {folder}/socket -c ssl=on -c ssl_ca_file={folder}/ca.pem "
            f"-c ssl_cert_file={folder}/server.pem -c ssl_key_file={folder}/server.key"
        )
        server.start()
        try:
            roles = (f'CREATE ROLE "{role}" LOGIN SUPERUSER' for role in ("certified", ACCOUNT))
            execute(server.new_database(), "; ".join(roles))
            yield server
        finally:
            server.stop()


def execute(url, statement):
    with psycopg.connect(url, password=PASSWORD, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def pgbouncer_before(server):
    """Yield its port. It has two connections to each database, and uses them in turn."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="tenure-pgbouncer-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "users").write_text(f'"tenure" "{PASSWORD}"\n')
        (folder / "ini").write_text(_PGBOUNCER.format(server_port=server.port, port=port))
        with subprocess.Popen([PGBOUNCER, "-q", "ini"], cwd=folder, **server.as_account) as process:
            try:
                for _ in Clock().polls(60):
                    try:
                        execute(f"postgresql://tenure@127.0.0.1:{port}/postgres", "SELECT 1")
                        break
                    except psycopg.OperationalError:
                        assert process.poll() is None, "PgBouncer did not start"
                yield port
            finally:
                process.terminate()
