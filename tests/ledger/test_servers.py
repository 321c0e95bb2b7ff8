"""A ledger behind TLS, a socket, several hosts or PgBouncer: from the host, a job and AWX."""

import shutil
from urllib.parse import quote

import pytest

from tenure.errors import InvalidError
from tenure.model.ledger_url import LedgerUrl
from tests.awx.stand_in import Awx
from tests.ledger.servers import PGBOUNCER, execute, pgbouncer_before, strict_postgres
from tests.support.lab import Lab
from tests.support.machine import need
from tests.support.postgres import PASSWORD, free_port, server_programs

FORMS = {
    "verify-full": "tenure@127.0.0.1:{port}/{name}?sslmode=verify-full&sslrootcert=db/ca.pem",
    "client certificate": "certified@127.0.0.1:{port}/{name}?sslmode=verify-full"
    "&sslrootcert=db/ca.pem&sslcert=db/certified.pem&sslkey=db/certified.key",
    "socket": "/{name}?host={socket}&port={port}",
    "several hosts": "127.0.0.1:{closed},{encoded_socket}:{port}/{name}",
    "pgbouncer": "tenure@127.0.0.1:{pooler}/{name}",
}


@pytest.fixture(scope="module")
def server():
    need(server_programs() and shutil.which("openssl"), "a PostgreSQL server and openssl")
    with strict_postgres() as server:
        yield server


@pytest.fixture(scope="module")
def pooler(server):
    need(PGBOUNCER, "PgBouncer")
    with pgbouncer_before(server) as port:
        yield port


@pytest.fixture
def form():
    return "verify-full"


@pytest.fixture
def lab(request, cluster, tmp_path, server, form):
    direct, socket = server.new_database(), str(server.folder / "socket")
    (tmp_path / "db").mkdir()
    for name in ("ca.pem", "other-ca.pem", "certified.pem", "certified.key"):
        shutil.copy(server.folder / name, tmp_path / "db")
    url = FORMS[form].format(
        name=direct.rpartition("/")[2],
        port=server.port,
        closed=free_port(),
        socket=socket,
        encoded_socket=quote(socket, safe=""),
        pooler=form == "pgbouncer" and request.getfixturevalue("pooler"),
    )
    lab = Lab(cluster, tmp_path, f"postgresql://{url}")
    lab.direct_url = direct
    yield lab
    lab.close()


def stored_names(lab):
    return [name for (name,) in execute(lab.direct_url, "SELECT name FROM vms ORDER BY name")]


def failures(result):
    return {c["check"]: c["message"] for c in result.json["checks"] if c["status"] == "failed"}


@pytest.mark.parametrize("form", FORMS)
def test_a_job_uses_the_ledger(lab):
    result = lab.cli("create", "web1")

    assert result.status == 0, result.stderr
    assert stored_names(lab) == ["web1"]


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_job_in_the_image_uses_the_ledger(lab, image):
    lab.set_site(runner={"engine": "podman", "image": image})

    result = lab.process("create", "web1")

    assert result.status == 0, result.stderr
    assert stored_names(lab) == ["web1"]
    assert [entry["isolation"] for entry in lab.audit(action="create")] == ["podman"]
    kept = b"".join(path.read_bytes() for path in lab.state_dir.rglob("*") if path.is_file())
    assert b"PRIVATE KEY" not in kept


@pytest.mark.parametrize("form", ["pgbouncer"])
def test_nothing_stays_in_a_pooled_session_and_every_transaction_has_its_limits(lab):
    limits = "SELECT current_setting('lock_timeout'), "
    limits += "current_setting('idle_in_transaction_session_timeout')"
    lab.create("alice", "web1")

    for _ in range(8):
        with lab.ledger.write() as db:
            assert db.connection.exec_driver_sql(limits).one() == ("30s", "15s")
    for _ in range(2):
        assert execute(lab.site["ledger"], limits) == [("0", "0")]
        assert execute(lab.site["ledger"], "SELECT name FROM pg_prepared_statements") == []


@pytest.mark.parametrize(("ca", "made"), [("ca.pem", ["web1"]), ("other-ca.pem", [])])
def test_under_awx_the_credential_holds_the_ca_and_the_client_certificate(lab, ca, made):
    lab.rows()
    awx, files = Awx(lab), lab.folder / "db"
    awx.typed_in = {
        "ledger_url": lab.direct_url.replace("tenure@", "certified@"),
        "ledger_ca": (files / ca).read_text(),
        "ledger_cert": (files / "certified.pem").read_text(),
        "ledger_key": (files / "certified.key").read_text().strip(),
    }

    report = awx.call("create", {"vm_name": "web1"}, user="alice")

    assert stored_names(lab) == made, report.error
    assert made or "certificate verify failed" in report.error["message"]


def test_doctor_fails_a_database_in_which_the_user_may_not_create_tables(lab):
    assert "ledger" not in failures(lab.cli("doctor", "--json"))
    assert execute(lab.direct_url, "SELECT 1 FROM pg_tables WHERE schemaname = 'public'") == []
    execute(lab.direct_url, f"CREATE ROLE visitor LOGIN PASSWORD '{PASSWORD}'")
    execute(lab.direct_url, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    lab.set_site(ledger=lab.site["ledger"].replace("tenure@", "visitor@"))

    result = lab.cli("doctor", "--json")

    assert result.status != 0
    assert "permission denied for schema public" in failures(result)["ledger"]


@pytest.mark.slow
def test_doctor_tries_the_ledger_and_the_cluster_from_inside_the_image(lab, image):
    def in_the_image():
        checks = lab.cli("doctor", "--json").json["checks"]
        return [(c["status"], c["message"]) for c in checks if c["check"] == "in the image"]

    lab.set_site(runner={"engine": "podman", "image": image})
    assert in_the_image() == [("ok", "a job reaches the ledger and the cluster")]

    lab.set_site(runner={"network": "none"})
    ledger, cluster = in_the_image()
    assert (ledger[0], cluster[0]) == ("failed", "failed")
    assert "The ledger at" in ledger[1]
    assert "127.0.0.1" in cluster[1]


@pytest.mark.parametrize(
    ("text", "keywords"),
    [
        ("postgresql://u@h/d", {"host": "h"}),
        ("postgres://u:a%40b/#?@h:1/d", {"host": "h", "port": "1", "password": "a@b/#?"}),
        ("postgresql+psycopg://u@[::1]:1,b/d", {"host": "::1,b", "port": "1,"}),
        ("postgresql://u@/d?host=a:1&host=b:2", {"host": "a,b", "port": "1,2"}),
        ("postgresql://u@/d?host=a,b&port=1", {"host": "a,b", "port": "1,1"}),
        ("postgresql://u@:1/d?host=/run/my db", {"host": "/run/my db", "port": "1"}),
        ("postgresql:///d?user=u&options=-c%20a%3Db", {"options": "-c a=b"}),
    ],
)
def test_a_url_means_the_same_after_it_is_written_for_a_job(text, keywords):
    url = LedgerUrl.parse(text)

    assert url.keywords() == {"user": "u", "dbname": "d"} | keywords
    assert LedgerUrl.parse(url.text) == url
    assert "a%40b" not in url.label


@pytest.mark.parametrize(
    "text",
    ["mysql://u@h/d", "postgresql://u:a@b@h/d", "postgresql://h:x/d", "postgresql://h?port=1,2"],
)
def test_a_malformed_url_is_refused(text):
    with pytest.raises(InvalidError, match="does not have the form"):
        LedgerUrl.parse(text)
