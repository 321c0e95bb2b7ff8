import pytest

from tests.awx.stand_in import Awx


@pytest.fixture
def database():
    return "postgresql"


@pytest.fixture
def awx(lab):
    lab.set_site(leases={"default": "14d", "max": "90d"}, limits={"cores": "1-8"})
    return Awx(lab)
