import sys
import tarfile
import zipfile
from pathlib import Path

import yaml

from tenure import __version__
from tenure.sources import IMAGE_FILES, code_hash, collections_path
from tests.support.account import ROOT, build_wheel, run

COLLECTION = "ansible_collections/tenure/pve"


def test_ansible_is_pointed_at_the_checkouts_own_files():
    assert (collections_path() / COLLECTION).resolve() == ROOT / "project"


def test_an_editable_install_holds_no_copy_that_could_go_stale(tmp_path):
    script = f"import hatchling.build; print(hatchling.build.build_editable({str(tmp_path)!r}))"
    names = zipfile.ZipFile(tmp_path / run(sys.executable, "-c", script, cwd=ROOT)).namelist()

    assert [Path(name).suffix for name in names if ".dist-info/" not in name] == [".pth"]


def test_the_sdist_builds_the_same_wheel_as_the_checkout(tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path, cwd=ROOT)
    run("tar", "-xf", f"tenure-{__version__}.tar.gz", cwd=tmp_path)
    unpacked = tmp_path / f"tenure-{__version__}"
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=unpacked)

    names = zipfile.ZipFile(build_wheel(tmp_path / "direct")).namelist()
    assert zipfile.ZipFile(next(unpacked.glob("dist/*.whl"))).namelist() == names
    assert {f"tenure/image_files/{name}" for name in IMAGE_FILES} < set(names)
    assert f"{COLLECTION}/meta/runtime.yml" in names


def test_an_installed_tenure_has_the_checkouts_hash_and_ansible_finds_its_collection(account):
    script = "from tenure.sources import *; print(code_hash(), in_image(), collections_path())"
    digest, in_image, path = account.as_account(["python", "-c", script]).stdout.split()
    listing = account.as_account(["ansible-galaxy", "collection", "list", "--format=yaml"])

    assert (digest, in_image) == (code_hash(), "False")
    found = yaml.safe_load(listing.stdout)[f"{path}/ansible_collections"]
    assert found["tenure.pve"] == {"version": __version__}


def test_ansible_galaxy_builds_the_collection(tmp_path):
    galaxy = Path(sys.executable).with_name("ansible-galaxy")
    run(galaxy, "collection", "build", ROOT / "project", cwd=tmp_path)

    with tarfile.open(tmp_path / f"tenure-pve-{__version__}.tar.gz") as archive:
        assert {"MANIFEST.json", "meta/runtime.yml"} < set(archive.getnames())
