"""Where tenure's code, collection and image definition are, and a hash of the code."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

DEFINITION = "execution-environment.yml"
IMAGE_FILES = (DEFINITION, "requirements.yml", "requirements.txt", "bindep.txt")
IMAGE_COLLECTIONS = Path("/usr/share/ansible/collections")
"""Where the image keeps the collections that a site adds."""

_PACKAGE = Path(__file__).resolve().parent
_IMAGE_MARKER = Path("/etc/tenure-image")
_NOT_IN_JOBS = ("cli", "portal", "report", "setup")
_COLLECTION_CODE = ("playbooks", "plugins", "roles")


class Sources(NamedTuple):
    """The folders that the image is built from."""

    package: Path
    collection: Path
    image_files: Path

    @classmethod
    def of_checkout(cls, root: Path) -> "Sources":
        return cls(root / "runner" / "tenure", root / "project", root)


def find_sources() -> Sources:
    """Return the checkout that this code runs from, else what its wheel installed."""
    checkout = Sources.of_checkout(_PACKAGE.parent.parent)
    if checkout.package == _PACKAGE and (checkout.image_files / DEFINITION).is_file():
        return checkout
    collection = collections_path() / "ansible_collections" / "tenure" / "pve"
    return Sources(_PACKAGE, collection, _PACKAGE / "image_files")


def collections_path() -> Path:
    """Return what ANSIBLE_COLLECTIONS_PATH needs for Ansible to find tenure.pve.

    `ansible_collections` is always beside the package. In a checkout it links to project/.
    """
    return _PACKAGE.parent


def in_image() -> bool:
    return _IMAGE_MARKER.exists()


def code_hash(sources: Sources | None = None) -> str:
    """Hash the code that a job runs. A checkout, its wheel and its image all agree."""
    package, collection, _ = sources or find_sources()
    files = {
        f"package/{name}": package / name
        for name in _files_under(package)
        if name.endswith(".py") and name.partition("/")[0] not in _NOT_IN_JOBS
    }
    for folder in _COLLECTION_CODE:
        for name in _files_under(collection / folder):
            files[f"collection/{folder}/{name}"] = collection / folder / name

    digest = hashlib.sha256()
    for name in sorted(files):
        content = files[name].read_bytes()
        digest.update(os.fsencode(f"{name}\0{len(content)}\0") + content)
    return digest.hexdigest()


def is_litter(name: str) -> bool:
    """Tell whether a file or folder is something that Python or an editor left behind."""
    return name == "__pycache__" or name.startswith(".") or name.endswith("~")


def _files_under(folder: Path) -> Iterator[str]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not is_litter(name)]
        prefix = f"{parent}/".removeprefix(f"{folder}/")
        yield from (prefix + name for name in names if not is_litter(name))
