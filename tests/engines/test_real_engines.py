"""A VM's life through real containers."""

import json
import os
import subprocess

import certifi
import pytest

from tests.support import postgres as database_server
from tests.support.lab import BOTH_DATABASES, TENURE, Lab


@pytest.mark.slow
def test_a_whole_life_as_a_real_account(cluster, engine_setup, account_folder):
    account, folder = engine_setup.account, account_folder / "a site with spaces"
    folder.mkdir()
    lab = Lab(cluster, folder)
    lab.set_site(runner={"engine": engine_setup.engine, "image": engine_setup.image}, admins=[])
    account.give(account_folder)
    environment = {
        "TENURE_CONFIG": str(lab.config),
        "USER": "alice",
        "REQUESTS_CA_BUNDLE": certifi.where(),
    }

    def tenure(line):
        done = account.as_account([account.tenure, *line.split(), "--json"], environment)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    created = tenure("create web1 --disk 8G")
    assert (created["vms"][0]["owner"], cluster.guest(8000).status) == (account.name, "running")
    tenure("configure web1 --cores 2 --yes")
    assert (cluster.guest(8000).config["cores"], cluster.guest(8000).status) == (2, "running")
    tenure("delete web1 --yes")
    assert lab.guests() == {}

    assert tenure("audit verify")["runs_checked"] == 3
    entries = tenure("audit list")["entries"]
    assert {entry["isolation"] for entry in entries} == {engine_setup.engine}
    assert all(entry["image_digest"].startswith("sha256:") for entry in entries)
    assert {path.lstat().st_uid for path in folder.rglob("*")} == {account.uid}
    assert list(lab.state_dir.glob("runs/*")) == []
    command = json.loads((lab.state_dir / "artifacts" / created["job"] / "command").read_text())[
        "command"
    ]
    assert {"--cap-drop=all", "--read-only"} <= set(command)
    (ledger_mount,) = [word for word in command if "/ledger:" in word]
    assert ledger_mount.endswith(":rw,z")


@BOTH_DATABASES
@pytest.mark.parametrize("engine", ["podman", "none"])
def test_no_secret_is_left_anywhere(request, lab, database, engine):
    image = {"image": request.getfixturevalue("image")} if engine == "podman" else {}
    lab.set_site(
        runner={"engine": engine, **image}, notify={"default": "json://127.0.0.1/canary-url"}
    )
    lab.set_site(proxmox={"token_secret_file": None})
    (lab.folder / "password").write_text("canary-vm-password")
    secrets = [
        lab.cluster.token_secret,
        "canary-vm-password",
        "canary-url",
        database_server.PASSWORD,
    ]
    seen = []

    def read_argument_lists(_request):
        seen.append(
            subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True).stdout
        )

    lab.cluster.before("POST", "*/clone", read_argument_lists)
    lab.cluster.fail("POST", "*/8001/status/start", 500, "no")
    result = lab.process(
        *("create", "good", "bad", "--password-file", "password", "-vvvv"),
        env={"PVE_API_PASSWORD": lab.cluster.token_secret},
    )
    assert (result.status, list(lab.rows())) == (1, ["good"])
    assert "cipassword" in result.stderr
    seen += [
        result.stdout,
        result.stderr,
        json.dumps(lab.audit()),
        lab.cli("jobs", "--json").stdout,
    ]
    seen += [
        path.read_text(errors="replace") for path in lab.state_dir.rglob("*") if path.is_file()
    ]
    assert [secret for secret in secrets if any(secret in text for text in seen)] == []


def test_a_bare_environment_in_another_folder_is_enough(lab, image):
    lab.set_site(runner={"engine": "auto", "image": image})
    bare = ["env", "-i", "PATH=/usr/bin:/bin", TENURE]

    def tenure(*words):
        command = [*bare, *words, "--config", lab.config]
        done = subprocess.run(
            command, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    assert tenure("create", "web1", "--quiet", "--as", "alice") == (0, "")
    lab.set_site(runner={"engine": "none"})
    assert tenure("stop", "web1", "--quiet") == (0, "")
    assert lab.guest("web1").status == "stopped"
    assert tenure("reap") == tenure("reconcile") == (0, "")


def test_an_image_of_other_code_changes_nothing_and_names_the_build(lab, image, tmp_path):
    """Without the label, as plain ansible-builder leaves it, only the worker can notice."""
    tag = f"localhost/tenure-stale-{os.getpid()}"
    (tmp_path / "image").mkdir()
    (tmp_path / "image" / "Containerfile").write_text(
        f"FROM {image}\nCOPY Containerfile /opt/tenure/tenure/other.py\nLABEL tenure.code-hash=\n"
    )
    subprocess.run(
        ["podman", "build", "-q", "-t", tag, tmp_path / "image"], check=True, capture_output=True
    )
    try:
        lab.set_site(runner={"engine": "podman", "image": tag})
        result = lab.process("create", "web1", "--json")
    finally:
        subprocess.run(["podman", "rmi", tag], check=True, capture_output=True)
    assert (result.status, result.json["error"]["code"]) == (2, "stale_image")
    assert result.json["job"]
    assert "tenure ee build" in result.stderr
    assert (lab.cluster.writes, lab.rows()) == ([], {})


def test_the_demo_says_why_it_has_no_isolation_and_can_be_kept(tmp_path):
    environment = os.environ | {"PATH": str(tmp_path), "TMPDIR": str(tmp_path)}
    done = subprocess.run(
        [TENURE, "demo", "--keep", "--json"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    kept = json.loads(done.stdout)
    try:
        assert done.stderr.startswith("The demo runs without isolation: ")
        listed = subprocess.run(
            [TENURE, "list", "--config", kept["config"]], capture_output=True, text=True
        )
        assert (listed.returncode, "warning" in listed.stderr) == (0, False)
    finally:
        os.kill(kept["pid"], 15)
