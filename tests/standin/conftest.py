import pytest

from tenure_demo.cluster import running_cluster
from tests.standin.client import Client


@pytest.fixture
def cluster():
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture
def api(cluster):
    with Client(cluster.connection) as client:
        yield client


@pytest.fixture
def vm(api):
    """The path of a stopped linked clone, VMID 8000."""
    assert api.outcome(api.clone(8000)) == "OK"
    return "/nodes/pve1/qemu/8000"
