import shutil

import pytest
import yaml

from tenure.errors import InvalidError
from tenure.launcher.image import build_image
from tenure.sources import Sources, code_hash

CERTIFICATE = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----\n"


def write_context(folder, **options):
    build_image(None, context_only=folder, progress=print, **options)
    return folder / "_build"


def test_the_context_holds_the_code_that_its_label_names_and_no_demo(tmp_path):
    code = write_context(tmp_path, base="localhost/other:13") / "code"

    copied = Sources(code / "tenure", code / "ansible_collections/tenure/pve", tmp_path)
    containerfile = (tmp_path / "Containerfile").read_text()
    assert code_hash(copied) == code_hash()
    assert f"tenure.code-hash={code_hash()}" in containerfile
    assert 'EE_BASE_IMAGE="localhost/other:13"' in containerfile
    assert not (code / "tenure_demo").exists()
    assert not list(code.rglob("__pycache__"))


def test_an_old_context_is_replaced_but_no_other_folder(tmp_path):
    deleted_since = write_context(tmp_path) / "code/tenure/deleted_since.py"
    deleted_since.touch()
    write_context(tmp_path)
    assert not deleted_since.exists()

    (tmp_path / "notes.txt").touch()
    with pytest.raises(InvalidError, match="not part of a build context"):
        write_context(tmp_path)
    assert (tmp_path / "_build/code").exists()


def test_a_sites_requirements_join_tenures(tmp_path):
    (tmp_path / "python.txt").write_text("netaddr==1.3.0")
    (tmp_path / "system.txt").write_text("rsync [platform:dpkg]")
    (tmp_path / "site-extra-1.0.0.tar.gz").write_text("archive")
    galaxy = {"collections": ["ansible.posix", "site-extra-1.0.0.tar.gz"], "roles": ["site.role"]}
    (tmp_path / "galaxy.yml").write_text(yaml.safe_dump(galaxy))

    build = write_context(
        tmp_path / "context",
        extra_galaxy=tmp_path / "galaxy.yml",
        extra_python=tmp_path / "python.txt",
        extra_system=tmp_path / "system.txt",
    )

    assert "\nnetaddr==1.3.0\n" in (build / "requirements.txt").read_text()
    assert "\nurllib3==" in (build / "requirements.txt").read_text()
    assert {"rsync", "openssh-client"} <= set((build / "bindep.txt").read_text().split())
    merged = yaml.safe_load((build / "galaxy/requirements.yml").read_text())
    remote, local = merged["collections"]
    assert (remote, merged["roles"]) == ("ansible.posix", ["site.role"])
    assert (build / "galaxy" / local["name"]).read_text() == "archive"


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "Cannot read"),
        ("collections: [", "not valid YAML"),
        ("colections: []", "must contain only the lists"),
        ("collections: ansible.posix", "must contain only the lists"),
        ("collections: [{name: gone, type: dir}]", "does not exist"),
    ],
)
def test_a_bad_galaxy_file_is_named(tmp_path, content, complaint):
    galaxy = tmp_path / "galaxy.yml"
    if content:
        galaxy.write_text(content)
    with pytest.raises(InvalidError, match=complaint) as caught:
        write_context(tmp_path / "context", extra_galaxy=galaxy)
    assert str(galaxy) in caught.value.message


def test_only_the_certificates_of_pip_cert_reach_the_context(tmp_path, monkeypatch):
    key = CERTIFICATE.replace("CERTIFICATE", "PRIVATE KEY")
    (tmp_path / "bundle.pem").write_text(key + CERTIFICATE)
    monkeypatch.setenv("PIP_CERT", str(tmp_path / "bundle.pem"))

    assert (write_context(tmp_path / "context") / "scripts/ca.pem").read_text() == CERTIFICATE


@pytest.mark.parametrize(
    ("path", "counts"),
    [
        ("runner/tenure/policy/new.py", True),
        ("runner/tenure/policy/cli/new.py", True),
        ("project/playbooks/new.yml", True),
        ("project/plugins/action/new.py", True),
        ("project/roles/new/templates/new.j2", True),
        ("runner/tenure/cli/new.py", False),
        ("runner/tenure_demo/new.py", False),
        ("project/plugins/__pycache__/new.pyc", False),
        ("project/playbooks/.create.yml.swp", False),
        ("project/README.md", False),
    ],
)
def test_the_hash_follows_only_what_a_job_runs(tmp_path, path, counts):
    sources, file = Sources.of_checkout(tmp_path), tmp_path / path
    file.parent.mkdir(parents=True)
    hashes = {code_hash(sources)}
    file.write_text("one")
    hashes.add(code_hash(sources))
    file.write_text("two")
    hashes.add(code_hash(sources))
    shutil.move(file, file.with_stem(f"{file.stem}2"))
    hashes.add(code_hash(sources))

    assert len(hashes) == (4 if counts else 1)


def test_a_sites_cas_enter_the_image_without_a_key(tmp_path):
    key = CERTIFICATE.replace("CERTIFICATE", "PRIVATE KEY")
    (tmp_path / "bundle.pem").write_text(CERTIFICATE + key + CERTIFICATE)
    (tmp_path / "key.pem").write_text(key)

    build = write_context(tmp_path / "context", extra_ca=tmp_path / "bundle.pem")

    assert [file.read_text() for file in (build / "ca").iterdir()] == [CERTIFICATE] * 2
    with pytest.raises(InvalidError, match="contains no certificate"):
        write_context(tmp_path / "context", extra_ca=tmp_path / "key.pem")


@pytest.mark.parametrize("platform", ["", "amd64", "linux/amd64,linux/arm64"])
def test_a_bad_platform_is_refused(tmp_path, platform):
    with pytest.raises(InvalidError, match="not a platform"):
        write_context(tmp_path, platform=platform)
