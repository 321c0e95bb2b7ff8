"""A class, a pipeline and a leaver, with the files under jobs/."""

import csv
import io
import os
import shutil
from pathlib import Path
from urllib.parse import unquote

import pytest

from tests.people.conftest import row, set_people
from tests.support.lab import ME, TENURE, public_key

JOBS = Path(__file__).parents[2] / "jobs"


@pytest.fixture
def script(lab):
    def script(path, *words, **variables):
        variables["PATH"] = f"{TENURE.parent}{os.pathsep}{os.environ['PATH']}"
        return lab.process(*words, program=JOBS / path, env=variables)

    lab.set_site(admins=["admin"], trash="1d")
    return script


def test_a_class(lab, script):
    shutil.copy(JOBS / "class/people.csv", lab.folder)
    lab.set_site(people="people.csv", managers={"net101": [ME]})

    made = script("class/class.sh", "setup")
    assert made.status == 0, made.stderr
    names = [f"student{n}-{role}" for n in (1, 2) for role in ("client", "server")]
    assert {n: vm.owner for n, vm in lab.rows().items()} == {n: n.split("-")[0] for n in names}
    assert all("cipassword" in lab.guest(name).config for name in names)

    for name in ("student1-server", "student2-server"):
        lab.ok(name.split("-")[0], "configure", {"name": name, "cores": 3})
    assert script("class/class.sh", "reset", "student1").status == 0
    assert [lab.guest(name).config["cores"] for name in names] == [1, 1, 1, 3]

    assert script("class/class.sh", "night").status == 0
    assert {guest.status for guest in lab.guests().values()} == {"stopped"}


def test_a_pipeline_keeps_its_commands_exit_code_and_leaves_nothing(lab, script):
    result = script("ci/with-vm.sh", "sh", "-c", 'echo "got $VM"; exit 7', CREATE_OPTIONS="")

    (created,) = lab.audit(action="create")
    assert (result.status, lab.guests()) == (7, {}), result.stderr
    assert created["vm"].startswith("ci-")
    assert f"got {created['vm']}" in result.stdout


def test_a_leaver(lab):
    set_people(lab, row("erin", "qa"), row("finn", "qa"))
    lab.create("erin", "hers")
    lab.create("finn", "shared", team="qa")
    assert all(public_key("erin") in unquote(g.config["sshkeys"]) for g in lab.guests().values())
    set_people(lab, row("finn", "qa"))

    assert "tenure transfer --owner erin --to USER" in lab.cli("doctor").stdout
    assert [line["name"] for line in table(lab, "orphaned")] == ["hers"]
    for command in ("transfer --owner erin --to finn", "sync-keys --owner finn"):
        result = lab.cli(*command.split(), "--yes")
        assert result.status == 0, result.stderr

    assert table(lab, "orphaned") == []
    for guest in lab.guests().values():
        assert unquote(guest.config["sshkeys"]).split() == public_key("finn").split()


def table(lab, name):
    text = lab.cli("report", "--csv", "--only", name).stdout
    return list(csv.DictReader(io.StringIO(text.lstrip("\ufeff"))))


def test_the_sheet_of_unowned_guests_helps_to_find_their_owners(lab):
    lab.cluster.add_vm(104, "a", tags="db;prod", description="Ask Bob\nsecond line", pool="tenure")
    for vmid in (105, 106):
        lab.cluster.add_vm(vmid, f"vm{vmid}")

    rows = table(lab, "unowned")
    assert [rows[0][key] for key in ("tags", "pool", "notes")] == ["db;prod", "tenure", "Ask Bob"]
    sheet = "\n".join(",".join(cells) for cells in (rows[0], *(line.values() for line in rows)))
    result = lab.cli("adopt", "--csv", "-", "--owner", "bob", stdin=sheet)

    assert len(lab.rows()) == 3, result.stderr
    (line,) = (line for line in (result.stdout + result.stderr).splitlines() if "pveum" in line)
    assert "pveum pool modify tenure --vms 105,106" in line
