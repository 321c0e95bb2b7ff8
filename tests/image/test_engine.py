import json
import shutil

import pytest

from tenure.errors import InvalidError
from tenure.launcher.engine import find_engine

PLAYBOOK = """
- hosts: localhost
  gather_facts: false
  tasks:
    - ansible.builtin.shell: |
        set -e
        grep -E 'CapEff|CapBnd|NoNewPrivs' /proc/self/status > /runner/status
        grep ' / ' /proc/mounts > /runner/root-mount
        ssh -G 127.0.0.1
"""
RUN_PLAYBOOK = """
import sys, ansible_runner
from tenure.launcher.engine import find_engine
name, image, folder = sys.argv[1:]
engine = find_engine(name, image)
sys.exit(ansible_runner.run(
    private_data_dir=folder, playbook="play.yml", container_image=image, process_isolation=True,
    process_isolation_executable=engine.name,
    container_options=[*engine.run_options(), "--network=host"],
).rc)
"""
END_CONTAINER = """
import json, subprocess, sys, uuid
from tenure.launcher.engine import find_engine
name, image = sys.argv[1:]
engine, container = find_engine(name), f"tenure-test-{uuid.uuid4().hex}"
def exists():
    return not subprocess.run([name, "inspect", container], capture_output=True).returncode
options = ["--detach", "--rm", "--network=host", f"--name={container}", *engine.run_options()]
subprocess.run([name, "run", *options, image, "sleep", "120"], check=True, stdout=sys.stderr)
before = exists()
engine.end_container(container)
after = exists()
engine.end_container(container)
print(json.dumps([before, after, engine.inspect("localhost/absent"), engine.inspect(image).id]))
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Empty the PATH, and give a way to put a shell script on it."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")

    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return install


def test_with_no_engine_the_error_says_what_to_install(install):
    with pytest.raises(InvalidError, match="Install podman or docker"):
        find_engine("auto")


def test_a_client_alone_is_no_engine_and_each_failure_is_told(install):
    install("docker", "echo Docker version 28.2.2")
    install("podman", "echo 'Error: cannot set up namespace' >&2; exit 125")

    with pytest.raises(InvalidError) as caught:
        find_engine("auto", "localhost/tenure-ee")
    assert "podman does not work: cannot set up namespace." in caught.value.message
    assert "docker does not work: its daemon cannot be reached" in caught.value.message


def test_a_job_asks_podman_once(podman, image, install, tmp_path):
    install("podman", f'echo "$1" >> {tmp_path}/calls; PATH=/usr/bin {podman.executable} "$@"')

    engine = find_engine("auto", image)
    assert engine.inspect(image).code_hash
    assert engine.run_options()
    assert (tmp_path / "calls").read_text() == "image\n"


def test_auto_prefers_the_engine_that_has_the_image(docker, tmp_path, monkeypatch, request):
    client = shutil.which("docker")
    install = request.getfixturevalue("install")
    install("podman", "echo 'Error: image not known' >&2; exit 125")
    (tmp_path / "docker").symlink_to(client)
    monkeypatch.setenv("DOCKER_HOST", docker.account.env["DOCKER_HOST"])

    assert find_engine("auto", docker.image).name == "docker"
    assert find_engine("auto", "localhost/absent").name == "podman"


def test_a_playbook_runs_unprivileged_and_leaves_only_the_callers_files(
    engine_setup, account_folder
):
    account = engine_setup.account
    (account_folder / "project").mkdir()
    (account_folder / "project/play.yml").write_text(PLAYBOOK)
    account.give(account_folder)

    arguments = [engine_setup.engine, engine_setup.image, account_folder]
    result = account.as_account(["python", "-c", RUN_PLAYBOOK, *arguments])

    assert result.returncode == 0, result.stdout + result.stderr
    status = (account_folder / "status").read_text().split()
    assert status == ["CapEff:", "0" * 16, "CapBnd:", "0" * 16, "NoNewPrivs:", "1"]
    assert (account_folder / "root-mount").read_text().split()[3].startswith("ro,")
    owners = {(path.stat().st_uid, path.stat().st_gid) for path in account_folder.rglob("*")}
    assert owners == {(account.uid, account.gid)}


def test_a_container_is_gone_once_ended(engine_setup, podman):
    arguments = [engine_setup.engine, engine_setup.image]
    result = engine_setup.account.as_account(["python", "-c", END_CONTAINER, *arguments])

    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == [True, False, None, podman.inspect(engine_setup.image).id]
