import pytest

from tests.frozen import release


@pytest.fixture
def frozen(lab, database):
    """A lab with what the release left behind, upgraded as the manual says."""
    release.restore(lab)
    if database == "postgresql":
        upgraded = lab.cli("ledger", "upgrade")
        assert upgraded.status == 0, upgraded.stderr
    return lab
