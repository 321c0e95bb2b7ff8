import pytest

from tests.inventory.running import Ansible


@pytest.fixture
def ansible(lab):
    """The Ansible that is installed with the tests: the oldest that tenure supports."""
    return Ansible(lab)


@pytest.fixture(params=["installed", "image"])
def each_ansible(request, lab):
    if request.param == "installed":
        return Ansible(lab)
    return Ansible(lab, request.getfixturevalue("podman"), request.getfixturevalue("image"))
