import pytest

from tenure_demo.cluster import running_cluster
from tests.support import schema
from tests.support.lab import Lab
from tests.support.machine import need
from tests.support.postgres import running_postgres, server_programs


def pytest_report_header():
    return None if schema.available() else f"Requests are not checked: {schema.UNAVAILABLE}."


@pytest.fixture
def cluster():
    """A stand-in cluster. Whatever a test sends it must pass Proxmox's own schema."""
    with running_cluster() as cluster:
        yield cluster
        if schema.available():
            assert schema.violations(cluster.requests) == []


@pytest.fixture(scope="session")
def postgres():
    need(server_programs(), "a PostgreSQL server")
    with running_postgres() as server:
        yield server


@pytest.fixture
def database():
    """A test or a module asks for both with the mark `lab.BOTH_DATABASES`."""
    return "sqlite"


@pytest.fixture
def lab(request, cluster, tmp_path, database):
    shared = database == "postgresql"
    lab = Lab(
        cluster, tmp_path, request.getfixturevalue("postgres").new_database() if shared else None
    )
    yield lab
    lab.close()
