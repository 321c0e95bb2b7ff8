"""What scripts rely on: exit codes, JSON, and that text stays text."""

import subprocess
import sys

import pytest

from tests.support.commands import every_command
from tests.support.lab import public_key

ENVELOPE = {"job", "status", "changed", "error", "vms"}
VM_KEYS = {
    *("name", "vmid", "node", "kind", "owner", "team", "state", "power", "ip", "cores"),
    *("memory_mib", "disk_gib", "expires", "action", "changes", "error"),
}
HOSTILE = "{{ lookup('env', 'HOME') }} [bold]x[/bold] <script> =1+1 \x1b[2J\x9b"


def test_create_prints_the_documented_object(lab):
    lab.set_site(leases={"default": "14d"})
    result = lab.cli("create", "Web1", "--cores", "2", "--memory", "2 gb", "--json", user="alice")
    assert (result.status, result.json["status"], result.json["changed"]) == (0, "ok", True)
    assert result.json.keys() >= ENVELOPE
    (vm,) = result.json["vms"]
    assert vm.keys() >= VM_KEYS
    assert (vm["name"], vm["vmid"], vm["state"], vm["power"]) == ("web1", 8000, "active", "running")
    assert (vm["memory_mib"], vm["disk_gib"], vm["changes"]["cores"]) == (2048, 4, [None, 2])
    assert vm["expires"] == lab.row("web1").expires.strftime("%Y-%m-%dT%H:%M:%SZ")
    assert lab.cli("show", "8000", "--json").json["vms"][0].keys() >= VM_KEYS


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["create"], 2),
        (["create", "a", "--nope"], 2),
        (["crate", "a"], 2),
        (["create", "a", "a"], 2),
        (["create", "a", "b", "--ip", "127.60.0.77"], 2),
        (["create", "a", "--image", "debian"], 2),
        (["create", "a", "--node", "pve9"], 2),
        (["create", "a", "--storage", "ceph,x=1"], 2),
        (["create", "a", "--ssh-key", "/no/such/file"], 2),
        (["create", "a", "--password"], 2),
        (["create", "a", "--meta", "service"], 2),
        (["create", "a", "--as", "bob\nroot"], 2),
        (["create", "a", "--config", "/no/such/file"], 2),
        (["create", "a", "--cores", "99"], 3),
        (["create", "web1", "--as", "bob"], 3),
        (["configure", "web1", "--cores", "2"], 2),
        (["delete", "web1"], 2),
        (["delete"], 2),
        *((["delete", "--all", flag, "", "--yes"], 2) for flag in ("--tag", "--owner", "--batch")),
        (["configure", "web1", "--ssh-key", "", "--yes"], 2),
        (["configure", "web1", "--ssh-key", "-", "--yes"], 2),
        (["configure", "web1", "--option", "startup=\udcff"], 2),
        (["configure", "web1", "--meta", "a=\udcff"], 2),
        (["configure", "web1", "--meta", "__ansible_vault=x"], 2),
        (["delete", "--all", "--yes"], 2),
        (["delete", "99999999999999999999", "--yes"], 2),
        (["snapshot", "delete", "web1", ".."], 2),
        (["list", "--all", "--as", "bob"], 3),
        (["list", "--state", "sleepy"], 2),
        (["jobs", "nope"], 3),
    ],
    ids=str,
)
def test_bad_input_and_refusals_start_no_playbook_and_change_nothing(lab, words, status):
    lab.set_site(limits={"cores": "1-8"})
    rows = {"web1": lab.create("alice", "web1")}
    with lab.cluster.recording() as requests:
        result = lab.cli(*words, "--json")
    assert result.status == status
    assert result.json.keys() >= ENVELOPE
    assert result.json["status"] == {2: "invalid", 3: "refused"}[status]
    assert result.json["error"].keys() == {"code", "message", "hint"}
    assert len(result.stderr.splitlines()) == 1
    assert not any(request.is_write for request in requests)
    assert lab.rows() == rows
    assert not (lab.state_dir / "artifacts").exists()


def test_looking_and_rehearsing_create_no_state(lab):
    for words in (
        ["list"],
        ["catalog"],
        ["quota"],
        ["jobs"],
        ["audit", "verify"],
        ["create", "a", "--dry-run"],
    ):
        assert lab.cli(*words).status == 0
        assert lab.cli(*words, "--json").json.keys() >= ENVELOPE
    assert not lab.state_dir.exists()
    assert lab.cluster.writes == []


def test_with_no_engine_a_job_fails_and_says_what_to_install(lab, monkeypatch):
    lab.set_site(runner={"engine": "auto"})
    monkeypatch.setenv("PATH", str(lab.folder))
    result = lab.cli("create", "web1")
    assert (result.status, lab.cluster.writes) == (2, [])
    assert "Install podman or docker" in result.stderr


def test_every_flag_reaches_the_guest(lab):
    (lab.folder / "key.pub").write_text(public_key("file") + " me@host\r\n")
    flags = (
        "--size large --cores 2 --sockets 2 --vcpus 3 --balloon 1G --disks 2G,bus=virtio "
        "--no-start --firewall --nameserver 127.0.0.53 --searchdomain example.org --user me "
        "--agent --onboot --boot scsi0 --vga std --tag a --tag b --option cpu=host --full "
        "--password-file -"
    )
    keys = ["--ssh-key", lab.folder / "key.pub", "--ssh-key", public_key("typed")]
    assert lab.cli("create", "web1", *flags.split(), *keys, stdin="hunter2\n").status == 0
    guest = lab.guest("web1")
    pairs = (
        "cores=2 sockets=2 vcpus=3 memory=8192 balloon=1024 nameserver=127.0.0.53 ciuser=me "
        "searchdomain=example.org agent=1 onboot=1 boot=order=scsi0 vga=std tags=a;b cpu=host"
    )
    expected = dict(pair.split("=", 1) for pair in pairs.split())
    assert {key: str(guest.config[key]) for key in expected} == expected
    assert (guest.status, guest.config["sshkeys"].count("ssh-ed25519")) == ("stopped", 2)
    assert "firewall=1" in guest.config["net0"]
    assert "size=2G" in guest.config["virtio0"]
    assert any(write.params.get("cipassword") == "hunter2" for write in lab.cluster.writes)
    assert not any("delete" in write.params for write in lab.cluster.writes)


def test_filters_choose_only_among_the_callers_vms(lab):
    lab.create("alice", "one", tags="lab")
    lab.create("alice", "two", lease="1d")
    lab.create("bob", "his", tags="lab")
    assert lab.cli("stop", "--tag", "lab", user="alice").status == 0
    assert lab.cli("renew", "--expiring", "--lease", "never", user="alice").status == 0
    assert lab.row("two").expires is None
    assert lab.cli("delete", "--state", "stopped", "--yes", user="alice").status == 0
    assert lab.cli("delete", "--owner", "bob", "--yes", user="alice").status == 0
    assert {g.name: g.status for g in lab.guests().values()} == {"two": "running", "his": "running"}
    assert lab.cli("stop", "--owner", "bob").status == 0
    assert lab.guest("his").status == "stopped"


def test_the_batch_filter_means_ones_own_batch(lab):
    lab.ok("carol", "apply", {"name": "hers", "team": "web"}, batch="lab")
    lab.ok("alice", "apply", "mine", batch="lab")
    lab.ok("admin", "apply", {"name": "pupil", "owner": "bob"}, batch="lab")
    assert lab.cli("delete", "--batch", "lab", "--yes", user="alice").status == 0
    assert lab.cli("stop", "--batch", "lab", user="admin").status == 0
    assert {g.name: g.status for g in lab.guests().values()} == {
        "hers": "running",
        "pupil": "stopped",
    }


def test_a_filter_on_power_fails_where_power_is_unknown(lab):
    lab.cluster.set_online(lab.create("alice", "web1", node="pve2").node, False)
    assert lab.cli("stop", "--state", "running", user="alice").status == 1


def test_jobs_and_the_audit_show_a_user_only_their_own(lab):
    job = lab.cli("create", "hers", "--json", user="alice").json["job"]
    lab.cli("create", "his", user="bob")
    for words in (["jobs"], ["audit", "list"], ["audit", "export"], ["list"], ["quota"]):
        text = lab.cli(*words, "--json", user="bob").stdout
        assert "bob" in text
        assert not any(word in text for word in ("hers", "alice", job))
    assert lab.cli("jobs", job, user="bob").status == 3
    assert "hers: cloning" in lab.cli("jobs", job, user="alice").stdout


def test_users_text_stays_text_through_a_real_playbook(lab):
    created = lab.process(
        "create", "web1", "--notes", HOSTILE, "--meta", f"a={HOSTILE}", user="alice"
    )
    assert created.status == 0, created.stderr
    shown = lab.cli("show", "web1", "--json").json["vms"][0]
    assert (shown["notes"], shown["meta"]) == (HOSTILE, {"a": HOSTILE})
    for words in (["show", "web1"], ["configure", "web1", "--notes", "x", "--dry-run"]):
        text = lab.cli(*words).stdout
        assert "{{ lookup('env', 'HOME') }} [bold]x[/bold] <script> =1+1" in text
        assert not {"\x1b", "\x9b"} & set(text)


def test_every_command_has_the_common_options_and_an_example():
    for words, command in every_command().items():
        flags = {flag for parameter in command.params for flag in parameter.opts}
        assert words == ("gate",) or flags >= {"--config", "--json", "--quiet", "-v"}, words
        assert command.epilog.startswith(" ".join(words)), words


def test_help_imports_nothing_heavy():
    script = "import sys; from tenure.cli.main import run; run(['--help']); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True
    ).stdout.split()
    assert "Everyday" in loaded
    assert not {"ansible", "ansible_runner", "sqlalchemy", "pydantic", "rich"} & set(loaded)
