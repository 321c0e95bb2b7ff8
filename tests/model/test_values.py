from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenure.errors import InvalidError
from tenure.model.adoptions import read_adoptions
from tenure.model.cluster import base_url
from tenure.model.job_request import JobRequest
from tenure.model.notes import Notes, marker_line
from tenure.model.request import VmRequest
from tenure.model.sshkeys import provisioning_public_key
from tenure.model.units import lease_end
from tenure.model.validation import validate
from tenure.model.variables import as_variables, read_job_request
from tests.support.lab import public_key

NOW = datetime(2027, 1, 5, 10, 15, tzinfo=UTC)
SEEDED = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def request(**fields):
    return validate(VmRequest, fields)


@pytest.mark.parametrize(
    "text", ["2G", "2GB", "2GiB", "2 gb", "2048", 2048, "2048M", " 2.0\u00a0G "]
)
def test_memory_in_any_spelling(text):
    assert request(memory=text).memory == 2048


def test_a_bare_disk_size_is_gib():
    assert [request(disk=text).disk for text in (20, "20", "512M", "1.5T")] == [
        20480,
        20480,
        512,
        1572864,
    ]


@pytest.mark.parametrize(
    ("lease", "end"),
    [
        ("90s", NOW + timedelta(seconds=90)),
        ("2W", NOW + timedelta(weeks=2)),
        ("7 days", NOW + timedelta(days=7)),
        ("Never", None),
        ("2027-03-01", datetime(2027, 3, 1, 23, 59, 59, tzinfo=UTC)),
        ("2027-03-01T12:00:00+02:00", datetime(2027, 3, 1, 10, tzinfo=UTC)),
    ],
)
def test_leases(lease, end):
    assert lease_end(request(lease=lease).lease, NOW) == end


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(
            ("name", name)
            for name in ("123", "a_b", "-a", "a..b", "a/b", "a\n", "\u212a8s", "a" * 64)
        ),
        *(("memory", size) for size in ("2,5G", "-1", "1e3", "2K", "0", "nan", True)),
        *(("lease", lease) for lease in ("7", "-1d", "01/03/2027", "2027-02-30", "99999999w")),
        ("storage", "ceph,size=1T"),
        ("user", "root\nruncmd: [reboot]"),
        ("owner", "bob\n"),
        ("node", ".."),
        ("tags", "a=b"),
        ("ip", "127.60.0.5,gw=1.1.1.1"),
        ("boot", "scsi0,legacy=c"),
        ("vga", "std,romfile=x"),
        ("cores", True),
        ("cores", "1.5"),
        ("options", {"smbios1": "uuid=x"}),
        ("options", {"delete": "net0"}),
        ("notes", "\udc80"),
    ],
)
def test_a_bad_value_is_named_by_its_field(field, value):
    with pytest.raises(InvalidError, match=f"^{field}"):
        request(**{field: value})


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjEAAAAA\n", 1),
        (f"{public_key('a')}\n\n{public_key('b')[:40]}\n{public_key('b')[40:]}", 3),
        (f"{public_key('a')} {public_key('b')}", 1),
    ],
)
def test_a_bad_key_is_named_by_its_line_and_not_echoed(text, line):
    with pytest.raises(InvalidError, match=f"line {line}") as caught:
        request(ssh_keys=text)
    assert not any(word in str(caught.value) for word in text.split() if len(word) > 15)


@pytest.mark.parametrize(
    "url",
    [
        "https://pve1:8006",
        "https://pve1:8006/",
        "https://pve1:8006/api2/json/",
        "pve1",
        "https://pve1:8006/#v1:0",
    ],
)
def test_the_clusters_url_in_any_spelling(url):
    assert base_url(url) == "https://pve1:8006"


def test_an_order_survives_its_way_through_playbook_variables():
    vm = {
        "name": "a",
        "disk": "1536M",
        "disks": ["512M"],
        "memory": "1G",
        "tags": [],
        "full": False,
    }
    order = validate(
        JobRequest, {"operation": "apply", "batch": "b", "restart": False, "vms": [vm]}
    )
    assert read_job_request({"operation": "apply"}, as_variables(order)) == order


@SEEDED
@given(
    text=st.text("a`~<!-\n {}"), meta=st.dictionaries(st.sampled_from("abc"), st.text(min_size=1))
)
def test_notes_and_metadata_come_back_whole(text, meta):
    text, marker = text.strip(), marker_line("0f", 8000)
    notes = Notes(marker).with_request(text, meta)
    assert (notes.text, notes.meta()) == (text, meta)
    assert notes.description.count(marker) == 1


@pytest.mark.parametrize(
    "table",
    [
        "vmid,owner,lease\n8000,alice,2027-03-01\n",
        'Guests\n\n"VM ID";" Owner ";Lease;Note\n"8,000";alice;2027-03-01 00:00:00;x\n;;;\n',
        "sep=\t\nlease\towner\tvmid\n2027/03/01\talice\t8000.0",
    ],
)
def test_a_table_of_guests_as_spreadsheets_save_it(table):
    (row,) = read_adoptions(table, "owners.csv")
    assert row.given() == {"vmid": 8000, "owner": "alice", "lease": "2027-03-01"}


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("8000,alice\n", "no header"),
        ("vmid,owner\n#N/A,alice\n8000,bob\n", "line 2: vmid"),
        ("vmid,owner,leas\n8000,alice,7d\n", "Did you mean lease"),
        ("vmid,owner,lease\n8000,alice,03/01/2027\n", "line 2: lease"),
        ("vmid,owner\n8000,alice,web\n", "line 2: there are more cells"),
    ],
)
def test_a_table_that_cannot_be_read_for_sure_says_why(table, words):
    with pytest.raises(InvalidError, match=words):
        read_adoptions(table, "owners.csv")


def test_what_existing_guests_carry_never_changes():
    """Their marker and their provisioning key must be recognised by every later release."""
    assert marker_line("0f", 8000) == "<!-- tenure:0f:8000 -->"
    key = "AAAAC3NzaC1lZDI1NTE5AAAAIIHldGo7IdPzU7zFlWzu5rBhI4Rc1S4EkuJXracZLl5q"
    assert provisioning_public_key("secret", "0f") == f"ssh-ed25519 {key}"
