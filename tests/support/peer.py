"""community.proxmox, from PyPI's `ansible`, for the comparison test and the benchmarks."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.machine import CACHE, locked, need

ANSIBLE = "ansible==15.0.0"
LIBRARIES = ("proxmoxer==2.3.0",)
# The package asks for a newer Python than its collections need.
_INSTALL = ("-m", "pip", "install", "--no-deps", "--no-compile", "--ignore-requires-python")


def peer_folder():
    """A folder with the collection and its libraries. It is downloaded once."""
    folder = CACHE / "-".join(("peer", ANSIBLE, *LIBRARIES)).replace("==", "-")
    with locked("peer"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as draft:
                _install(Path(draft, "peer")).rename(folder)
    return folder


def peer_environment():
    """What any Ansible needs in order to find it. `requests` comes with tenure's own packages."""
    folder = str(peer_folder())
    return {"ANSIBLE_COLLECTIONS_PATH": folder, "PYTHONPATH": folder}


def _install(target):
    command = [sys.executable, *_INSTALL, "--target", target, ANSIBLE, *LIBRARIES]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    need(result.returncode == 0, f"a way to install {ANSIBLE}: {result.stderr.strip()[-300:]}")
    # The other collections take half a gigabyte, and would shadow those of the Ansible in use.
    for collection in target.glob("ansible_collections/*/*"):
        if collection.is_dir() and collection.parts[-2:] != ("community", "proxmox"):
            shutil.rmtree(collection)
    return target
