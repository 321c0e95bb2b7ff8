"""No command gives a VM an owner or an end date that nobody meant, or does so in silence."""

import pytest


@pytest.fixture(autouse=True)
def guest(lab):
    lab.cluster.add_vm(104, "db1", pool="tenure", scsi0="ceph:8")
    lab.cluster.refresh_listing()


@pytest.mark.parametrize(
    ("line", "stdin", "words"),
    [
        ("adopt --csv -", "vmid,owner\n104,Alice", "line 2: Alice is not a user"),
        ("adopt 104 --owner Alice", "", "Write alice"),
        ("create web2 --owner Alice", "", "Write alice"),
        ("transfer web1 --to Alice", "", "Write alice"),
        ("adopt 104 --owner owners.csv", "", "looks like a file"),
        ("adopt --csv -", "vmid,owner,lease\n104,alice,6M", "line 2: lease: '6M' is ambiguous"),
        ("adopt 104 --owner alice --lease 6M", "", "ambiguous"),
        ("create web2 --lease 6M", "", "ambiguous"),
        ("renew web1 --lease 6M", "", "ambiguous"),
    ],
)
def test_it_is_refused_and_nothing_changes(lab, line, stdin, words):
    lab.create("bob", "web1")
    before = lab.rows()
    result = lab.cli(*line.split(), "--yes", stdin=stdin)
    assert result.status == 2
    assert words in result.stderr
    assert lab.rows() == before


@pytest.mark.parametrize("flag", ["--dry-run", "--yes"])
def test_adopt_shows_the_lease_that_it_sets(lab, flag):
    result = lab.cli("adopt", 104, "--owner", "alice", "--lease", "2098-03-01", flag)
    assert "expires: 2098-03-01 23:59 UTC" in result.stdout


def test_adopt_warns_of_an_owner_whom_nobody_knows(lab):
    result = lab.cli("adopt", 104, "--owner", "alcie")
    assert "alcie, is not in the site file" in result.stderr
    assert lab.row("db1").owner == "alcie"
