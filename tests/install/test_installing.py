"""Two installs into empty environments cover both sources and both installers between them."""

import json
import os
import shutil
import sys

import pytest

from tests.support.account import ROOT, build_wheel, run
from tests.support.machine import need

# Byte-compiling Ansible would take most of the time.
QUICKLY = {"PIP_COMPILE": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}


def wheel_with_pip(folder):
    run(sys.executable, "-m", "venv", folder / "venv")
    wheel = build_wheel(folder / "dist")
    run(folder / "venv/bin/pip", "install", wheel, env=os.environ | QUICKLY)
    return folder / "venv/bin/tenure"


def git_url_with_pipx(folder):
    need(shutil.which("git") and (ROOT / ".git").exists(), "git and a clone")
    # A repository of the work tree as it is now, committed or not.
    git = ("git", f"--git-dir={folder}/tenure.git", f"--work-tree={ROOT}")
    run("git", "init", "--bare", folder / "tenure.git")
    run(*git, "add", "--all", cwd=ROOT)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    run(*git, *author, "commit", "--no-gpg-sign", "--no-verify", "--message=test", cwd=ROOT)
    places = {f"PIPX_{name}": str(folder / name) for name in ("HOME", "BIN_DIR", "MAN_DIR")}
    source = f"tenure[demo] @ git+file://{folder}/tenure.git"
    run(
        sys.executable,
        "-m",
        "pipx",
        "install",
        "--include-deps",
        source,
        env=os.environ | QUICKLY | places,
    )
    shutil.rmtree(folder / "tenure.git")
    assert "tenure.pve.vm_info" in run(folder / "BIN_DIR/ansible-doc", "--list", "tenure.pve")
    assert {"ansible-playbook", "ansible-inventory"} < {
        path.name for path in (folder / "BIN_DIR").iterdir()
    }
    return folder / "BIN_DIR/tenure"


# The demo is slow, so it runs once.
@pytest.mark.parametrize(
    ("install", "with_demo"), [(wheel_with_pip, False), (git_url_with_pipx, True)]
)
def test_an_installed_tenure_works_from_another_folder(
    install, with_demo, lab, image, tmp_path_factory
):
    home, elsewhere = tmp_path_factory.mktemp("install"), tmp_path_factory.mktemp("else where")
    tenure = install(home)
    # No engine and no Ansible on the PATH: the demo must find the Ansible that came with it.
    bare = {"env": {"PATH": str(home / "nothing"), "HOME": str(elsewhere)}, "cwd": elsewhere}

    assert run(tenure, "collection", "path", **bare).startswith(str(home))
    if with_demo:
        assert json.loads(run(tenure, "demo", "--json", **bare))["status"] == "ok"

    run(tenure, "ee", "build", "--context-only", **bare)
    staged = {path.name for path in (elsewhere / "context").rglob("*")}
    assert {"Containerfile", "galaxy.yml", "create.yml", "executor.py"} <= staged

    lab.set_site(runner={"engine": "podman", "image": image})
    result = lab.process(
        "create", "web1", program=tenure, cwd=elsewhere, env={"PATH": os.defpath + ":/usr/sbin"}
    )
    assert result.status == 0, result.stderr
    assert lab.guest("web1").status == "running"
