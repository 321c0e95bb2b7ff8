"""Follows the users' page and each task page on a stand-in cluster, and checks the outcome."""

import csv
import json
import re
from datetime import timedelta
from urllib.parse import unquote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.examples.pages import DOCS, ROOT, Reader, prose
from tests.frozen import release
from tests.people.conftest import row, set_people
from tests.setup.node import Node
from tests.support.lab import ME, public_key
from tests.support.postgres import PASSWORD


@pytest.fixture
def read(lab):
    """Opens a page. The test must follow it to its end."""
    readers = []

    def read(page, **options):
        readers.append(Reader(lab, page, **options))
        return readers[-1]

    lab.set_site(users={ME: {"ssh_keys": [public_key(ME)]}})
    yield read
    assert [step for reader in readers for step in reader.left] == []


def has_key(lab, name, user):
    return public_key(user) in unquote(lab.guest(name).config["sshkeys"])


def days_left(lab, name):
    return round((lab.row(name).expires - lab.clock.now()) / timedelta(days=1))


def run_on_node(lab, printed):
    """A Node would replace the lab's privileges with its own. Here they are only added."""
    node = Node(lab.cluster)
    node.apply = lambda: None
    node.paste(printed)
    for path, privilege in node.held():
        lab.cluster.grant(path, privilege)


def test_every_task_page_is_followed_here():
    tests = (ROOT / "tests/examples/test_tasks.py").read_text()
    followed = set(re.findall(r'read\(\s*"admin/([\w.-]+)"', tests))
    assert followed == {page.name for page in DOCS.glob("admin/*.md")}


@pytest.mark.parametrize("way", ["shell", "gate"])
def test_a_users_day(lab, read, way):
    lab.set_site(admins=["admin"], trash="24h", leases={"default": "14d", "max": "90d"})
    page = read("using-vms.md", key_of=ME, only_gate=way == "gate")

    assert "ssh debian@127.60.0.50" in page.until("create web1").stdout
    assert (lab.row("web1").owner, lab.guest("web1").status) == (ME, "running")
    assert has_key(lab, "web1", ME)
    page.until("--generate-password")
    assert "cipassword" in lab.guest("web1").config
    page.until("stop web1")
    assert lab.guest("web1").status == "stopped"
    assert "before-upgrade" in page.until("snapshot list").stdout
    page.until("--cores 2")
    assert list(lab.guest("web1").snapshots) == []
    assert (lab.guest("web1").config["cores"], lab.row("web1").disk_mib) == (2, 30 * 1024)

    old_disk = lab.guest("web1").config["scsi0"]
    page.until("rebuild web1")
    assert lab.guest("web1").config["scsi0"] != old_disk
    assert (lab.guest("web1").status, lab.row("web1").disk_mib) == ("running", 30 * 1024)

    page.until("sync-keys")
    assert has_key(lab, "web1", "bob")
    assert list(lab.row("web1").shared_with) == ["bob"]
    page.until("sync-keys")
    assert not has_key(lab, "web1", "bob")

    lab.clock.skip("10d")
    page.until("renew web1")
    assert days_left(lab, "web1") == 14
    page.until("--lease 30d")
    assert days_left(lab, "web1") == 30

    assert "web1" in page.until("--state trashed").stdout
    page.until("undelete")
    assert (lab.row("web1").state, lab.guest("web1").status) == ("active", "stopped")
    page.finish()
    assert lab.guests() == {}
    assert {(entry["actor"], entry["source"]) for entry in lab.audit()} == {(ME, way)}


def test_the_users_page_names_real_buttons_and_workflows():
    text = prose(DOCS / "using-vms.md")

    def names(way, column):
        cells = [line.split("|")[column] for line in re.findall(r"^\|(?:.*\|){4}$", text, re.M)]
        lines = re.findall(rf"^- {way}:.*", text, re.M)
        return set(re.findall(r"\*\*(.*?)\*\*", "\n".join((*lines, *cells))))

    templates = "".join(p.read_text() for p in ROOT.glob("runner/tenure/portal/templates/*.html"))
    export = json.loads((ROOT / "jobs/awx/example.json").read_text())
    workflows = {workflow["name"] for workflow in export["workflow_job_templates"]}
    assert len(names("Portal", 3)) > 20
    assert [n for n in names("Portal", 3) if not re.search(rf'[>"}}]{n}[<"{{…]', templates)] == []
    assert workflows - names("AWX", 4) == {"Decline a VM"}
    assert names("AWX", 4) <= workflows


def test_getting_started(lab, read):
    """From step 3. tests/setup runs `init`."""
    lab.set_site(sizes={"medium": {"cores": 2, "memory": "4G"}})
    page = read("getting-started.md")

    assert "FAIL" not in page.until("tenure doctor").stdout
    page.until("--size medium")
    assert (lab.guest("web1").config["cores"], has_key(lab, "web1", ME)) == (2, True)
    page.finish()
    assert lab.guests() == {}


def test_adopting(lab, read):
    for vmid in (104, 105, 106):
        lab.cluster.add_vm(vmid, f"old{vmid}")
    page = read("admin/adopt.md")

    assert "old104" in page.until("--only unowned").stdout
    adopted = page.until("adopt 104")
    run_on_node(lab, re.search(r"pveum [^`\n]*", adopted.stdout + adopted.stderr)[0])
    assert (lab.row("old104").owner, lab.guest("old104").pool) == ("alice", "tenure")

    page.until("> owners.csv")
    sheet = lab.folder / "owners.csv"
    kept, _ = csv.DictReader(sheet.read_text("utf-8-sig").splitlines())
    with sheet.open("w") as file:
        writer = csv.DictWriter(file, [*kept, "lease"])
        writer.writeheader()
        writer.writerow(kept | {"owner": "bob", "lease": "30d"})
    page.finish()

    assert {name: vm.owner for name, vm in lab.rows().items()} == {"old105": "bob"}
    assert days_left(lab, "old105") == 30
    assert (len(lab.guests()), lab.cluster.writes) == (3, [])


def test_adding_people(lab, read):
    page = read("admin/add-people.md")

    assert "32G" in page.until("quota --as erin").stdout
    page.finish()

    assert (lab.row("erin1").owner, days_left(lab, "erin1")) == ("erin", 14)
    assert has_key(lab, "erin1", "erin")
    assert lab.file.site.members("qa") == ["erin", "finn"]


def test_setting_up_cron(lab, read):
    """test_jobs.py runs the files that the page installs."""
    lab.create("alice", "web1", lease="1d")
    lab.clock.skip("2d")
    page = read("admin/cron.md")

    assert "web1" in page.until("--dry-run").stdout
    assert lab.guest("web1").status == "running"
    page.finish()
    assert lab.guest("web1").status == "stopped"


def test_setting_up_the_portal(lab, read):
    page = read("admin/portal.md")

    assert "https://vms.example.org/sign-in/link?" in page.until("login-link").stdout
    (lab.folder / "oidc-secret").touch(mode=0o600)
    (lab.folder / "oidc-secret").write_text("secret")
    page.finish()
    assert lab.file.site.portal.oidc.user_claim == "email"


def test_setting_up_the_gate(lab, read):
    """tests/gate/test_sshd.py runs it behind a real sshd."""
    (lab.folder / ".ssh").mkdir()
    read("admin/gate.md", key_of="bob").finish()

    keys = (lab.folder / ".ssh/authorized_keys").read_text().splitlines()
    (line,) = (line for line in keys if public_key("bob").split()[1] in line)
    assert "gate bob" in line
    assert [(e["owner"], e["source"]) for e in lab.audit(action="create")] == [("bob", "gate")]


def test_setting_up_awx(lab, read):
    read("admin/awx.md").finish()

    export = json.loads((lab.folder / "awx.json").read_text())
    assert export["execution_environments"][0]["image"] == "registry.example.org/tenure-ee:1"
    assert export["projects"][0]["scm_url"] == "https://git.example.org/tenure.git"
    assert lab.cluster.token_secret not in json.dumps(export)


def test_a_leaver(lab, read):
    set_people(lab, row("erin", "qa"), row("finn", "qa"), row("gus", "qa"))
    lab.create("erin", "hers")
    lab.create("gus", "teams", team="qa")
    lab.create("bob", "db1")
    lab.ok("bob", "share", "db1", with_user="erin")
    lab.ok("bob", "sync_keys", "db1")
    assert all(has_key(lab, name, "erin") for name in lab.rows())
    set_people(lab, row("finn", "qa"), row("gus", "qa"))
    page = read("admin/leaver.md")

    assert "hers" in page.until("--only orphaned").stdout
    listed = page.until("list --all").json["vms"]
    assert [vm["name"] for vm in listed if "erin" in vm["shared_with"]] == ["db1"]
    page.finish()

    assert (lab.row("hers").owner, has_key(lab, "hers", "finn")) == ("finn", True)
    assert not any(has_key(lab, name, "erin") for name in lab.rows())


@pytest.mark.slow
def test_a_class(lab, read):
    lab.set_site(leases={"default": "14d", "max": "30d"})
    page = read("admin/class.md", renames={"dana": ME})
    page.until("quota --as")
    lab.set_site(admins=["admin"])

    page.until("class.sh setup")
    names = [f"student{n}-{role}" for n in (1, 2) for role in ("client", "server")]
    assert {n: vm.owner for n, vm in lab.rows().items()} == {n: n.split("-")[0] for n in names}
    assert {days_left(lab, name) for name in names} == {12 * 7}
    for name in ("student1-server", "student2-server"):
        lab.ok(name.split("-")[0], "configure", {"name": name, "cores": 3})
    page.until("class.sh reset")
    assert [lab.guest(name).config["cores"] for name in names] == [1, 1, 1, 3]
    page.until("class.sh night")
    assert {guest.status for guest in lab.guests().values()} == {"stopped"}
    page.finish()
    assert {lab.row(name).state for name in names} == {"trashed"}


def test_a_pipeline(lab, read, monkeypatch):
    monkeypatch.setenv("CREATE_OPTIONS", "")
    lab.set_site(trash="24h")
    page = read("admin/ci.md", key_of="ci")

    page.until("create ci-1234")
    (made,) = json.loads((lab.folder / "vm.json").read_text())["vms"]
    assert (made["name"], made["ip"], made["owner"]) == ("ci-1234", "127.60.0.50", "ci")
    assert has_key(lab, "ci-1234", "ci")
    assert lab.row("ci-1234").expires <= lab.clock.now() + timedelta(hours=2)
    page.until("delete ci-1234")
    assert lab.guests() == {}

    shown = page.until("with-vm.sh").stdout
    assert lab.audit(action="create")[-1]["vm"] in shown
    assert lab.guests() == {}


def test_a_new_template(lab, read):
    for vmid in (9100, 9101):
        disks = {"scsi0": "ceph:4", "ide2": "ceph:cloudinit", "boot": "order=scsi0"}
        lab.cluster.add_vm(vmid, f"ubuntu{vmid}", template=True, serial0="socket", **disks)
    page = read("admin/template.md")

    run_on_node(lab, page.until("tenure doctor", exits=1).stdout)
    assert lab.cli("doctor").status == 0
    page.until("create trial")
    assert (lab.row("trial").template, lab.guest("trial").config["ciuser"]) == (9100, "ubuntu")
    assert lab.run("bob", "create", {"name": "early", "image": "ubuntu-24"}).status == "refused"
    lab.create("alice", "web1", image="ubuntu-24")

    page.until("template: 9101")
    lab.cluster.grant("/vms/9101", "VM.Audit", "VM.Clone")
    assert "web1" in page.until("list --all").stdout
    assert lab.create("bob", "web2", image="ubuntu-24").template == 9101
    assert lab.row("web1").template == 9100
    page.finish()
    assert {n: vm.template for n, vm in lab.rows().items()} == {"web1": 9101, "web2": 9101}


def test_monitoring(lab, read):
    vm = lab.create("alice", "web1")
    page = read("admin/monitoring.md")

    page.until("> tenure.tmp")
    metrics = text_string_to_metric_families((lab.folder / "tenure.prom").read_text())
    (vms,) = (metric for metric in metrics if metric.name == "tenure_vms")
    assert {sample.labels["state"]: sample.value for sample in vms.samples}["active"] == 1

    lab.cluster.add_usage_history(vm.vmid, vm.created, vm.created + timedelta(days=3), cpu=0.01)
    lab.clock.skip("2d")
    assert "web1" in page.until("--only idle").stdout
    assert "alice" in (lab.folder / "report.html").read_text()
    page.finish()
    assert "cost" in (lab.folder / "usage.csv").read_text().lower()


def test_backing_up_and_restoring(lab, read):
    page = read("admin/backup.md", sections=("Back up", "Restore"))
    lab.create("alice", "web1", lease="1d")

    page.until("> checkpoint")
    assert lab.cli("renew", "web1", "--lease", "30d").status == 0
    assert lab.cli("create", "later").status == 0
    lab.clock.skip("2d")
    lab.close()
    reconciled = page.until("tenure reconcile")
    assert "later" in reconciled.stdout + reconciled.stderr
    assert "web1" in page.until("--state expired").stdout
    page.until("audit verify")

    checkpoint = (lab.folder / "checkpoint").read_text().strip()
    assert lab.cli("audit", "verify", "--head", checkpoint).status == 0
    assert (list(lab.rows()), len(lab.guests())) == (["web1"], 2)


def test_moving_to_postgresql(lab, read, postgres):
    url = postgres.new_database()
    page = read(
        "admin/backup.md",
        sections=("Move to PostgreSQL",),
        renames={"postgresql://tenure@db/tenure": url},
    )
    lab.create("alice", "web1")
    lab.close()
    (lab.folder / "ledger-password").touch(mode=0o600)
    (lab.folder / "ledger-password").write_text(PASSWORD)
    lab.set_site(ledger_password_file="ledger-password")

    page.finish()

    assert lab.site["ledger"] == url
    assert list(lab.rows()) == ["web1"]


def test_an_upgrade_from_the_first_release(lab, read):
    release.restore(lab)
    page = read("admin/upgrade.md")

    page.until("ledger upgrade")
    assert (lab.folder / "before-upgrade.db").exists()
    assert len(list(lab.state_dir.glob("ledger/ledger-*.backup.db"))) == 1
    assert "web1" in page.until("list --all").stdout
    assert lab.cli("audit", "verify", "--head", release.text("checkpoint").strip()).status == 0
