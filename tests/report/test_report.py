import csv
import io
from html.parser import HTMLParser

import pytest

from tenure.cli.session import gate_user

HOSTILE = "<script>=1+1</script>\x1b[31m[bold]{{ 7 * 7 }}"


@pytest.fixture
def busy(lab):
    lab.set_site(quotas={"default": {"vms": 4, "memory": "16G"}, "teams": {"web": {"cores": 8}}})
    lab.create("alice", "shop", size="large", team="web", lease="3d")
    lab.create("alice", "notes", size="small", lease="60d")
    lab.create("bob", "secret-db", cores=2, memory="4G", lease="1d")
    lab.cluster.add_vm(104, "legacy", status="running", cores=2, memory=2048)
    return lab


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.texts.append(data)


def names(rows):
    return [row["name"] for row in rows]


def test_an_admin_sees_use_quota_expiry_and_unowned_guests_from_one_request(busy):
    with busy.cluster.recording() as requests:
        report = busy.cli("report", "--json").json

    assert report["owners"] == [
        {"owner": "alice", "vms": 2, "cores": 5, "memory_mib": 9216, "disk_gib": 44},
        {"owner": "bob", "vms": 1, "cores": 2, "memory_mib": 4096, "disk_gib": 4},
    ]
    assert {q["name"]: q["used"]["cores"] for q in report["quotas"]} == {
        "web": 4,
        "alice": 1,
        "bob": 2,
    }
    assert names(report["expiring"]) == ["secret-db", "shop"]
    assert [(row["vmid"], row["memory_mib"]) for row in report["unowned"]] == [(104, 2048)]
    assert len(requests) == 1 + 1  # The first asks which cluster this is.


@pytest.mark.parametrize(
    "form", [(), ("--json",), ("--csv",), ("--html", "-"), ("--only", "vms")], ids=str
)
def test_others_see_their_own_and_their_teams_only(busy, form):
    text = busy.cli("report", *form, user="carol").stdout

    assert "shop" in text
    assert [word for word in ("secret-db", "bob", "legacy", "notes") if word in text] == []


def test_unowned_guests_are_for_admins_to_ask_for(busy):
    assert busy.cli("report", "--only", "unowned", user="bob").status == 3


def test_within_widens_what_counts_as_soon(busy):
    assert len(busy.cli("report", "--within", "90d", "--json").json["expiring"]) == 3
    assert busy.cli("report", "--within", "soon").status == 2


def test_the_newcomer_at_a_lost_vms_vmid_is_unowned(busy):
    vmid = busy.row("notes").vmid
    busy.cluster.delete(vmid)
    busy.cluster.add_vm(vmid, "squatter")
    busy.ok("admin", "reconcile")

    report = busy.cli("report", "--json").json

    assert (names(report["unowned"]), report["total"]["vms"]) == (["legacy", "squatter"], 2)


def test_without_the_cluster_the_ledgers_part_is_given_with_a_warning(busy):
    (busy.folder / "token").write_text("revoked")

    result = busy.cli("report", "--json")

    assert (result.status, result.json["unowned"], result.json["total"]["vms"]) == (0, None, 3)
    assert "uses only the ledger" in result.stderr
    assert busy.cli("report", "--only", "unowned", "--csv").status == 1


def test_csv_has_a_row_for_each_guest_or_one_table(busy):
    def rows(*more):
        return list(csv.DictReader(io.StringIO(busy.cli("report", "--csv", *more).stdout)))

    assert {row["name"]: row["owner"] for row in rows()} == {
        "shop": "alice",
        "notes": "alice",
        "secret-db": "bob",
        "legacy": "",
    }
    team = next(row for row in rows("--only", "quotas") if row["kind"] == "team")
    assert (team["cores"], team["cores_allowed"], team["vms_allowed"]) == ("4", "8", "")


def test_a_guests_name_stays_text_in_every_form(busy):
    busy.cluster.add_vm(105, HOSTILE)
    busy.cluster.add_vm(106, "=1+1")
    shown = HOSTILE.replace("\x1b", "\\x1b")

    assert busy.cli("report", "--html", busy.folder / "report.html").status == 0
    page = Page((busy.folder / "report.html").read_text())

    assert shown in page.texts
    assert page.tags.isdisjoint({"script", "link", "img", "iframe"})
    assert page.attributes.isdisjoint({"src", "href"})
    assert shown in busy.cli("report").stdout
    assert "106,'=1+1," in busy.cli("report", "--csv").stdout


def test_a_long_table_is_cut_short_on_the_terminal_and_whole_elsewhere(lab):
    for vmid in range(100, 130):
        lab.cluster.add_vm(vmid, f"old-{vmid}")

    assert lab.cli("report").stdout.count("old-") == 10
    assert lab.cli("report", "--only", "unowned").stdout.count("old-") == 30
    assert lab.cli("report", "--html", "-").stdout.count("old-") == 30


def test_the_gate_lets_no_file_be_written(busy):
    token = gate_user.set("bob")
    try:
        status = busy.cli("report", "--html", busy.folder / "x").status
    finally:
        gate_user.reset(token)

    assert (status, (busy.folder / "x").exists()) == (3, False)


def test_an_adopted_guest_has_its_power_under_any_name_and_a_newcomer_has_not(lab):
    for vmid, name, ours in ((104, "Legacy", "legacy"), (105, "old", "new"), (106, "a", "gone")):
        lab.cluster.add_vm(vmid, name, status="running")
        lab.ok("admin", "adopt", {"vmid": vmid, "owner": "alice", "name": ours})
    lab.cluster.delete(106)
    lab.cluster.add_vm(106, "stranger", status="running")

    vms = lab.cli("report", "--json", user="alice").json["vms"]

    power = {vm["name"]: vm["power"] for vm in vms}
    assert power == {"legacy": "running", "new": "running", "gone": "unknown"}


def test_a_stranger_under_a_vms_vmid_is_unowned_and_a_missing_guest_is_named(lab):
    replaced, gone = (lab.create("alice", name).vmid for name in ("web1", "web2"))
    for vmid in (replaced, gone):
        lab.cluster.delete(vmid)
    lab.cluster.add_vm(replaced, "stranger", status="running")
    report = lab.cli("report", "--json").json
    assert [guest["name"] for guest in report["unowned"]] == ["stranger"]
    assert [vm["state"] for vm in report["vms"]] == ["lost", "active"]
    assert report["warnings"] == ["The cluster does not list web2."]


def test_a_paused_vm_has_the_same_power_as_in_a_list(lab):
    lab.create("alice", "web1")
    lab.cluster.pause(8000)
    for command in ("list", "report"):
        assert lab.cli(command, "--json", user="alice").json["vms"][0]["power"] == "paused"
