import pytest

from tests.portal.screen import running_screen
from tests.portal.serving import serving


@pytest.fixture
def served(lab):
    lab.set_site(
        trash="24h",
        transfers="accept",
        leases={"default": "14d", "max": "90d"},
        quotas={"default": {"vms": 5, "cores": 8, "memory": "16G"}},
        users={"dana": {}, "admin": {}},
        teams={"net101": ["alice", "bob"]},
        managers={"net101": ["dana"]},
    )
    with serving(lab) as served:
        yield served


@pytest.fixture
def screen(lab):
    with running_screen(lab.folder) as screen:
        lab.cluster.serve_vnc_from("127.0.0.1", screen.port, screen.password)
        yield screen
